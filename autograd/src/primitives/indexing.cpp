#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/segments.h>

namespace sievegrad::detail::prim {
namespace {

/// Whether a map reads so little that nothing should be done, or kept, for each of its sources.
bool reads_few(const IndexMap& map) {
  constexpr Int sources_per_read = 4;
  return map.sources().size(0) < map.source_count() / sources_per_read;
}

/// Whether to do without the list of a map's used sources, whose length the host would wait for.
bool avoids_counting(const IndexMap& map) {
  return !map.is_distinct() && compute::properties(map.sources().device()).is_asynchronous;
}

/// Reads its input, of shape `from`, as the shape `seen`.
struct Gather {
  IndexMap map;
  Int dim;
  Shape from;
  Shape seen;

  static std::string_view name() { return "gather"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    if (!x.is_contiguous() && reads_few(map)) return read_part(x, {from, seen, map.sources(), dim});
    return compute::gather(from == seen ? x : compute::reshape(x, seen), map.sources(), dim);
  }
  Gradient vjp(const Array& dy) const {
    if (!reads_few(map) || avoids_counting(map)) return reshape(segment_sum(dy, map, dim), from);
    if (map.is_distinct() || map.sources().size(0) < 2) {
      return {dy, Part(from, seen, map.sources(), dim)};
    }
    const UsedSources& used = used_sources(map);
    return {segment_sum(dy, used.map, dim), Part(from, seen, used.sources, dim)};
  }
  Reads reads() const { return {{{0, {route::Reshape{seen}, route::Gather{map, dim}}}}, true}; }
};

struct SegmentSum {
  IndexMap map;
  Int dim;

  static std::string_view name() { return "segment_sum"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    if (map.is_distinct()) return compute::scatter(x, map.sources(), map.source_count(), dim);
    // Beside slices of several elements, an offset for every source costs little.
    constexpr Int wide_slice = 8;
    if (reads_few(map) && avoids_counting(map) && x.numel() < wide_slice * x.size(dim)) {
      const auto& [runs, sources] = padded_segments(map);
      return compute::scatter(
          compute::segment_reduce(ReduceOp::Sum, x, runs.offsets, runs.order, dim), sources,
          map.source_count(), dim);
    }
    if (reads_few(map) && !avoids_counting(map)) {
      const UsedSources& used = used_sources(map);
      return compute::scatter(SegmentSum{used.map, dim}.run(x), used.sources, map.source_count(),
                              dim);
    }
    const Segments& plan = segments(map);
    return compute::segment_reduce(ReduceOp::Sum, x, plan.offsets, plan.order, dim);
  }
  Array vjp(const Array& dy) const { return gather(dy, map, dim); }
  Reads reads() const { return {{{0, {route::SegmentSum{map, dim}}}}, true}; }
};

struct LookUp {
  Array rows;
  Shape table_shape;

  static std::string_view name() { return "embedding"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& table) const {
    return read_part(table, {table_shape, table_shape, rows, 0});
  }
  Gradient vjp(const Array& dy) const {
    const auto [touched, map] =
        place_cells(rows, {sparse_coo, table_shape, table_shape.size() - 1});
    return {segment_sum(dy, map), touched};
  }
  Reads reads() const {
    return {{{0, {route::Gather{{rows, table_shape[0], IndexMap::Sources::MayRepeat}}}}}, true};
  }
};

}  // namespace

Array look_up(const Array& table, const Array& rows) {
  return apply(LookUp{rows, table.shape()}, table);
}

Array gather(const Array& x, const IndexMap& map, Int dim) {
  return map.defined() ? apply(Gather{map, dim, x.shape(), x.shape()}, x) : x;
}

Array gather_reshaped(const Array& x, const Shape& shape, const IndexMap& map) {
  return apply(Gather{map, 0, x.shape(), shape}, x);
}

Array segment_sum(const Array& x, const IndexMap& map, Int dim) {
  return map.defined() ? apply(SegmentSum{map, dim}, x) : x;
}

}  // namespace sievegrad::detail::prim
