#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad::detail {

using enum IndexMap::Sources;

Entries Entries::picked(const Array& positions, IndexMap::Sources kind) const {
  return {at.picked(positions), prim::gather(values, {positions, at.count, kind})};
}

Entries Entries::where(const Array& keep) const { return picked(compute::nonzero(keep), Distinct); }

Array flat_values(const Tensor& x) { return prim::reshape(values_of(x), value_count(x)); }

Entries entries_of(const Tensor& x) {
  return {x.is_sparse() ? coordinates(pattern_of(x))
                        : unravel(compute::iota(x.numel(), x.device()), x.shape()),
          flat_values(x)};
}

Entries concatenated(const std::vector<Entries>& lists, DType dtype) {
  std::vector<Array> parts(lists.size());
  for (std::size_t i = 0; i < lists.size(); ++i) parts[i] = prim::cast(lists[i].values, dtype);
  Entries all{{{}, 0, lists[0].at.device}, prim::concat(parts, 0)};
  all.at.count = all.values.size(0);
  for (Int d = 0; d < lists[0].at.rank(); ++d) {
    for (std::size_t i = 0; i < lists.size(); ++i) parts[i] = lists[i].at.along[d];
    all.at.along.push_back(compute::concat(parts, 0));
  }
  // If the length of one list is unknown, so is that of the whole.
  const auto is_unknown = [](const Entries& list) {
    return !compute::length_if_known(list.values);
  };
  if (std::ranges::any_of(lists, is_unknown))
    return all.picked(compute::empty(0, int64, all.at.device), Distinct);
  return all;
}

Tensor assemble(const Entries& entries, const Form& form) {
  if (form.layout == strided) {
    const IndexMap elements(ravel(entries.at, form.shape), checked_numel(form.shape), Distinct);
    return wrap(prim::reshape(prim::segment_sum(entries.values, elements), form.shape));
  }
  check_form(form);
  const Placement placement = place(entries.at, form, Distinct);
  const bool is_shared = !placement.destinations.defined() && !entries.values.is_unshared();
  return placed(is_shared ? prim::clone(entries.values) : entries.values, placement);
}

Tensor placed(const Array& values, const Placement& placement) {
  const auto& [pattern, destinations] = placement;
  // Summed as integers, bools come out as "any".
  const bool counts =
      values.dtype() == boolean && destinations.defined() && !destinations.is_distinct();
  const Array slots = prim::segment_sum(counts ? prim::cast(values, int64) : values, destinations);
  return wrap(prim::reshape(prim::cast(slots, values.dtype()), pattern.values_shape()), pattern);
}

Form form_of(const Tensor& x) {
  return x.is_sparse() ? pattern_of(x).form() : Form{strided, x.shape()};
}

}  // namespace sievegrad::detail
