#pragma once

// Anything may lie under a mask. So whatever reads a masked tensor's values selects them by the
// mask first, which also makes the gradient of every absent entry exactly zero.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/tensor_impl.h>

#include <functional>

namespace sievegrad::detail {

inline bool is_masked(const Operand& x) { return !x.is_number() && x.tensor().is_masked(); }

/// `values` with `fill` where `mask` is false. An undefined mask changes nothing.
Array selected(const Array& mask, const Array& values, Scalar fill = 0);
/// The stored values of any tensor, with `fill` at the absent ones.
Array filled(const Tensor& x, Scalar fill = 0);
/// The logical and of two masks, which broadcast. An undefined mask is true everywhere.
Array both(const Array& a, const Array& b);
/// Whether any flag is true along `dims`, which stay with size 1. The result has no repeats.
Array any_along(const Array& mask, const Dims& dims);

/// A plain tensor on the same memory, which shows what lies under the mask.
inline Tensor unmasked(const Tensor& x) { return wrap(raw_values(x), pattern_of(x)); }
/// A plain tensor with zeros at the absent entries.
Tensor zero_filled(const Tensor& x);
/// The mask as a plain bool tensor. An entry that it does not store is absent.
inline Tensor flags_of(const Tensor& x) { return wrap(mask_of(x), pattern_of(x)); }
/// The mask of `x` on another pattern, as `values_on` gives values. Undefined for a plain `x`.
Array mask_on(const Pattern& pattern, const Tensor& x);

/// Masks `data` further with the bool tensor `mask`. The two may have different layouts.
Tensor attach_mask(const Tensor& data, const Tensor& mask);

/// Applies `move`, which only moves entries, to the data and again to the mask.
Tensor rearranged(const Tensor& x, const std::function<Tensor(const Tensor&)>& move);
/// The same for several tensors, some of which may be plain.
Tensor rearranged(const std::vector<Tensor>& tensors,
                  const std::function<Tensor(const std::vector<Tensor>&)>& join);
/// The same where entries move along `dim` alone, so that masks stay broadcast along the others.
Tensor rearranged_along(const std::vector<Tensor>& tensors, Int dim,
                        const std::function<Tensor(const std::vector<Tensor>&)>& join);

/// Some of a pattern's entries, as CSR with a batch dimension for all but the last two.
struct Selection {
  Pattern pattern;
  /// Each selected entry's position in the flat values. It is undefined if none has moved.
  IndexMap sources;

  Array pick(const Array& values) const;
};
/// Selects the entries whose flag is true. The pattern caches its latest selection, so that the
/// plans of that selection are reused.
Selection select_entries(const Pattern& pattern, const Array& flags);

}  // namespace sievegrad::detail
