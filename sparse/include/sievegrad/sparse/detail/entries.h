#pragma once

// A tensor of any layout as a list of scalars with their coordinates. An operation that is written
// on these works in every layout, and is differentiable, at a cost that follows the list.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/pattern/detail/placement.h>

namespace sievegrad::detail {

struct Entries {
  Coordinates at;
  Array values;

  Entries picked(const Array& positions, IndexMap::Sources kind) const;
  Entries where(const Array& keep) const;
};

Array flat_values(const Tensor& x);

/// Lists the stored entries, which for a strided tensor are all its elements.
Entries entries_of(const Tensor& x);

/// The lists one after another, in one dtype.
Entries concatenated(const std::vector<Entries>& lists, DType dtype);

/// A new tensor of `form` with these distinct entries, and zeros in the rest of their cells.
Tensor assemble(const Entries& entries, const Form& form);

/// A tensor on the placement's pattern. `values` has a slice for each point that was placed, and
/// the slices of equal points are summed. Values that are already in order are shared, not copied.
Tensor placed(const Array& values, const Placement& placement);

/// A sparse tensor's form, or that of a strided one, which has no dense dimensions.
Form form_of(const Tensor& x);

}  // namespace sievegrad::detail
