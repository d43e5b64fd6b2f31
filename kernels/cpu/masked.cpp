// Strided values under a mask. They are selected a piece at a time, in a cache, on their way to or
// from the plain loops, so that no filled copy goes through memory.

#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>

#include <cmath>

#include "fold.h"
#include "fused_kernels.h"
#include "parallel.h"
#include "simd/loops.h"

namespace sievegrad::detail::fused::on_cpu {
namespace {

using namespace tuned;

constexpr Int piece = 1024;

class Selector {
 public:
  Selector(const Array& mask, Scalar fill, DType dtype)
      : mask_(compute::contiguous(mask)),
        fills_(compute::full(std::min(piece, mask.numel()), fill, dtype, cpu)),
        loop_(where_loop(dtype)),
        size_(element_size(dtype)) {}

  /// For `count` elements, of which the first is at `first` in the mask.
  void operator()(Int first, Int count, char* from, char* to) const {
    for (Int done = 0; done < count; done += piece) {
      void* const operands[]{to + done * size_, mask_.view().as<bool>() + first + done,
                             from + done * size_, fills_.view().data};
      loop_(operands, std::min(piece, count - done));
    }
  }

 private:
  Array mask_;
  Array fills_;
  MapLoop loop_;
  Int size_;
};

char* element(const Array& x, Int position) {
  return x.view().as<char>() + position * element_size(x.dtype());
}

Array reduce_staged(ReduceOp op, const Shape& shape, Int first, Int last, DType dtype,
                    const Stage& stage) {
  Shape kept = shape;
  std::fill(kept.begin() + first, kept.begin() + last + 1, 1);
  Array out = compute::empty(kept, dtype, cpu);
  const Shape folded{product(shape, 0, first), product(shape, first, last + 1),
                     product(shape, last + 1, shape.size())};
  fold_staged(op, folded, stage, out.view());
  return out;
}

/// Calls `body(first, rows, scratch)` on blocks of rows along the last dimension.
template <class Body>
void for_each_block(const Array& x, const Body& body) {
  if (x.numel() == 0) return;
  const Int width = x.shape().back();
  const Int height = ceil_div(piece, width);
  parallel_ranges(x.numel() / width, 4 * width, [&](Int begin, Int end) {
    const HostBuffer<char> scratch(height * width * element_size(x.dtype()));
    for (Int row = begin; row < end; row += height) {
      body(row * width, std::min(height, end - row), scratch.data());
    }
  });
}

}  // namespace

Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral, Int first,
                    Int last) {
  const Array in = compute::contiguous(x);
  const Selector select(mask, neutral, x.dtype());
  return reduce_staged(op, x.shape(), first, last, x.dtype(), [&](Int at, Int count, char* to) {
    select(at, count, element(in, at), to);
  });
}

Array count_true(const Array& mask, Int first, Int last) {
  const Array in = compute::contiguous(mask);
  const MapLoop widen = convert_loop(boolean, int64);
  return reduce_staged(ReduceOp::Sum, mask.shape(), first, last, int64,
                       [&](Int at, Int count, char* to) {
                         void* const operands[]{to, element(in, at)};
                         widen(operands, count);
                       });
}

Array masked_softmax(bool log, const Array& x, const Array& mask) {
  const Array in = compute::contiguous(x);
  const Selector select(mask, -HUGE_VAL, x.dtype());
  const SoftmaxLoop loop = softmax_loop(x.dtype());
  const Int width = x.shape().back();
  Array out = compute::empty(x.shape(), x.dtype(), cpu);
  for_each_block(in, [&](Int first, Int rows, char* scratch) {
    select(first, rows * width, element(in, first), scratch);
    loop(log, scratch, rows, width, element(out, first));
  });
  return out;
}

Array masked_softmax_backward(bool log, const Array& y, const Array& dy, const Array& mask) {
  const Array seed = compute::contiguous(dy);
  const Selector select(mask, 0, y.dtype());
  const RaggedSoftmaxLoop loop = ragged_softmax_loop(y.dtype(), true);
  const Int width = y.shape().back();
  std::vector<Int> offsets(ceil_div(piece, std::max<Int>(width, 1)) + 1);
  for (Int row = 0; row < std::ssize(offsets); ++row) offsets[row] = row * width;
  Array out = compute::empty(y.shape(), y.dtype(), cpu);
  for_each_block(y, [&](Int first, Int rows, char* scratch) {
    loop({log, int64, offsets.data(), rows, element(y, first), element(seed, first), scratch});
    select(first, rows * width, scratch, element(out, first));
  });
  return out;
}

}  // namespace sievegrad::detail::fused::on_cpu
