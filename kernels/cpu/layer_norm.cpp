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

}  // namespace

void CpuBackend::layer_norm(const LayerNormProblem& norm, const View& x, const void* weight,
                            const void* bias, void* statistics, const View& y) {
  const NormRows whole{x.shape[1], norm.eps, x.data, weight, bias, statistics, y.data};
  parallel_ranges(x.shape[0], 2 * whole.width, [&](Int begin, Int end) {
    normalise_rows(whole, norm.by_column, x.dtype, begin, end);
  });
}

void CpuBackend::layer_norm_backward(const LayerNormProblem& norm, const View& x,
                                     const void* weight, const void* statistics, const View& dy,
                                     const View& dx, const View& dparameters) {
  // Each block of rows has its own sums for the columns, so the thread count cannot change a bit.
  const Int block = norm.by_column ? 64 : ceil_div(grain, x.shape[1]);
  const Int blocks = ceil_div(x.shape[0], block);
  const Shape shape{2, norm.by_column ? blocks : 1, dparameters.shape[1]};
  const Int line = shape[2] * element_size(dparameters.dtype);
  const HostBuffer<char> memory(2 * shape[1] * line);
  const View sums{memory.data(), dparameters.dtype, shape, contiguous_strides(shape)};
  fill(0, sums);
  parallel_for(threads_for(2 * x.numel()), blocks, [&](Int task, int) {
    char* own = memory.data() + (norm.by_column ? task * line : 0);
    normalise_rows({.width = x.shape[1],
                    .eps = norm.eps,
                    .x = x.data,
                    .weight = weight,
                    .statistics = const_cast<void*>(statistics),
                    .out = dx.data,
                    .dy = dy.data,
                    .dweight = own,
                    .dbias = own + shape[1] * line},
                   norm.by_column, x.dtype, task * block, std::min(x.shape[0], (task + 1) * block));
  });
  reduce(ReduceOp::Sum, sums, dparameters);
}

}  // namespace sievegrad::detail::tuned
