#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/segments.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {
namespace {

using enum IndexMap::Sources;

/// The zeros that fill each group up to `length`, as a column that broadcasts against `like`.
Array missing(const IndexMap& map, Int length, const Array& like) {
  Shape column = padded({}, like.rank());
  column[0] = map.source_count();
  return prim::reshape(length - group_sizes(map), column);
}

struct SegmentExtreme {
  ReduceOp op;
  IndexMap map;
  Int length;

  std::string_view name() const { return op == ReduceOp::Max ? "amax" : "amin"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const {
    const Segments& plan = segments(map);
    const Array best = compute::segment_reduce(op, x, plan.offsets, plan.order);
    const Array absent = missing(map, length, x);
    const Array with_zero =
        prim::binary(op == ReduceOp::Max ? BinaryOp::Maximum : BinaryOp::Minimum, best, 0);
    return prim::where(compute::compare(CompareOp::Equal, absent, length), 0,
                       prim::where(compute::compare(CompareOp::Less, 0, absent), with_zero, best));
  }
  static Saved<2> save(const Array& x, const Array& y) { return {x, y}; }
  Array vjp(const Array& dy, const Array& x, const Array& y) const {
    const Array wins = compute::binary(
        BinaryOp::Maximum, compute::compare(CompareOp::Equal, x, prim::gather(y.alias(), map)),
        compute::compare(CompareOp::NotEqual, x, x));
    Array ties = prim::segment_sum(compute::cast(wins, int64), map);
    if (length > 0) {
      ties = ties + missing(map, length, x) *
                        compute::cast(compute::compare(CompareOp::Equal, y, 0), int64);
    }
    const Array divisor =
        compute::cast(compute::binary(BinaryOp::Maximum, ties, 1), accumulation_dtype(dy.dtype()));
    const Array share = prim::binary(BinaryOp::Div, dy, divisor, dy.dtype());
    return prim::where(wins, prim::gather(share, map), 0);
  }
};

/// Each stored scalar's row-major position among `dims`.
Array positions_among(const Pattern& pattern, const Dims& dims) {
  Shape reduced = padded({}, pattern.shape().size());
  for (const Int dim : dims) reduced[dim] = pattern.shape()[dim];
  return ravel(coordinates(pattern), reduced);
}

/// For each group, the lowest position that it does not store. In ascending order, the positions
/// before that one, and no others, equal their rank in the group.
Array first_gaps(const IndexMap& map, const Array& positions, Int length) {
  const Array keys = compute::sort(compute::cast(map.sources(), int64) * length + positions).keys;
  const Array groups = compute::binary(BinaryOp::FloorDivide, keys, length);
  const Array& offsets = segments(map).offsets;
  const Array order = compute::iota(keys.size(0), keys.device());
  const Array is_leading = compute::compare(CompareOp::Equal, keys - groups * length,
                                            order - compute::gather(offsets, groups));
  return compute::segment_reduce(ReduceOp::Sum, compute::cast(is_leading, int64), offsets, order);
}

class Reduction {
 public:
  Reduction(const Tensor& x, const Dims& dims, const Shape& shape)
      : shape_(shape),
        terms_(flat_values(x)),
        length_(checked_numel(permuted(x.shape(), dims))),
        groups_(reduction_groups(pattern_of(x), dims, shape)) {}

  Tensor sum() const { return shaped(prim::segment_sum(terms_, groups_.map)); }

  Tensor extreme(ReduceOp op) const {
    return shaped(prim::cast(prim::segment_extreme(op, comparable_terms(), groups_.map, length_),
                             terms_.dtype()));
  }

  Tensor arg_extreme(ReduceOp op, const Array& positions) const {
    const IndexMap& map = groups_.map;
    const Array x = comparable_terms();
    const Array best = prim::segment_extreme(op, x, map, length_);
    const Array wins = compute::binary(
        BinaryOp::Maximum, compute::compare(CompareOp::Equal, x, prim::gather(best, map)),
        compute::compare(CompareOp::NotEqual, x, x));
    const Array stored =
        compute::segment_reduce(ReduceOp::Min, prim::where(wins, positions, length_),
                                segments(map).offsets, segments(map).order);
    const Array unstored = prim::where(compute::compare(CompareOp::Equal, best, 0),
                                       first_gaps(map, positions, length_), length_);
    return shaped(compute::binary(BinaryOp::Minimum, stored, unstored));
  }

  /// Each group's term at its `chosen` position, or zero if that is unstored.
  Tensor picked(const Array& positions, const Array& chosen) const {
    const Array is_chosen =
        compute::compare(CompareOp::Equal, positions, prim::gather(chosen, groups_.map));
    const Array x = comparable_terms();
    const Array sums = prim::segment_sum(prim::where(is_chosen, x, 0), groups_.map);
    return shaped(prim::cast(sums, terms_.dtype()));
  }

  /// Only groups that store every factor can give anything but zero, and those make a matrix.
  Tensor product() const {
    const Segments& plan = segments(groups_.map);
    const Array full =
        compute::nonzero(compute::compare(CompareOp::Equal, group_sizes(groups_.map), length_));
    const Int count = full.size(0);
    const Shape table{count, count == 0 ? 1 : length_};
    const Array slots = compute::reshape(compute::gather(plan.offsets, full), {count, 1}) +
                        compute::iota(table[1], terms_.device());
    const IndexMap factors(compute::gather(plan.order, compute::reshape(slots, slots.numel())),
                           terms_.size(0), Distinct);
    const Array products =
        prim::reduce(ReduceOp::Prod, prim::reshape(prim::gather(terms_, factors), table), 1);
    return shaped(prim::segment_sum(prim::reshape(products, count),
                                    {full, groups_.map.source_count(), Distinct}));
  }

  Tensor spread() const {
    const IndexMap& map = groups_.map;
    const Array mean = prim::segment_sum(terms_, map) / std::max<Int>(length_, 1);
    const Array distance = terms_ - prim::gather(mean, map);
    const Array zeros = compute::cast(missing(map, length_, mean), mean.dtype());
    return shaped(prim::segment_sum(distance * distance, map) + zeros * mean * mean);
  }

 private:
  /// The kernels for segments take no narrow integers.
  Array comparable_terms() const {
    return is_floating_point(terms_.dtype()) ? terms_ : prim::cast(terms_, int64);
  }

  Tensor shaped(const Array& flat) const {
    const Pattern& pattern = groups_.pattern;
    return wrap(prim::reshape(flat, pattern.is_sparse() ? pattern.values_shape() : shape_),
                pattern);
  }

  Shape shape_;
  Array terms_;
  Int length_;
  Groups groups_;
};

}  // namespace

Groups reduction_groups(const Pattern& pattern, const Dims& dims, const Shape& shape) {
  Shape kept = pattern.shape();
  Dims others = dims_below(kept.size());
  Int variant = shape.size() == kept.size() ? 1 : 0;
  for (Int i = dims.size() - 1; i >= 0; --i) {
    kept[dims[i]] = 1;
    others.erase(dims[i]);
    variant |= Int{2} << dims[i];
  }
  const Int sparse_left =
      std::ranges::count_if(others, [&](Int dim) { return dim < pattern.form().grid_rank(); });
  if (pattern.layout() != sparse_coo || sparse_left < 2) return {elements_in(kept, pattern), {}};
  return pattern.plan(variant, [&] {
    Form form = pattern.form().with_shape(shape);
    if (shape.size() < kept.size()) form.dense_dim = shape.size() - sparse_left;
    const auto [result, map] =
        place(unravel(ravel(coordinates(pattern), kept), shape), form, MayRepeat);
    const Int count = pattern.entries();
    return Groups{
        map.defined() ? map : IndexMap(compute::iota(count, pattern.device()), count, Distinct),
        result};
  });
}

Array group_sizes(const IndexMap& map) {
  const Array& offsets = segments(map).offsets;
  const Int count = map.source_count();
  return compute::binary(BinaryOp::Sub, offsets.sliced(0, 1, count), offsets.sliced(0, 0, count));
}

Array prim::segment_extreme(ReduceOp op, const Array& x, const IndexMap& map, Int length) {
  return apply(SegmentExtreme{op, map, length}, x);
}

Tensor sparse_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  if (op == ReduceOp::Sum && dims.size() == x.dim()) {
    return wrap(prim::reshape(prim::sum(flat_values(x), 0), shape));
  }
  const Reduction reduction(x, dims, shape);
  if (op == ReduceOp::Sum) return reduction.sum();
  return op == ReduceOp::Prod ? reduction.product() : reduction.extreme(op);
}

Tensor sparse_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  const NoGradGuard no_grad;
  return Reduction(x, dims, shape).arg_extreme(op, positions_among(pattern_of(x), dims));
}

Tensor sparse_pick(const Tensor& x, const Dims& dims, const Tensor& positions) {
  return Reduction(x, dims, positions.shape())
      .picked(positions_among(pattern_of(x), dims), flat_values(positions));
}

Tensor sparse_spread(const Tensor& x, const Dims& dims, const Shape& shape) {
  return Reduction(x, dims, shape).spread();
}

Tensor stored_softmax(bool log, const Tensor& x, Int dim) {
  const auto [rows, order] = lines_along(pattern_of(x), dim);
  const Array lined_up = prim::gather(flat_values(x), order);
  return placed(prim::softmax(log, lined_up, {}, rows), {pattern_of(x), order});
}

}  // namespace sievegrad::detail
