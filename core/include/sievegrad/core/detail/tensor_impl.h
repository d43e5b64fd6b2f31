#pragma once

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/core/tensor.h>

#include <bitset>

namespace sievegrad::detail {

using DimSet = std::bitset<Shape::max_rank>;

/// Pads the present rows of a masked tensor when they are first needed so; see masked/packed.h.
class PackedValues {
 public:
  virtual ~PackedValues() = default;
  virtual bool is_padded() const = 0;
  virtual const Array& padded(const Array& rows) = 0;
};

/// A strided tensor is its values. A sparse one has [stored cells, cell...], in canonical order.
/// The graph sees the values alone, which is why a gradient always lies on its leaf's pattern.
struct TensorImpl {
  Array values;
  Pattern pattern;
  /// Which values are present: bools of their shape, never written to. Undefined if all are.
  Array mask{};
  /// Empty except on the meta device; see unknown_sizes.h.
  DimSet unknown_dims{};
  /// Set on what `grad()` returns, so that new data reaches the leaf.
  std::weak_ptr<TensorImpl> gradient_of{};
  /// If this is set, `values` are the present rows alone, and the mask has the tensor's shape.
  std::shared_ptr<PackedValues> packed{};
  /// Set by `retain_grad`. The graph does not own it, since a recorded gradient owns the graph.
  std::shared_ptr<Tensor> retained_grad{};
};

/// The one door between Tensor and the internals.
struct TensorAccess {
  static Tensor make(Array values, Pattern pattern, Array mask, DimSet unknown_dims);
  static Tensor handle(std::shared_ptr<TensorImpl> impl);
  /// Refuses an undefined tensor.
  static const std::shared_ptr<TensorImpl>& impl(const Tensor& tensor);
};

inline Tensor wrap(Array values, Pattern pattern = {}, Array mask = {}, DimSet unknown_dims = {}) {
  return TensorAccess::make(std::move(values), std::move(pattern), std::move(mask), unknown_dims);
}
inline const Pattern& pattern_of(const Tensor& x) { return TensorAccess::impl(x)->pattern; }
inline const Array& mask_of(const Tensor& x) { return TensorAccess::impl(x)->mask; }
/// With `like`'s pattern, mask and unknown sizes.
inline Tensor wrap_like(Array values, const Tensor& like) {
  const TensorImpl& impl = *TensorAccess::impl(like);
  return wrap(std::move(values), impl.pattern, impl.mask, impl.unknown_dims);
}

/// Refuses a masked tensor, so that code which knows nothing of masks cannot read under one.
const Array& values_of(const Tensor& x);
/// With whatever lies under the mask.
inline const Array& raw_values(const Tensor& x) {
  const TensorImpl& impl = *TensorAccess::impl(x);
  return impl.packed ? impl.packed->padded(impl.values) : impl.values;
}
/// Whether `x` has nothing but its present rows, so that `raw_values` would pad them.
inline bool holds_rows(const Tensor& x) {
  const TensorImpl& impl = *TensorAccess::impl(x);
  return impl.packed && !impl.packed->is_padded();
}
/// Those rows, or else `raw_values`.
inline const Array& held_values(const Tensor& x) {
  const TensorImpl& impl = *TensorAccess::impl(x);
  return impl.packed && impl.packed->is_padded() ? impl.packed->padded(impl.values) : impl.values;
}
/// `nnz()`, but a placeholder where the count is unknown.
inline Int value_count(const Tensor& x) {
  const TensorImpl& impl = *TensorAccess::impl(x);
  return (impl.packed ? impl.mask : impl.values).numel();
}

}  // namespace sievegrad::detail
