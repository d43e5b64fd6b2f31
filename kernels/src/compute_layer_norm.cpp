#include <sievegrad/kernels/detail/compute_layer_norm.h>

#include "folded.h"

namespace sievegrad::detail::compute {

std::array<Array, 2> layer_norm(const LayerNormProblem& norm, const Array& x, const Array& weight,
                                const Array& bias) {
  const Array y = empty(x.shape(), x.dtype(), x.device());
  const Array statistics = empty({x.size(0), 2}, accumulation_dtype(x.dtype()), x.device());
  if (has_values(y)) {
    backend(x.device())
        .layer_norm(norm, contiguous(x).view(), view_of(contiguous_if_defined(weight)),
                    view_of(contiguous_if_defined(bias)), data_of(statistics), y.view());
  }
  return {y, statistics};
}

std::array<Array, 3> layer_norm_backward(const LayerNormProblem& norm, const Array& x,
                                         const Array& weight, const Array& statistics,
                                         const Array& dy, std::optional<DType> dweight_dtype,
                                         std::optional<DType> dbias_dtype) {
  const auto vector = [&](std::optional<DType> dtype) {
    return dtype ? empty(x.size(norm.by_column ? 1 : 0), *dtype, x.device()) : Array();
  };
  const Array dx = empty(x.shape(), x.dtype(), x.device());
  const Array dweight = vector(dweight_dtype);
  const Array dbias = vector(dbias_dtype);
  if (has_values(dx)) {
    backend(x.device())
        .layer_norm_backward(norm, contiguous(x).view(), view_of(contiguous_if_defined(weight)),
                             data_of(statistics), contiguous(dy).view(), dx.view(),
                             view_of(dweight), view_of(dbias));
  }
  return {dx, dweight, dbias};
}

}  // namespace sievegrad::detail::compute
