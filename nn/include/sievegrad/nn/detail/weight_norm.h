#pragma once

// The formulas of `weight_norm`, for both languages. A weight has a length for each position along
// `dim`, or just one if that is unset or, as in PyTorch, -1.

#include <sievegrad/core/tensor.h>

#include <optional>

namespace sievegrad::detail {

/// g v / |v|.
Tensor weight_of_length(const Tensor& g, const Tensor& v, std::optional<std::int64_t> dim);

/// The g that gives `weight` itself, when that is v.
Tensor initial_lengths(const Tensor& weight, std::optional<std::int64_t> dim);

}  // namespace sievegrad::detail
