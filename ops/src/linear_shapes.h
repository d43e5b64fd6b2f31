#pragma once

// The shapes of `linear`, which `sparse::linear_topk` has too.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad::detail {

inline Prediction linear_shape(ShapeQuery& query) {
  query.equal_sizes = {query.shape(0).back(), query.shape(1).back()};
  return known(query.shape(0), 0, 1) + Prediction{query.shape(1)[0]};
}

/// The bias may be undefined.
inline void check_linear_shapes(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.dim() != 2 || input.dim() == 0 || input.size(-1) != weight.size(1)) {
    fail<ShapeError>(
        "takes an input of [..., in] and a weight of [out, in], but received {} and {}.",
        input.shape(), weight.shape());
  }
  if (bias.defined() && bias.shape() != Shape(weight.size(0))) {
    fail<ShapeError>("the bias has shape {}, but a weight of {} needs [{}].", bias.shape(),
                     weight.shape(), weight.size(0));
  }
}

}  // namespace sievegrad::detail
