#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad::detail {
namespace {

using enum CompareOp;

/// A tensor's stored entries as one vector, line after line along a dimension.
class Lines {
 public:
  Lines(const Tensor& x, Int dim) : pattern_(pattern_of(x)), dim_(dim), swapped_(x.shape()) {
    std::swap(swapped_[dim], swapped_[x.dim() - 1]);
    if (x.is_sparse()) {
      const MatrixPlan plan = lines_along(pattern_, dim);
      offsets_ = compute::cast(plan.matrix.structure().offsets, int64);
      order_ = plan.order;
    } else {
      const Int length = x.size(dim);
      offsets_ = compute::iota((length == 0 ? 0 : x.numel() / length) + 1, x.device()) * length;
    }
  }

  const Array& offsets() const { return offsets_; }

  /// True for each entry but the first of its line.
  Array continues(Int count) const {
    const Array places = compute::iota(count, offsets_.device());
    return compute::compare(Less, places,
                            compute::gather(offsets_, compute::lower_bound(offsets_, places)));
  }

  Array lined_up(const Array& values) const {
    if (!pattern_.is_sparse()) {
      return prim::reshape(prim::swap_dims(values, dim_, values.rank() - 1), values.numel());
    }
    return prim::gather(prim::reshape(values, values.numel()), order_);
  }

  Array put_back(const Array& vector) const {
    if (pattern_.is_sparse()) return values_of(placed(vector, {pattern_, order_}));
    return prim::swap_dims(prim::reshape(vector, swapped_), dim_, swapped_.size() - 1);
  }

 private:
  Pattern pattern_;
  Int dim_;
  Shape swapped_;
  Array offsets_;
  IndexMap order_;
};

struct RunningSum {
  Array offsets;
  bool backwards;

  static std::string_view name() { return "cumsum"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const { return compute::running_sums(x, offsets, backwards); }
  Array vjp(const Array& dy) const { return apply(RunningSum{offsets, !backwards}, dy); }
  Reads reads() const { return {{{0, {route::RunningSum{offsets, backwards}}}}}; }
};

/// Folds each term with all before it, back to one that `continues` nothing. It folds pairs, scans
/// those, and fills in the rest, so the work is linear, and the rounds are logarithmic.
Array scanned(const Array& terms, const Array& continues, Scalar neutral, const Fold& fold) {
  const Int count = terms.size(0);
  if (count < 2 || terms.device().is_meta()) return prim::clone(terms);
  const Int pairs = count / 2;
  const Window firsts{0, count, 0, pairs, 2};
  const Window seconds{0, count, 1, pairs, 2};
  const Window later_firsts{0, count, 2, (count - 1) / 2, 2};
  const auto extend = [&](const Array& earlier, const Window& later) {
    return fold(selected(later.of(continues), earlier, neutral), prim::slice(terms, later));
  };
  const Array odd = scanned(extend(prim::slice(terms, firsts), seconds),
                            both(firsts.of(continues), seconds.of(continues)), neutral, fold);
  const Array even = extend(prim::narrow(odd, 0, 0, later_firsts.length), later_firsts);
  const Part all(count);
  Array out = prim::clone(terms);
  prim::assign(out, all.sliced(seconds), odd);
  prim::assign(out, all.sliced(later_firsts), even);
  return out;
}

/// With every position of each line, from the first that is stored.
Pattern extended(const Tensor& x, Int dim) {
  return pattern_on(x.device(), pattern_of(x).form().without_groups(), {}, [&] {
    const Lines lines(x, dim);
    const Array order = lines.lined_up(compute::iota(value_count(x), x.device()));
    const Array bounds = distinct(lines.offsets());  // Without the lines that store nothing.
    const Array firsts = compute::gather(order, bounds.sliced(0, 0, bounds.size(0) - 1));
    const Coordinates heads = coordinates(pattern_of(x)).picked(firsts);
    const Ranges rest = ranges(heads.along[dim], compute::constant_like(firsts, x.size(dim)));
    Coordinates at = heads.picked(rest.owners);
    at.along[dim] = rest.members;
    return place(at, pattern_of(x).form(), IndexMap::Sources::Distinct).pattern;
  });
}

Tensor filled_within_pattern(const Tensor& x, Int dim) {
  const Lines lines(x, dim);
  const Array present = lines.lined_up(mask_of(x));
  const Array seen = compute::cumsum(present);
  const Array latest = compute::gather(compute::nonzero(present), seen - 1);
  const Array start =
      compute::gather(lines.offsets(), segment_of_each(lines.offsets(), value_count(x)));
  const Array has_source =
      both(compute::compare(Less, 0, seen), compute::compare(LessEqual, start, latest));
  const IndexMap map(selected(has_source, latest, -1), value_count(x),
                     IndexMap::Sources::MayRepeat);
  return wrap(lines.put_back(prim::gather(lines.lined_up(raw_values(x)), map)), pattern_of(x),
              lines.put_back(has_source));
}

}  // namespace

Tensor running_sums(const Tensor& x, Int dim) {
  const Lines lines(x, dim);
  const Array sums = apply(RunningSum{lines.offsets(), false}, lines.lined_up(filled(x)));
  return wrap_like(lines.put_back(sums), x);
}

Tensor running_fold(const Tensor& x, Int dim, Scalar neutral, const Fold& fold) {
  const Lines lines(x, dim);
  const Array terms = lines.lined_up(filled(x, neutral));
  return wrap_like(lines.put_back(scanned(terms, lines.continues(terms.size(0)), neutral, fold)),
                   x);
}

std::pair<Tensor, Tensor> running_extremes(ReduceOp op, const Tensor& x, Int dim) {
  const Lines lines(x, dim);
  const Int count = value_count(x);
  const Array terms = lines.lined_up(raw_values(x));
  const Array present = x.is_masked() ? lines.lined_up(mask_of(x)) : Array();
  const Array own = op == ReduceOp::Max ? order_keys(terms) : -1 - order_keys(terms, INT64_MIN);
  const Array keys = selected(present, own, INT64_MIN);
  const Array continues = lines.continues(count);
  const Fold larger = [](const Array& a, const Array& b) {
    return prim::binary(BinaryOp::Maximum, a, b);
  };
  const Array is_record =
      both(present, compute::compare(Equal, keys, scanned(keys, continues, INT64_MIN, larger)));
  // The first present entry of a line is a record, so the latest one lies in the same line.
  const Array latest = compute::gather(compute::nonzero(is_record), compute::cumsum(is_record) - 1);
  const IndexMap winners(selected(present, latest, -1), count, IndexMap::Sources::MayRepeat);
  const Array positions =
      x.is_sparse()
          ? compute::gather(lines.lined_up(coordinates(pattern_of(x)).along[dim]),
                            winners.sources())
          : compute::binary(BinaryOp::Remainder, winners.sources(), std::max<Int>(x.size(dim), 1));
  return {wrap_like(lines.put_back(prim::gather(terms, winners)), x),
          wrap_like(lines.put_back(positions), x)};
}

Tensor filled_forward(const Tensor& x, Int dim) {
  if (!x.is_sparse()) return filled_within_pattern(x, dim);
  const Pattern pattern = extended(x, dim);
  return filled_within_pattern(wrap(values_on(pattern, unmasked(x)), pattern, mask_on(pattern, x)),
                               dim);
}

}  // namespace sievegrad::detail
