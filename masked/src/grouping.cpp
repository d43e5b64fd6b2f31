#include "grouping.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

using enum IndexMap::Sources;

struct MaskedSum {
  Array mask;
  Dims dims;

  static std::string_view name() { return "sum"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    return compute::masked_reduce(ReduceOp::Sum, x, mask, 0, dims);
  }
  Array vjp(const Array& dy) const { return selected(mask, dy); }
};

}  // namespace

/// Multiplies neighbours until each segment has one factor left. Needing no division, it is right
/// at zeros, at every order.
Array segment_products(const Array& terms, const IndexMap& map) {
  Array factors = prim::gather(terms, {segments(map).order, terms.size(0), Distinct});
  Array offsets = segments(map).offsets;
  const Int count = offsets.size(0) - 1;
  const auto picked = [&](const Array& positions, const Array& exists) {
    return prim::gather(factors, {selected(exists, positions, -1), factors.size(0), Distinct});
  };
  while (true) {
    const Array starts = offsets.sliced(0, 0, count);
    const Array ends = offsets.sliced(0, 1, count);
    if (first_true(prim::compare(CompareOp::Less, starts + 1, ends)) < 0) {
      return picked(starts, prim::compare(CompareOp::Less, starts, ends));
    }
    const Ranges pairs = ranges(compute::constant_like(starts, 0),
                                compute::binary(BinaryOp::FloorDivide, ends - starts + 1, 2));
    const Array left = compute::gather(starts, pairs.owners) + pairs.members * 2;
    const Array has_right =
        prim::compare(CompareOp::Less, left + 1, compute::gather(ends, pairs.owners));
    factors = picked(left, {}) * selected(has_right, picked(left + 1, has_right), 1);
    offsets = pairs.offsets;
  }
}

Grouping::Grouping(const Tensor& x, const Dims& dims, const Shape& shape)
    : pattern_(pattern_of(x)),
      device_(x.device()),
      whole_(x.shape()),
      dims_(dims),
      kept_(whole_),
      result_(shape) {
  for (const Int dim : dims) kept_[dim] = 1;
  if (is_sparse()) groups_ = reduction_groups(pattern_, dims, shape);
  if (x.is_masked()) present_ = terms(mask_of(x));
}

Array Grouping::terms(const Array& values) const {
  return is_sparse() ? prim::reshape(values, values.numel()) : values;
}

Int Grouping::length() const { return checked_numel(permuted(whole_, dims_)); }

Int Grouping::groups() const {
  return is_sparse() ? groups_.map.source_count() : checked_numel(kept_);
}

Array Grouping::sum(const Array& terms) const {
  if (is_sparse()) return prim::segment_sum(selected(present_, terms), groups_.map);
  return apply(MaskedSum{present_, dims_}, terms);
}

Array Grouping::product(const Array& terms) const {
  const Array factors = selected(present_, terms, 1);
  if (!is_sparse()) return prim::reduce(ReduceOp::Prod, factors, dims_);
  return segment_products(factors, groups_.map);
}

Array Grouping::extreme(ReduceOp op, const Array& terms) const {
  const bool largest = op == ReduceOp::Max;
  const Scalar neutral = terms.dtype() == int64 ? Scalar(largest ? INT64_MIN : INT64_MAX)
                                                : Scalar(largest ? -HUGE_VAL : HUGE_VAL);
  if (is_sparse()) {
    return prim::segment_extreme(op, selected(present_, terms.alias(), neutral), groups_.map);
  }
  if (terms.numel() == 0) return compute::zeros(kept_, terms.dtype(), device_);
  return compute::masked_reduce(op, terms, present_, neutral, dims_);
}

Array Grouping::counts() const {
  if (is_sparse()) return prim::segment_sum(compute::cast(present_, int64), groups_.map);
  return compute::reduce(ReduceOp::Sum, present_, dims_);
}

Array Grouping::any_present() const {
  if (!is_sparse() && present_.numel() > 0) return compute::reduce(ReduceOp::Max, present_, dims_);
  return compute::compare(CompareOp::Less, 0, counts());
}

Array Grouping::spread(const Array& results) const {
  return is_sparse() ? prim::gather(results, groups_.map) : results;
}

Array Grouping::group_of_each() const {
  if (is_sparse()) return groups_.map.sources();
  return compute::reshape(compute::iota(groups(), device_), kept_).broadcast(whole_);
}

Array Grouping::position_of_each() const {
  Shape reduced = padded({}, whole_.size());
  for (const Int dim : dims_) reduced[dim] = whole_[dim];
  if (is_sparse()) return ravel(coordinates(pattern_), reduced);
  return compute::reshape(compute::iota(length(), device_), reduced).broadcast(whole_);
}

Tensor Grouping::shaped(const Array& results, const Array& mask) const {
  const Pattern& pattern = groups_.pattern;
  const Shape shape = pattern.is_sparse() ? pattern.values_shape() : result_;
  return wrap(prim::reshape(results, shape), pattern,
              mask.defined() ? compute::reshape(mask, shape) : mask);
}

}  // namespace sievegrad::detail
