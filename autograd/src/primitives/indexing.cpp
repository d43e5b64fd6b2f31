#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/segments.h>

namespace sievegrad::detail::prim {
namespace {

struct Gather {
  IndexMap map;
  Int dim;

  static std::string_view name() { return "gather"; }
  Array run(const Array& x) const { return compute::gather(x, map.sources(), dim); }
  Grads vjp(const Array& dy, const Saved&, const Needs&) const {
    return {segment_sum(dy, map, dim)};
  }
};

struct SegmentSum {
  IndexMap map;
  Int dim;

  static std::string_view name() { return "segment_sum"; }
  Array run(const Array& x) const {
    if (map.is_distinct()) return compute::scatter(x, map.sources(), map.source_count(), dim);
    const Segments& plan = segments(map);
    return compute::segment_reduce(ReduceOp::Sum, x, plan.offsets, plan.order, dim);
  }
  Grads vjp(const Array& dy, const Saved&, const Needs&) const { return {gather(dy, map, dim)}; }
};

struct LookUp {
  Array rows;
  Shape table_shape;

  static std::string_view name() { return "embedding"; }
  Array run(const Array& table) const { return compute::gather(table, rows); }
  Grads vjp(const Array& dy, const Saved&, const Needs&) const {
    const auto [touched, map] =
        place_cells(rows, {sparse_coo, table_shape, table_shape.size() - 1});
    return {Gradient(map.defined() ? segment_sum(dy, map) : dy, touched)};
  }
};

}  // namespace

Array look_up(const Array& table, const Array& rows) {
  return apply(LookUp{rows, table.shape()}, table);
}

Array gather(const Array& x, const IndexMap& map, Int dim) { return apply(Gather{map, dim}, x); }

Array segment_sum(const Array& x, const IndexMap& map, Int dim) {
  return apply(SegmentSum{map, dim}, x);
}

}  // namespace sievegrad::detail::prim
