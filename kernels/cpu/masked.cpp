// Values under a mask are selected a piece at a time, in a cache, on their way to or from the plain
// loops, so that no filled copy goes through memory.

#include <cmath>

#include "../reference/elements.h"
#include "cpu_backend.h"
#include "fold.h"
#include "tile.h"

namespace sievegrad::detail::tuned {
namespace {

constexpr Int selected_at_once = 1024;

/// Copies elements, with a fill value in place of those whose mask is false.
class Selector {
 public:
  Selector(const bool* mask, Int count, Scalar fill, DType dtype)
      : mask_(const_cast<bool*>(mask)),
        size_(element_size(dtype)),
        fills_(std::min(selected_at_once, count) * size_),
        loop_(where_loop(dtype)) {
    cpu_backend().fill(fill, {fills_.data(), dtype, fills_.size() / size_, 1});
  }

  /// Copies `count` elements, of which the first is at `first` in the mask.
  void operator()(Int first, Int count, char* from, char* to) const {
    for (Int done = 0; done < count; done += selected_at_once) {
      void* const operands[]{to + done * size_, mask_ + first + done, from + done * size_,
                             fills_.data()};
      loop_(operands, std::min(selected_at_once, count - done));
    }
  }

 private:
  bool* mask_;
  Int size_;
  HostBuffer<char> fills_;
  MapLoop loop_;
};

void softmax_of_equal_rows(const SoftmaxRows& job) {
  const DType dtype = job.in.dtype;
  const SoftmaxLoop loop = softmax_loop(accumulation_dtype(dtype));
  const Int width = job.in.numel() / job.rows;
  const auto run = [&](Int begin, Int end) {
    const Tile scores(job.in.data, dtype, begin * width, (end - begin) * width);
    const Tile results(job.out.data, dtype, begin * width, (end - begin) * width);
    loop(job.log, scores.load(), end - begin, width, results.data());
    results.store();
  };
  parallel_ranges(job.rows, 4 * width,
                  [&](Int begin, Int end) { for_each_tile(dtype, begin, end, width, run); });
}

void softmax_between_offsets(const SoftmaxRows& job) {
  const DType dtype = job.in.dtype;
  const View& offsets = job.offsets;
  const RaggedSoftmaxLoop loop = ragged_softmax_loop(accumulation_dtype(dtype), job.dy != nullptr);
  const auto start = [&](Int row) { return index_at(offsets.data, offsets.dtype, row); };
  const auto run = [&](Int begin, Int end) {
    const auto tile = [&](const void* array) {
      return Tile(array, dtype, start(begin), start(end) - start(begin));
    };
    const Tile out = tile(job.out.data);
    loop({job.log, offsets.dtype, offsets.as<char>() + begin * element_size(offsets.dtype),
          end - begin, tile(job.in.data).load(), tile(job.dy).load(), out.data()});
    out.store();
  };
  const Int width = job.in.numel() / job.rows;
  parallel_ranges(job.rows, 16 + 4 * width,
                  [&](Int begin, Int end) { for_each_tile(dtype, begin, end, width + 1, run); });
}

void softmax_under_mask(const SoftmaxRows& job) {
  const DType dtype = job.in.dtype;
  const DType wide = accumulation_dtype(dtype);
  const Int width = job.in.numel() / job.rows;
  const Int height = ceil_div(selected_at_once, width);
  const Selector select(job.mask, job.in.numel(), job.dy == nullptr ? -HUGE_VAL : 0, wide);
  const SoftmaxLoop forward = softmax_loop(wide);
  const RaggedSoftmaxLoop gradient = ragged_softmax_loop(wide, true);
  std::vector<Int> offsets(job.dy == nullptr ? 0 : height + 1);
  for (Int row = 0; row < std::ssize(offsets); ++row) offsets[row] = row * width;
  parallel_ranges(job.rows, 4 * width, [&](Int begin, Int end) {
    const HostBuffer<char> scratch(height * width * element_size(wide));
    for (Int row = begin; row < end; row += height) {
      const Int rows = std::min(height, end - row);
      const auto tile = [&](const void* array) {
        return Tile(array, dtype, row * width, rows * width);
      };
      const Tile out = tile(job.out.data);
      if (job.dy == nullptr) {
        select(row * width, rows * width, tile(job.in.data).load(), scratch.data());
        forward(job.log, scratch.data(), rows, width, out.data());
      } else {
        gradient({job.log, int64, offsets.data(), rows, tile(job.in.data).load(),
                  tile(job.dy).load(), scratch.data()});
        select(row * width, rows * width, scratch.data(), out.data());
      }
      out.store();
    }
  });
}

void softmax_or_gradient(const SoftmaxRows& job) {
  if (job.mask != nullptr) return softmax_under_mask(job);
  if (job.offsets.data != nullptr) return softmax_between_offsets(job);
  if (job.dy == nullptr) return softmax_of_equal_rows(job);
  const HostBuffer<Int> starts(job.rows + 1);
  const Int width = job.in.numel() / job.rows;
  for (Int row = 0; row <= job.rows; ++row) starts[row] = row * width;
  SoftmaxRows listed = job;
  listed.offsets = {starts.data(), int64, job.rows + 1, 1};
  softmax_between_offsets(listed);
}

/// A softmax is NaN in a whole row or nowhere, so one entry tells which rows to look at.
template <class T>
void clear_unused_rows(const SoftmaxRows& job) {
  const Int width = job.in.numel() / job.rows;
  const auto start = [&](Int row) {
    if (job.offsets.data == nullptr) return row * width;
    return index_at(job.offsets.data, job.offsets.dtype, row);
  };
  const auto* dy = static_cast<const T*>(job.dy);
  parallel_ranges(job.rows, 8, [&](Int first_row, Int end_row) {
    for (Int row = first_row; row < end_row; ++row) {
      const Int begin = start(row);
      const Int end = start(row + 1);
      if (begin < end && std::isnan(widen(job.in.as<T>()[begin])) &&
          std::all_of(dy + begin, dy + end, [](T seed) { return widen(seed) == 0; })) {
        std::fill(job.out.as<T>() + begin, job.out.as<T>() + end, narrow<T>(0.0));
      }
    }
  });
}

}  // namespace

void CpuBackend::softmax_rows(const SoftmaxRows& job) {
  softmax_or_gradient(job);
  if (job.dy != nullptr)
    with_floating_type(job.in.dtype, [&]<class T>(T) { clear_unused_rows<T>(job); });
}

void CpuBackend::masked_reduce(ReduceOp op, const View& in, const bool* mask, Scalar neutral,
                               const View& out) {
  const DType wide = accumulation_dtype(in.dtype);
  const Selector select(mask, in.numel(), neutral, wide);
  const Stage stage = [&](Int first, Int count, char* to) {
    select(first, count, Tile(in.data, in.dtype, first, count).load(), to);
  };
  const Tile totals(out.data, out.dtype, 0, out.numel());
  fold_staged(op, in.shape, stage, {totals.data(), wide, out.shape, out.strides});
  totals.store();
}

}  // namespace sievegrad::detail::tuned
