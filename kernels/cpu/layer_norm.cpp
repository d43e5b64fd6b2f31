#include <sievegrad/core/detail/geometry.h>

#include "cpu_backend.h"
#include "tile.h"

namespace sievegrad::detail::tuned {
namespace {

/// Runs the loop on the rows from `first` up to `last`. In `whole`, x, dy and out have `dtype`.
void normalise_rows(const NormRows& whole, bool by_column, DType dtype, Int first, Int last) {
  const DType wide = accumulation_dtype(dtype);
  const NormLoop loop = norm_loop(wide, by_column, whole.dy != nullptr);
  for_each_tile(dtype, first, last, whole.width, [&](Int begin, Int end) {
    const auto tile = [&](const void* array) {
      return Tile(array, dtype, begin * whole.width, (end - begin) * whole.width);
    };
    const auto from = [&](const void* array, Int start) {
      return Tile(array, wide, start, 0).data();
    };
    const Int parameter = by_column ? 0 : begin;
    const Tile out = tile(whole.out);
    loop({.width = whole.width,
          .eps = whole.eps,
          .is_centred = whole.is_centred,
          .x = tile(whole.x).load(),
          .weight = from(whole.weight, parameter),
          .bias = from(whole.bias, parameter),
          .statistics = from(whole.statistics, 2 * begin),
          .out = out.data(),
          .dy = tile(whole.dy).load(),
          .dweight = from(whole.dweight, parameter),
          .dbias = from(whole.dbias, parameter)},
         end - begin);
    out.store();
  });
}

/// A weight or a bias as the loops read it: always there, and in the accumulation dtype.
class WideParameter {
 public:
  WideParameter(const View& given, const LayerNormProblem& norm, const View& x, Scalar neutral)
      : data_(given.data) {
    const DType wide = accumulation_dtype(x.dtype);
    if (given.data != nullptr && given.dtype == wide) return;
    const Int count = x.shape[norm.by_column ? 1 : 0];
    memory_ = HostBuffer<char>(count * element_size(wide));
    data_ = memory_.data();
    const View own{data_, wide, count, 1};
    given.data == nullptr ? cpu_backend().fill(neutral, own) : cpu_backend().copy(given, own);
  }

  const void* data() const { return data_; }

 private:
  HostBuffer<char> memory_;
  void* data_;
};

}  // namespace

void CpuBackend::layer_norm(const LayerNormProblem& norm, const View& x, const View& weight,
                            const View& bias, void* statistics, const View& y) {
  const WideParameter scales(weight, norm, x, 1), shifts(bias, norm, x, 0);
  const NormRows whole{x.shape[1],    norm.eps,      norm.is_centred, x.data,
                       scales.data(), shifts.data(), statistics,      y.data};
  parallel_ranges(x.shape[0], 2 * whole.width, [&](Int begin, Int end) {
    normalise_rows(whole, norm.by_column, x.dtype, begin, end);
  });
}

void CpuBackend::layer_norm_backward(const LayerNormProblem& norm, const View& x,
                                     const View& weight, const void* statistics, const View& dy,
                                     const View& dx, const View& dweight, const View& dbias) {
  const DType wide = accumulation_dtype(x.dtype);
  const WideParameter scales(weight, norm, x, 1);
  // Each block of rows has its own sums for the columns, so the thread count cannot change a bit.
  const Int block = norm.by_column ? 64 : ceil_div(grain, x.shape[1]);
  const Int blocks = ceil_div(x.shape[0], block);
  const Shape shape{2, norm.by_column ? blocks : 1, x.shape[norm.by_column ? 1 : 0]};
  const Int line = shape[2] * element_size(wide);
  const HostBuffer<char> memory(2 * shape[1] * line);
  const View sums{memory.data(), wide, shape, contiguous_strides(shape)};
  fill(0, sums);
  parallel_for(threads_for(2 * x.numel()), blocks, [&](Int task, int) {
    char* own = memory.data() + (norm.by_column ? task * line : 0);
    normalise_rows({.width = x.shape[1],
                    .eps = norm.eps,
                    .is_centred = norm.is_centred,
                    .x = x.data,
                    .weight = scales.data(),
                    .statistics = const_cast<void*>(statistics),
                    .out = dx.data,
                    .dy = dy.data,
                    .dweight = own,
                    .dbias = own + shape[1] * line},
                   norm.by_column, x.dtype, task * block, std::min(x.shape[0], (task + 1) * block));
  });
  const HostBuffer<char> totals(2 * line);
  reduce(ReduceOp::Sum, sums, {totals.data(), wide, {2, shape[2]}, {shape[2], 1}});
  if (dweight.data != nullptr) copy({totals.data(), wide, shape[2], 1}, dweight);
  if (dbias.data != nullptr) copy({totals.data() + line, wide, shape[2], 1}, dbias);
}

}  // namespace sievegrad::detail::tuned
