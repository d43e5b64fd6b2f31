#pragma once

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/core/tensor.h>

namespace sievegrad::detail {

/// A strided tensor is its values. A sparse one has [stored cells, cell...], in canonical order.
/// The graph sees the values alone, which is why a gradient always lies on its leaf's pattern.
struct TensorImpl {
  Array values;
  Pattern pattern;
  /// Set on what `grad()` returns, so that new data reaches the leaf.
  std::weak_ptr<TensorImpl> gradient_of{};
};

/// The one door between Tensor and the internals.
struct TensorAccess {
  static Tensor make(Array values, Pattern pattern);
  static Tensor handle(std::shared_ptr<TensorImpl> impl);
  /// Refuses an undefined tensor.
  static const std::shared_ptr<TensorImpl>& impl(const Tensor& tensor);
};

inline Tensor wrap(Array values, Pattern pattern = {}) {
  return TensorAccess::make(std::move(values), std::move(pattern));
}
inline const Array& values_of(const Tensor& x) { return TensorAccess::impl(x)->values; }
inline const Pattern& pattern_of(const Tensor& x) { return TensorAccess::impl(x)->pattern; }

}  // namespace sievegrad::detail
