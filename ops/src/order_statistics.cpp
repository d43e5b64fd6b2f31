#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/statistics.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad {

using namespace detail;

namespace {

/// The stored, present terms of a reduction, sorted by group, then by value, then by position. A
/// *place* is a position in that list, or -1 for an unstored zero and for nothing.
class SortedTerms {
 public:
  SortedTerms(const Tensor& x, std::optional<Int> dim, bool keepdim)
      : x_(x),
        dims_(dim && wrap_dim(*dim, std::max<Int>(x.dim(), 1)) < x.dim()
                  ? Dims(wrap_dim(*dim, x.dim()))
                  : dims_below(x.dim())),
        keepdim_(keepdim),
        grouping_(x, dims_, result_shape()) {
    if (length() == 0 && !x.is_masked() && !uses_placeholders())
      fail<ShapeError>("dimensions {} hold no element to choose.", dims_);
    const Int groups = grouping_.groups();
    const Array present = x.is_masked() ? grouping_.terms(mask_of(x)) : Array();
    const Array owners =
        compute::cast(flat(selected(present, grouping_.group_of_each(), groups)), int64);
    const Array keys = order_keys(raw_values(x));
    if (x.is_sparse()) {
      order_ = order_by(keys, grouping_.position_of_each());
      order_ = compute::gather(order_, compute::sort(compute::gather(owners, order_)).order);
    } else if (groups == 1 && !x.is_masked()) {
      order_ = compute::sort(keys).order;
    } else if (element_size(x.dtype()) <= 4 && groups < (Int{1} << 30)) {
      order_ = compute::sort(owners * (Int{1} << 32) + keys).order;
    } else {
      order_ = order_by(owners, keys);
    }
    keys_ = compute::gather(keys, order_);
    owners_ = compute::gather(owners, order_);
    offsets_ = compute::lower_bound(owners_, compute::iota(groups + 1, x.device()));
    starts_ = offsets_.sliced(0, 0, groups);
    counts_ = offsets_.sliced(0, 1, groups) - starts_;
  }

  Int length() const { return grouping_.length(); }
  /// How many terms each group has, with its unstored zeros.
  Array sizes() const { return has_zeros() ? compute::constant_like(counts_, length()) : counts_; }

  /// The places of the terms that have so many smaller ones before them in their groups.
  Array places_of(const Array& ranks) const {
    const auto from = [&](ArrayOrNumber lowest, const Array& stored) {
      const Array exists = both(prim::compare(CompareOp::LessEqual, lowest, stored),
                                prim::compare(CompareOp::Less, stored, counts_));
      return selected(exists, starts_ + stored, -1);
    };
    if (!has_zeros()) return from(0, ranks);
    const Array negatives = count_keys(CompareOp::Less);
    return prim::where(prim::compare(CompareOp::Less, ranks, negatives), starts_ + ranks,
                       from(negatives, ranks - (length() - counts_)));
  }

  /// The first place in the same group that holds the same value.
  Array first_of_ties(const Array& places) const {
    const Array runs = run_of_each();
    return selected(is_stored(places), compute::lower_bound(runs, compute::gather(runs, places)),
                    -1);
  }

  /// The last place of each group's commonest value, the smallest of several.
  Array commonest() const {
    const Int total = order_.size(0);
    const Array runs = run_of_each();
    const Array places = compute::iota(total, x_.device());
    Array repeats = places - compute::lower_bound(runs, runs) + 1;
    if (has_zeros()) repeats = selected(compute::compare(CompareOp::NotEqual, keys_, 0), repeats);
    // The count decides, and then the earlier place.
    const Array scores = repeats * (total + 1) + (total - 1 - places);
    const Array best =
        selected(compute::compare(CompareOp::Less, 0, counts_),
                 compute::segment_reduce(ReduceOp::Max, scores, offsets_, places), total);
    Array found = total - 1 - compute::binary(BinaryOp::Remainder, best, total + 1);
    if (!has_zeros()) return found;
    const Array is_negative = compute::compare(CompareOp::Less, compute::gather(keys_, found), 0);
    const Array votes =
        compute::binary(BinaryOp::FloorDivide, best, total + 1) + compute::cast(is_negative, int64);
    const Array zeros = length() - count_keys(CompareOp::NotEqual);
    return selected(compute::compare(CompareOp::Less, zeros, votes), found, -1);
  }

  Array values_at(const Array& places) const {
    const IndexMap map(slots_at(flat(places)), value_count(x_), IndexMap::Sources::MayRepeat);
    return prim::reshape(prim::gather(flat(raw_values(x_)), map), places.shape());
  }

  /// One term of each group, and its position. In a plain sparse tensor a zero stands for its
  /// group's first zero, stored or not, or with `is_last` for its last.
  SortResult chosen(const Array& places, bool is_last) const {
    const Array positions = compute::gather(flat(grouping_.position_of_each()), slots_at(places));
    if (!has_zeros()) {
      const Array present = x_.is_masked() ? is_stored(places) : Array();
      return {grouping_.shaped(values_at(places), present), grouping_.shaped(positions, present)};
    }
    const Tensor first = argmin(is_last ? flip(x_ != 0, dims_) : x_ != 0, dims_[0], keepdim_);
    const auto from_start = [&](const Array& at) { return is_last ? length() - 1 - at : at; };
    const Array is_zero = compute::compare(CompareOp::Equal, compute::gather(keys_, places), 0);
    const Array found = prim::where(is_zero, from_start(flat(values_of(first))), positions);
    const Tensor indices = grouping_.shaped(found);
    const Tensor values = sparse_pick(x_, dims_, indices);
    if (!is_last || !indices.is_sparse()) return {values, indices};
    // The index of a line that stores nothing is not 0, so these indices are strided.
    return {values, length() - 1 - grouping_.shaped(from_start(found)).to_dense()};
  }

  /// The tensor of one result for each group.
  Tensor shaped(const Array& results) const {
    return grouping_.shaped(
        results, x_.is_masked() ? compute::compare(CompareOp::Less, 0, counts_) : Array());
  }

  /// The same for [count, groups], with a new first dimension.
  Tensor stacked(const Array& results) const {
    if (!x_.is_masked() && !x_.is_sparse())
      return wrap(prim::reshape(results, joined(results.size(0), result_shape())));
    std::vector<Tensor> layers(results.size(0));
    for (Int i = 0; i < results.size(0); ++i) layers[i] = shaped(prim::narrow(results, 0, i, 1));
    return stack(layers);
  }

 private:
  static Array flat(const Array& x) { return prim::reshape(x, x.numel()); }
  static Array is_stored(const Array& places) {
    return compute::compare(CompareOp::LessEqual, 0, places);
  }
  bool has_zeros() const { return x_.is_sparse() && !x_.is_masked(); }

  Shape result_shape() const {
    Shape shape = x_.shape();
    for (Int k = dims_.size() - 1; k >= 0; --k) {
      shape[dims_[k]] = 1;
      if (!keepdim_) shape.erase(dims_[k]);
    }
    return shape;
  }

  Array slots_at(const Array& places) const {
    return selected(is_stored(places), compute::gather(order_, places), -1);
  }

  /// How many of each group's stored terms compare so with zero.
  Array count_keys(CompareOp op) const {
    return compute::segment_reduce(ReduceOp::Sum,
                                   compute::cast(compute::compare(op, keys_, 0), int64), offsets_,
                                   compute::iota(keys_.size(0), keys_.device()));
  }

  /// Ascending numbers, which are equal for the equal terms of a group.
  Array run_of_each() const { return compute::cumsum(run_starts(keys_)) + owners_; }

  Tensor x_;
  Dims dims_;
  bool keepdim_;
  Grouping grouping_;
  Array order_, keys_, owners_;      ///< For each place.
  Array offsets_, starts_, counts_;  ///< Of the groups.
};

/// `q` as a checked column of fractions.
Array quantile_fractions(const Operand& q, DType dtype, Device device) {
  if (q.is_number()) {
    check_setting("q", q.number().to_double(), 0, 1);
    return compute::full({1, 1}, q.number(), dtype, device);
  }
  const Array& given = floating_values(q.tensor());
  if (given.rank() > 1) fail<ShapeError>("q has shape {}, but must be a vector.", given.shape());
  const Array is_inside = both(compute::compare(CompareOp::LessEqual, 0, given),
                               compute::compare(CompareOp::LessEqual, given, 1));
  if (const Int bad = first_true(compute::compare(CompareOp::Equal, is_inside, false)); bad >= 0)
    check_setting("q", element_at(given, bad).to_double(), 0, 1);
  return prim::reshape(prim::cast(given, dtype), {given.numel(), 1});
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<Interpolation>() {
  return {"linear", "lower", "higher", "midpoint", "nearest"};
}

const Operation quantile_op(
    quantile, "quantile(input, q, dim=None, keepdim=False, *, interpolation='linear')",
    "The element at the fraction q of the ascending order. A vector q adds a first dimension.",
    [](ShapeQuery& query) {
      return known(query.operands.size() > 1 ? query.shape(1) : Sizes()) + shapes::reduced(query);
    },
    Precision::Widened);
Tensor quantile(const Tensor& x, const Operand& q, const QuantileOptions& options) {
  return quantile_op.call(x, q, options, [&] {
    using enum Interpolation;
    check_floating(x);
    const SortedTerms terms(x, options.dim, options.keepdim);
    const Array last = compute::binary(BinaryOp::Maximum, terms.sizes() - 1, 0);
    const Array largest = terms.values_at(terms.places_of(last));
    const Array highest = compute::cast(last, float64);
    // As in PyTorch, q is rounded to the input's dtype, and the rank is not.
    const Array fractions = prim::cast(quantile_fractions(q, x.dtype(), x.device()), float64);
    // NaN is the largest term, and every quantile of a group that holds one.
    const Array ranks = prim::where(compute::compare(CompareOp::Equal, largest, largest),
                                    fractions * highest, highest);
    const auto rounded = [&](UnaryOp how) {
      return terms.values_at(terms.places_of(compute::cast(compute::unary(how, ranks), int64)));
    };
    const Interpolation how = options.interpolation;
    Array results = rounded(how == Higher    ? UnaryOp::Ceil
                            : how == Nearest ? UnaryOp::Round
                                             : UnaryOp::Floor);
    if (how == Linear || how == Midpoint) {
      const Array above = rounded(UnaryOp::Ceil);
      const Array share = how == Linear
                              ? prim::cast(ranks - compute::unary(UnaryOp::Floor, ranks), x.dtype())
                              : compute::constant_like(results, 0.5);
      // Starting from the nearer end makes both ends exact.
      const Array gap = above - results;
      results = prim::where(compute::compare(CompareOp::Less, share, 0.5), results + gap * share,
                            above - gap * (1 - share));
    }
    return !q.is_number() && q.tensor().dim() == 1 ? terms.stacked(results) : terms.shaped(results);
  });
}

const Operation kthvalue_op(kthvalue, "kthvalue(input, k, dim=-1, keepdim=False)",
                            "(values, indices) of the k-th smallest elements along dim.",
                            shapes::reduced, in::Private);
SortResult kthvalue(const Tensor& x, std::int64_t k, std::int64_t dim, bool keepdim) {
  return kthvalue_op.call(x, k, dim, keepdim, [&] {
    const SortedTerms terms(x, dim, keepdim);
    if (k < 1 || (k > terms.length() && !uses_placeholders()))
      fail<ValueError>("k is {}, but must be from 1 to {}.", k, terms.length());
    const Array places = terms.places_of(compute::constant_like(terms.sizes(), k - 1));
    return terms.chosen(terms.first_of_ties(places), false);
  });
}

const Operation mode_op(mode, "mode(input, dim=-1, keepdim=False)",
                        "(values, indices) of the commonest elements along dim.", shapes::reduced,
                        in::Private);
SortResult mode(const Tensor& x, std::int64_t dim, bool keepdim) {
  return mode_op.call(x, dim, keepdim, [&] {
    const SortedTerms terms(x, dim, keepdim);
    return terms.chosen(terms.commonest(), true);
  });
}

}  // namespace sievegrad
