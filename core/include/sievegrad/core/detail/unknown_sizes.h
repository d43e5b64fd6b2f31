#pragma once

// On the meta device, a size that depends on values is unknown. Operations run as if values
// selected nothing, and the size that this gives is a *placeholder*, which users must never see.
//
// Code inside an operation reads a placeholder as any other size. Outside, `shape()` throws.
// `MetaCall` runs the operation's shape rule with a symbol for each unknown size, and marks the
// sizes that do not come out constant. A missing rule therefore costs precision, and never shows a
// wrong size.
//
// Whatever reads a value is optional there: `count`, `item_if_known`, `any_true` and
// `length_if_known`. A search finds nothing, so checks pass. A selection by value is an empty list,
// which code that merges or joins lists must pass on. `has_values` and `pattern_on` skip work on
// the host.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

inline DimSet unknown_dims(const Tensor& x) { return TensorAccess::impl(x)->unknown_dims; }

/// The shape, with a placeholder for each unknown size. A trace does not notice the call.
inline const Shape& placeholder_shape(const Tensor& x) {
  const TensorImpl& impl = *TensorAccess::impl(x);
  if (impl.pattern.is_sparse()) return impl.pattern.shape();
  return (impl.packed ? impl.mask : impl.values).shape();
}

/// Such as "[?, 4]".
std::string shape_text(const Shape& shape, DimSet unknown);

/// Throws unless every size is known, or placeholders are in use.
void require_known_sizes(const Tensor& x);

/// While it lives, this thread reads placeholders where it would be refused an unknown size.
class UsingPlaceholders {
 public:
  UsingPlaceholders();
  UsingPlaceholders(const UsingPlaceholders&) = delete;
  UsingPlaceholders& operator=(const UsingPlaceholders&) = delete;
  ~UsingPlaceholders();

 private:
  bool outer_;
};

bool uses_placeholders();

}  // namespace sievegrad::detail
