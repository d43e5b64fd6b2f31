#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/pattern/detail/searching.h>

#include "grouping.h"

namespace sievegrad::detail {
namespace {

using enum CompareOp;

Array flat(const Array& x) { return prim::reshape(x, x.numel()); }

/// For each group, which term is its median: none if that is an unstored zero, or absent.
IndexMap middle_terms(const MaskedGrouping& grouping, const Tensor& x) {
  const Int groups = grouping.groups();
  const Array keys = order_keys(raw_values(x), /*nan=*/INT64_MIN);
  const Array owners = flat(selected(grouping.present(), grouping.group_of_each(), groups));
  // Ties go by position in every layout.
  const Array by_value =
      x.is_sparse() ? order_by(keys, grouping.position_of_each()) : compute::sort(keys).order;
  const compute::Sorted grouped = compute::sort(compute::gather(owners, by_value));
  const Array order = compute::gather(by_value, grouped.order);
  const Array offsets = compute::lower_bound(grouped.keys, compute::iota(groups + 1, x.device()));
  const Array starts = offsets.sliced(0, 0, groups);
  const Array counts = offsets.sliced(0, 1, groups) - starts;

  Array rank = compute::binary(BinaryOp::FloorDivide, counts - 1, 2);
  if (x.is_sparse() && !x.is_masked()) {
    const Array negatives = grouping.sum(compute::cast(compute::compare(Less, keys, 0), int64));
    const Int middle = (grouping.length() - 1) / 2;
    const Array past_zeros = middle - (grouping.length() - counts);
    rank =
        prim::where(compute::compare(Less, middle, negatives), middle,
                    selected(compute::compare(LessEqual, negatives, past_zeros), past_zeros, -1));
  }
  const auto term_at = [&](const Array& ranks) {
    const Array exists = compute::compare(LessEqual, 0, ranks);
    return selected(exists, compute::gather(order, selected(exists, starts + ranks, -1)), -1);
  };
  Array chosen = term_at(rank);
  if (is_floating_point(x.dtype())) {
    const Array first = term_at(compute::binary(BinaryOp::Minimum, counts - 1, 0));
    chosen = prim::where(compute::compare(Equal, compute::gather(keys, first), INT64_MIN), first,
                         chosen);
  }
  return {chosen, value_count(x), IndexMap::Sources::Distinct};
}

Tensor at_medians(const MaskedGrouping& grouping, const Tensor& x, const Array& terms) {
  return grouping.shaped(prim::gather(flat(terms), middle_terms(grouping, x)),
                         x.is_masked() ? grouping.any_present() : Array());
}

}  // namespace

Tensor median_of(const Tensor& x, const Dims& dims, const Shape& shape) {
  return at_medians({x, dims, shape}, x, raw_values(x));
}

Tensor median_position(const Tensor& x, const Dims& dims, const Shape& shape) {
  const MaskedGrouping grouping(x, dims, shape);
  return at_medians(grouping, x, grouping.position_of_each());
}

}  // namespace sievegrad::detail
