#pragma once

// Taking a tensor of any layout apart into strided tensors, and putting it together again.

#include <sievegrad/core/tensor.h>

#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {

/// What a tensor's parts do not say about it.
struct Description {
  Layout layout = strided;
  Shape shape{};
  bool is_masked = false;
};

/// The result of `to_parts`.
struct Parts {
  Description description;
  /// Strided: the index arrays, in the order of the layout's constructor, then the mask if there is
  /// one, and last the values. 2:4 has one index array, that of `indices()`.
  std::vector<Tensor> tensors;
};

/// Any tensor as strided tensors. The values are differentiable: a view, or if the tensor is masked
/// a copy with zeros at the absent entries.
Parts to_parts(const Tensor& x);

/// The reverse of `to_parts`. Indices are checked.
Tensor from_parts(const Description& description, const std::vector<Tensor>& tensors);

}  // namespace sievegrad
#pragma GCC visibility pop
