#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/conversions.h>

namespace sievegrad::detail {
namespace {

using enum IndexMap::Sources;

/// The pattern that holds the data's entries and those that the mask makes present.
Pattern joint_pattern(const Tensor& data, const Tensor& mask) {
  if (data.is_sparse() && data.is_masked()) return pattern_of(data);
  if (!data.is_sparse() && !mask.is_sparse()) return {};
  const Tensor stored = mask.is_sparse() ? mask : converted(mask, {sparse_coo, mask.shape()});
  const Pattern present = expanded(pattern_of(stored), data.shape());
  return data.is_sparse() ? pattern_union(pattern_of(data), present) : present;
}

struct LatestSelection {
  Mutex mutex;
  Array flags;
  Selection selection;
};

Selection build_selection(const Pattern& pattern, const Array& flags) {
  const Array positions = compute::nonzero(flags);
  const Form form{sparse_csr, pattern.shape()};
  const Array keys = compute::gather(keys_of(coordinates(pattern), form), positions);
  const compute::Sorted sorted = compute::sort(keys);
  return {pattern_from_keys(sorted.keys, form),
          {compute::gather(positions, sorted.order), pattern.entries(), Distinct}};
}

}  // namespace

Array selected(const Array& mask, const Array& values, Scalar fill) {
  return mask.defined() ? prim::where(mask, values, fill) : values;
}

Array filled(const Tensor& x, Scalar fill) { return selected(mask_of(x), raw_values(x), fill); }

Array both(const Array& a, const Array& b) {
  if (!a.defined() || a.impl() == b.impl()) return b;
  if (!b.defined()) return a;
  // Where both are broadcast, so is the result.
  const Array left = without_repeats(a);
  const Array right = without_repeats(b);
  const bool are_same = has_values(a) && is_same_view(left.view(), right.view());
  return (are_same ? left : prim::binary(BinaryOp::Minimum, left, right))
      .broadcast(broadcast_shapes(a.shape(), b.shape()));
}

Array any_along(const Array& mask, const Dims& dims) {
  Array flags = without_repeats(mask);
  if (std::ranges::all_of(dims, [&](Int d) { return flags.size(d) == 1; })) return flags;
  if (flags.numel() > 0) return compute::reduce(ReduceOp::Max, flags, dims);
  return compute::compare(CompareOp::Less, 0, compute::reduce(ReduceOp::Sum, flags, dims));
}

Tensor zero_filled(const Tensor& x) { return x.is_masked() ? wrap(filled(x), pattern_of(x)) : x; }

Array mask_on(const Pattern& pattern, const Tensor& x) {
  return x.is_masked() ? values_on(pattern, flags_of(x)) : Array();
}

Tensor attach_mask(const Tensor& data, const Tensor& mask) {
  // A copy, since nothing may write to a mask.
  const Array given = filled(mask, false);
  const Tensor flags =
      wrap(compute::clone(without_repeats(given)).broadcast(given.shape()), pattern_of(mask));
  const Pattern pattern = joint_pattern(data, flags);
  const Array values = values_on(pattern, unmasked(data));
  return wrap(values, pattern,
              both(mask_on(pattern, data), values_on(pattern, flags)).broadcast(values.shape()));
}

Tensor rearranged(const Tensor& x, const std::function<Tensor(const Tensor&)>& move) {
  const Tensor data = move(unmasked(x));
  // A result's pattern depends on patterns alone, so the two agree entry by entry.
  return wrap(values_of(data), pattern_of(data), values_of(move(flags_of(x))));
}

Tensor rearranged_along(const std::vector<Tensor>& tensors, Int dim,
                        const std::function<Tensor(const std::vector<Tensor>&)>& join) {
  if (std::ranges::any_of(tensors, &Tensor::is_sparse)) return rearranged(tensors, join);
  std::vector<Tensor> parts(tensors.size());
  std::ranges::transform(tensors, parts.begin(), unmasked);
  const Array values = values_of(join(parts));
  Shape distinct = padded({}, values.rank());
  for (const Tensor& x : tensors) {
    if (!x.is_masked()) continue;
    const Shape own = without_repeats(mask_of(x)).shape();
    for (Int d = 0; d < own.size(); ++d) distinct[d] = own[d] == 1 ? distinct[d] : own[d];
  }
  std::ranges::transform(tensors, parts.begin(), [&](const Tensor& x) {
    distinct[dim] = x.size(dim);
    return wrap(
        (x.is_masked() ? without_repeats(mask_of(x)) : compute::full({}, true, boolean, x.device()))
            .broadcast(distinct));
  });
  return wrap(values, {}, values_of(join(parts)).broadcast(values.shape()));
}

Tensor rearranged(const std::vector<Tensor>& tensors,
                  const std::function<Tensor(const std::vector<Tensor>&)>& join) {
  std::vector<Tensor> data;
  std::vector<Tensor> flags;
  for (const Tensor& x : tensors) {
    if (x.is_sparse() && !x.is_masked()) {
      fail<LayoutError>(
          "the unstored zeros of a plain {} tensor are present, and would have to be stored beside "
          "masked ones. Give it a mask with as_masked_tensor(), or call to_dense() first.",
          x.layout());
    }
    data.push_back(unmasked(x));
    flags.push_back(x.is_masked()
                        ? flags_of(x)
                        : wrap(compute::full({}, true, boolean, x.device()).broadcast(x.shape())));
  }
  const Tensor whole = join(data);
  return wrap(values_of(whole), pattern_of(whole), values_of(join(flags)));
}

Array Selection::pick(const Array& values) const {
  return prim::gather(prim::reshape(values, values.numel()), sources);
}

Selection select_entries(const Pattern& pattern, const Array& flags) {
  if (pattern.layout() == sparse_csr && pattern.form().dense_dim == 0 &&
      !any_true(compute::compare(CompareOp::Equal, flags, false)).value_or(true)) {
    return {pattern, {}};
  }
  LatestSelection& latest = *pattern.plan(0, [] { return std::make_unique<LatestSelection>(); });
  const std::lock_guard lock(latest.mutex);
  if (!latest.flags.defined() ||
      first_true(compute::compare(CompareOp::NotEqual, flags, latest.flags)) >= 0) {
    const Array own = compute::clone(flags);
    latest.flags = {};  // A child that is forked now must not match them with a new selection.
    latest.selection = build_selection(pattern, own);
    latest.flags = own;
  }
  return latest.selection;
}

}  // namespace sievegrad::detail
