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
    const Array wins = prim::attains(x, prim::gather(y.alias(), map));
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
  Reads reads() const { return {{{0, {route::SegmentSum{map}}}}}; }
};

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

/// Only groups that store every factor can give anything but zero, and those make a matrix.
Array full_products(const Grouping& grouping, const Array& terms) {
  const Segments& plan = segments(grouping.map());
  const Array full = compute::nonzero(
      compute::compare(CompareOp::Equal, group_sizes(grouping.map()), grouping.length()));
  const Int count = full.size(0);
  const Shape table{count, count == 0 ? 1 : grouping.length()};
  const Array slots = compute::reshape(compute::gather(plan.offsets, full), {count, 1}) +
                      compute::iota(table[1], terms.device());
  const IndexMap factors(compute::gather(plan.order, compute::reshape(slots, slots.numel())),
                         terms.size(0), Distinct);
  const Array products =
      prim::reduce(ReduceOp::Prod, prim::reshape(prim::gather(terms, factors), table), 1);
  return prim::segment_sum(prim::reshape(products, count), {full, grouping.groups(), Distinct});
}

/// The pattern of a reduction's result, and the element of it that each stored scalar goes to.
Placement place_terms(const Pattern& pattern, const Dims& dims, const Shape& kept,
                      const Shape& shape) {
  Int variant = shape.size() == kept.size() ? 1 : 0;
  Int sparse_left = pattern.form().grid_rank();
  for (const Int dim : dims) {
    variant |= Int{2} << dim;
    if (dim < pattern.form().grid_rank()) --sparse_left;
  }
  if (pattern.layout() != sparse_coo || sparse_left < 2) return {{}, elements_in(kept, pattern)};
  return pattern.plan(variant, [&] {
    Form form = pattern.form().with_shape(shape);
    if (shape.size() < kept.size()) form.dense_dim = shape.size() - sparse_left;
    Placement placement = place(unravel(ravel(coordinates(pattern), kept), shape), form, MayRepeat);
    if (const Int count = pattern.entries(); !placement.destinations.defined()) {
      placement.destinations = {compute::iota(count, pattern.device()), count, Distinct};
    }
    return placement;
  });
}

}  // namespace

Grouping::Grouping(const Tensor& x, const Dims& dims, const Shape& shape)
    : pattern_(pattern_of(x)),
      device_(x.device()),
      whole_(x.shape()),
      dims_(dims),
      kept_(whole_),
      result_shape_(shape) {
  for (const Int dim : dims) kept_[dim] = 1;
  if (!is_sparse()) return;
  Placement placement = place_terms(pattern_, dims, kept_, shape);
  result_pattern_ = std::move(placement.pattern);
  map_ = std::move(placement.destinations);
}

Array Grouping::terms(const Array& values) const {
  return is_sparse() ? prim::reshape(values, values.numel()) : values;
}

Array Grouping::terms_of(const Tensor& x) const {
  return prim::cast(terms(raw_values(x)), is_floating_point(x.dtype()) ? x.dtype() : int64);
}

Int Grouping::length() const { return checked_numel(permuted(whole_, dims_)); }

Int Grouping::groups() const { return is_sparse() ? map_.source_count() : checked_numel(kept_); }

Array Grouping::spread(const Array& results) const {
  return is_sparse() ? prim::gather(results, map_) : results;
}

Array Grouping::group_of_each() const {
  if (is_sparse()) return map_.sources();
  return compute::reshape(compute::iota(groups(), device_), kept_).broadcast(whole_);
}

Array Grouping::position_of_each() const {
  Shape reduced = padded({}, whole_.size());
  for (const Int dim : dims_) reduced[dim] = whole_[dim];
  if (is_sparse()) return ravel(coordinates(pattern_), reduced);
  return compute::reshape(compute::iota(length(), device_), reduced).broadcast(whole_);
}

Tensor Grouping::shaped(const Array& results, const Array& mask) const {
  const Shape shape = result_pattern_.is_sparse() ? result_pattern_.values_shape() : result_shape_;
  return wrap(prim::reshape(results, shape), result_pattern_,
              mask.defined() ? compute::reshape(mask, shape) : mask);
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
  const Grouping grouping(x, dims, shape);
  if (op == ReduceOp::Sum)
    return grouping.shaped(prim::segment_sum(flat_values(x), grouping.map()));
  if (op == ReduceOp::Prod) return grouping.shaped(full_products(grouping, flat_values(x)));
  const Array best =
      prim::segment_extreme(op, grouping.terms_of(x), grouping.map(), grouping.length());
  return grouping.shaped(prim::cast(best, x.dtype()));
}

Tensor sparse_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  const NoGradGuard no_grad;
  const Grouping grouping(x, dims, shape);
  const IndexMap& map = grouping.map();
  const Int length = grouping.length();
  const Array terms = grouping.terms_of(x);
  const Array positions = grouping.position_of_each();
  const Array best = prim::segment_extreme(op, terms, map, length);
  const Array wins = prim::attains(terms, grouping.spread(best));
  const Array stored = compute::segment_reduce(ReduceOp::Min, prim::where(wins, positions, length),
                                               segments(map).offsets, segments(map).order);
  const Array unstored = prim::where(compute::compare(CompareOp::Equal, best, 0),
                                     first_gaps(map, positions, length), length);
  return grouping.shaped(compute::binary(BinaryOp::Minimum, stored, unstored));
}

Tensor sparse_pick(const Tensor& x, const Dims& dims, const Tensor& positions) {
  const Grouping grouping(x, dims, positions.shape());
  const Array is_chosen = compute::compare(CompareOp::Equal, grouping.position_of_each(),
                                           grouping.spread(flat_values(positions)));
  const Array chosen = prim::where(is_chosen, grouping.terms_of(x), 0);
  return grouping.shaped(prim::cast(prim::segment_sum(chosen, grouping.map()), x.dtype()));
}

Tensor sparse_spread(const Tensor& x, const Dims& dims, const Shape& shape) {
  const Grouping grouping(x, dims, shape);
  const IndexMap& map = grouping.map();
  const Array terms = flat_values(x);
  const Array mean = prim::segment_sum(terms, map) / std::max<Int>(grouping.length(), 1);
  const Array distance = terms - grouping.spread(mean);
  const Array zeros = compute::cast(missing(map, grouping.length(), mean), mean.dtype());
  return grouping.shaped(prim::segment_sum(distance * distance, map) + zeros * mean * mean);
}

Tensor stored_softmax(bool log, const Tensor& x, Int dim) {
  const auto [rows, order] = lines_along(pattern_of(x), dim);
  const Array lined_up = prim::gather(flat_values(x), order);
  return placed(prim::softmax(log, lined_up, {}, rows), {pattern_of(x), order});
}

}  // namespace sievegrad::detail
