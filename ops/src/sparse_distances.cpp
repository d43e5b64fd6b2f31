// Two sparse points differ only at the features that one of them stores. So the distances between n
// and m points take m nnz(a) + n nnz(b) differences, which are listed for a few points at a time.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/reductions.h>

#include "point_distances.h"

namespace sievegrad::detail {
namespace {

/// Where a list of entries lies in a batch of points. The points of all items are numbered in a
/// row, and the entries ascend by point and then by feature.
struct PointFeatures {
  Array points;
  Array features;
  Array keys;  ///< point x width + feature.
  Int points_per_item;
  bool is_masked;
};

/// The stored, present entries of `x`, for each item of `batch`.
std::pair<PointFeatures, Array> listed_points(const Tensor& x, const Shape& batch) {
  const Tensor whole = expand(x, joined(batch, {x.size(-2), x.size(-1)}));
  Entries entries = entries_of(unmasked(whole));
  if (x.is_masked()) entries = entries.where(flat_values(flags_of(whole)));
  const compute::Sorted sorted = compute::sort(ravel(entries.at, whole.shape()));
  const Int width = std::max<Int>(x.size(-1), 1);
  const IndexMap order(sorted.order, sorted.order.size(0), IndexMap::Sources::Distinct);
  return {{compute::binary(BinaryOp::FloorDivide, sorted.keys, width),
           compute::binary(BinaryOp::Remainder, sorted.keys, width), sorted.keys, x.size(-2),
           x.is_masked()},
          prim::gather(entries.values, order)};
}

/// The differences that some points of the left side have from the right side's.
struct GapList {
  Int first_pair;
  IndexMap pairs;        ///< Counted from `first_pair`.
  IndexMap left, right;  ///< The entries that are subtracted, or -1 for an unstored zero.

  Array gaps(const Array& a, const Array& b) const {
    return prim::gather(a, left) - prim::gather(b, right);
  }
  /// Each gap's element of a vector with one for every pair.
  Array spread(const Array& of_pairs) const {
    return prim::gather(prim::narrow(of_pairs, 0, first_pair, pairs.source_count()), pairs);
  }
};

/// The distances of all pairs, as one vector. If either side is masked, the left one is.
struct SparseDistances {
  double p;
  PointFeatures left, right;
  Int items;
  Int width;

  static std::string_view name() { return "cdist"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }

  Array run(const Array& a, const Array& b) const {
    return for_each_pair(a.dtype(), [&](const GapList& list) {
      return gap_norms(list.gaps(a.alias(), b.alias()), p, [&](ReduceOp op, const Array& x) {
        return op == ReduceOp::Sum ? prim::segment_sum(x, list.pairs)
                                   : prim::segment_extreme(op, x, list.pairs);
      });
    });
  }

  static Saved<3> save(const Array& a, const Array& b, const Array& y) { return {a, b, y}; }

  Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b,
            const Array& y) const {
    Array da = compute::zeros(a.shape(), a.dtype(), a.device());
    Array db = compute::zeros(b.shape(), b.dtype(), b.device());
    for_each_panel([&](const GapList& list) {
      const Array terms = gap_slopes(list.gaps(a, b), list.spread(y), p) * list.spread(dy);
      if (needs[0]) da = da + prim::segment_sum(terms, list.left);
      if (needs[1]) db = db - prim::segment_sum(terms, list.right);
    });
    return {needs[0] ? da : Array(), needs[1] ? db : Array()};
  }

  /// Whether the points of each pair have a feature in common.
  Array share_features() const {
    return for_each_pair(boolean, [](const GapList& list) {
      return compute::compare(CompareOp::Less, 0, group_sizes(list.pairs));
    });
  }

 private:
  Device device() const { return left.keys.device(); }

  template <class Compute>
  Array for_each_pair(DType dtype, const Compute& of_panel) const {
    Array out = compute::zeros(checked_numel({items, left.points_per_item, right.points_per_item}),
                               dtype, device());
    for_each_panel([&](const GapList& list) {
      compute::copy_into(of_panel(list), out.sliced(0, list.first_pair, list.pairs.source_count()));
    });
    return out;
  }

  template <class Visit>
  void for_each_panel(const Visit& visit) const {
    const Int points = items * left.points_per_item;
    if (device().is_meta() || points == 0 || right.points_per_item == 0) return;
    const Int gaps_per_point = (left.keys.size(0) / points + 1) * right.points_per_item +
                               (left.is_masked ? 0 : right.keys.size(0) / items);
    const Int height =
        std::max<Int>(compute::properties(device()).panel_elements / gaps_per_point, 1);
    for (Int first = 0; first < points; first += height) {
      check_interrupt();
      visit(gaps_of_points(first, std::min(height, points - first)));
    }
  }

  /// The right side's first point in the item of each of the left side's `points`.
  Array first_partners(const Array& points) const {
    return compute::binary(BinaryOp::FloorDivide, points, left.points_per_item) *
           right.points_per_item;
  }

  GapList gaps_of_points(Int first, Int count) const {
    const Int partners = right.points_per_item;
    std::array<std::vector<Array>, 3> columns;
    const auto add = [&](const Array& keep, const Array& points, const Array& others,
                         const Array& own_entries, const Array& other_entries) {
      const Array pairs =
          (points - first) * partners + compute::binary(BinaryOp::Remainder, others, partners);
      const Array kept = keep.defined() ? compute::nonzero(keep) : Array();
      for (std::size_t i = 0; const Array& column : {pairs, own_entries, other_entries})
        columns[i++].push_back(kept.defined() ? compute::gather(column, kept) : column);
    };
    const Array points = compute::iota(count, device()) + first;

    // Each entry of a left point meets every right point of its item.
    const Array own = ranges(compute::lower_bound(left.points, points),
                             compute::lower_bound(left.points, points + 1))
                          .members;
    const Array starts = first_partners(compute::gather(left.points, own));
    const Ranges met = ranges(starts, starts + partners);
    const Array entries = compute::gather(own, met.owners);
    const Array matches =
        find_keys(right.keys, met.members * width + compute::gather(left.features, entries));
    add(right.is_masked ? compute::compare(CompareOp::LessEqual, 0, matches) : Array(),
        compute::gather(left.points, entries), met.members, entries, matches);

    // Each left point meets the right entries of its item, at the features where it stores nothing.
    if (!left.is_masked) {
      const Array from = first_partners(points);
      const Ranges seen = ranges(compute::lower_bound(right.points, from),
                                 compute::lower_bound(right.points, from + partners));
      const Array owners = seen.owners + first;
      const Array found =
          find_keys(left.keys, owners * width + compute::gather(right.features, seen.members));
      add(compute::compare(CompareOp::Less, found, 0), owners,
          compute::gather(right.points, seen.members), found, seen.members);
    }
    const auto map = [&](std::size_t i, Int sources) {
      return IndexMap(compute::concat(columns[i], 0), sources, IndexMap::Sources::MayRepeat);
    };
    return {first * partners, map(0, count * partners), map(1, left.keys.size(0)),
            map(2, right.keys.size(0))};
  }
};

bool is_sparse_and_masked(const Tensor& x) { return x.is_sparse() && x.is_masked(); }

}  // namespace

Tensor sparse_distances(const Tensor& a, const Tensor& b, double p) {
  if (!is_sparse_and_masked(a)) {
    if (is_sparse_and_masked(b)) return transpose(sparse_distances(b, a, p), -1, -2);
    if (!a.is_sparse() || !b.is_sparse()) {
      fail<LayoutError>(
          "the difference of a {} point and a {} one would fill every feature. Call to_dense() "
          "first, or to_sparse() on the strided points. With p = 2, a product takes them as they "
          "are.",
          a.layout(), b.layout());
    }
  }
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  const auto [left, left_values] = listed_points(a, batch);
  const auto [right, right_values] = listed_points(b, batch);
  const SparseDistances primitive{p, left, right, checked_numel(batch), a.size(-1)};
  const Shape shape = joined(batch, {a.size(-2), b.size(-2)});
  return wrap(prim::reshape(apply(primitive, left_values, right_values), shape), {},
              a.is_masked() ? compute::reshape(primitive.share_features(), shape) : Array());
}

}  // namespace sievegrad::detail
