#pragma once

// The graph holds stored values alone, so it does not tell what an operation would have done to a
// weight's unstored entries. While gradients are recorded there, the operations that a record can
// be carried back through say so, in a pair of nodes around their own.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/core/detail/tensor_impl.h>

#include <functional>

namespace sievegrad::detail {

/// How a sparse tensor came from another: along `dim`, slices were scaled or picked.
struct Derivation {
  Int dim = 0;
  /// A factor for each slice, or one for all.
  Array scales{};
  /// The slice that each slice of the result is.
  Array positions{};
};

/// Whether a gradient of the plain sparse `x` may be recorded at unstored entries.
bool is_followed(const Tensor& x);

/// `operation(x)`, which is sparse and has new values, for an `x` that `is_followed`.
Tensor derived(const Tensor& x, Derivation derivation,
               const std::function<Tensor(const Tensor&)>& operation);

/// The derivation of `x` times the strided `factors`. Unset unless they vary along one dimension at
/// most, and leave the shape as it is.
std::optional<Derivation> scaling_by(const Array& factors, const Shape& shape);

/// What the node after a derived tensor's own nodes holds.
struct DerivedValues {
  Derivation derivation;
  Pattern from;
  Pattern to;
  /// The node before those nodes, which they keep alive.
  const Node* entry;
};
/// Null for any other node.
const DerivedValues* derived_values(const Node& node);

}  // namespace sievegrad::detail
