#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/fused.h>

#include "parallel.h"
#include "simd/loops.h"

namespace sievegrad::detail::fused {

using namespace tuned;

Array standardise(const Standardising& job, const Array& x, const Array& weight,
                  const Array& bias) {
  Array y = compute::empty(x.shape(), x.dtype(), cpu);
  const NormRows rows{.width = x.size(1),
                      .eps = job.eps,
                      .x = x.view().data,
                      .weight = weight.view().data,
                      .bias = bias.view().data,
                      .statistics = job.statistics.view().data,
                      .out = y.view().data};
  const NormLoop loop = norm_loop(x.dtype(), job.by_column, false);
  parallel_ranges(x.size(0), 2 * x.size(1), [&](Int begin, Int end) { loop(rows, begin, end); });
  return y;
}

std::array<Array, 3> standardise_backward(const Standardising& job, const Array& x,
                                          const Array& weight, const Array& dy) {
  // Each block of rows sums the columns' gradients apart, whatever the count of threads.
  const Int block = job.by_column ? 64 : ceil_div(grain, x.size(1));
  const Int blocks = ceil_div(x.size(0), block);
  const Array sums =
      compute::zeros({2, job.by_column ? blocks : 1, weight.size(0)}, x.dtype(), cpu);
  const Array seed = compute::contiguous(dy);
  const Array dx = compute::empty(x.shape(), x.dtype(), cpu);
  const NormLoop loop = norm_loop(x.dtype(), job.by_column, true);
  const Int line = weight.size(0) * element_size(x.dtype());
  parallel_for(threads_for(2 * x.numel()), blocks, [&](Int task, int) {
    char* own = sums.view().as<char>() + (job.by_column ? task * line : 0);
    loop({.width = x.size(1),
          .eps = job.eps,
          .x = x.view().data,
          .weight = weight.view().data,
          .statistics = job.statistics.view().data,
          .out = dx.view().data,
          .dy = seed.view().data,
          .dweight = own,
          .dbias = own + sums.size(1) * line},
         task * block, std::min(x.size(0), (task + 1) * block));
  });
  const auto total = [&](Int which) {
    return compute::reshape(compute::reduce(ReduceOp::Sum, sums.sliced(0, which, 1), 1),
                            weight.shape());
  };
  return {dx, total(0), total(1)};
}

}  // namespace sievegrad::detail::fused
