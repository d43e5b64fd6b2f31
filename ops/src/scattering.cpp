#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/reductions.h>

#include "positions.h"
#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

using enum IndexMap::Sources;

/// Whether a write in place is worth confining to what `index` touches.
bool touches_little(const Tensor& x, const Tensor& index, std::optional<Int> dim = {}) {
  constexpr Int elements_per_write = 4;
  return x.dim() > 0 && index.numel() < (dim ? x.size(*dim) : x.numel()) / elements_per_write;
}

/// The source as rows, which `map` sends to the rows of the target.
class Scattering {
 public:
  /// The target is all of `x`, or only the rows that are touched.
  enum class Target : bool { Whole, Touched };

  Scattering(const Tensor& x, Int dim, const Tensor& index, const Operand& given, bool may_widen,
             Target kind = Target::Whole)
      : dim_(wrap_dim(dim, x.dim())), self_(strided_values(x)) {
    Array source = source_within(x, index, given);
    Shape seen = self_.numel();
    if (may_widen && is_one_list(index, x.shape())) {
      Tensor list = transpose(index, 0, dim_);
      while (list.dim() > 1) list = select(list, 1, 0);
      map = {compute::contiguous(checked_positions(list, x.size(dim_))), x.size(dim_), MayRepeat};
      self_ = prim::swap_dims(self_, 0, dim_);
      rows = prim::swap_dims(source, 0, dim_);
      seen = self_.shape();
    } else {
      map = positions_along(x.shape(), dim_, index);
      rows = prim::reshape(source, source.numel());
      dim_ = 0;
    }
    if (kind == Target::Whole) {
      target = prim::reshape(self_, seen);
      return;
    }
    UsedSources used = used_sources(map);
    touched_ = Part(self_.shape(), seen, used.sources, 0);
    target = prim::pick(self_, touched_);
    map = std::move(used.map);
  }

  /// How many rows arrive at each of the target's, in a shape that broadcasts to it.
  Array arrivals() const {
    return compute::reshape(group_sizes(map),
                            joined(target.size(0), padded({}, target.rank() - 1)));
  }

  Tensor shaped(const Array& result) const {
    return wrap(
        prim::swap_dims(prim::reshape(prim::cast(result, target.dtype()), self_.shape()), 0, dim_));
  }

  /// Writes new values for the touched rows to `x`.
  void store(const Array& result) const {
    prim::assign(self_, touched_, prim::cast(result, target.dtype()));
  }

  IndexMap map;
  Array target, rows;

 private:
  static Array source_within(const Tensor& x, const Tensor& index, const Operand& given) {
    if (given.is_number()) {
      check_fits(given.number(), x.dtype());
      return compute::full({}, given.number(), x.dtype(), x.device()).broadcast(index.shape());
    }
    check_same_dtype(x, given.tensor());
    Array source = strided_values(given.tensor());
    for (Int d = 0; d < index.dim(); ++d) {
      if (source.rank() != index.dim() || source.size(d) < index.size(d)) {
        fail<ShapeError>("an index of shape {} must fit within the source's shape, {}.",
                         index.shape(), given.tensor().shape());
      }
      if (source.size(d) > index.size(d)) source = prim::narrow(source, d, 0, index.size(d));
    }
    return source;
  }

  /// Graph code expands one list of nodes over the features. Whole rows then move together.
  bool is_one_list(const Tensor& index, const Shape& shape) const {
    bool repeats = index.dim() == shape.size() && index.numel() > 0;
    for (Int d = 0; repeats && d < shape.size(); ++d) {
      repeats = d == dim_ || (index.size(d) == shape[d] &&
                              (shape[d] == 1 || strided_values(index).strides()[d] == 0));
    }
    return repeats;
  }

  Int dim_;
  Array self_;
  Part touched_{Shape()};
};

/// Each row of the target, where `include_self` makes it the first term of its own group.
Array reduced(const Scattering& job, ScatterReduce reduce, bool include_self) {
  const Array target = prim::summable(job.target);
  Array terms = prim::summable(job.rows);
  IndexMap map = job.map;
  if (reduce == ScatterReduce::Sum || reduce == ScatterReduce::Mean) {
    const Array sums = prim::segment_sum(terms, map);
    Array totals = include_self ? target + sums : sums;
    if (reduce == ScatterReduce::Sum) return totals;
    const Array counts = compute::binary(BinaryOp::Maximum, job.arrivals() + Int{include_self}, 1);
    return prim::binary(is_floating_point(totals.dtype()) ? BinaryOp::Div : BinaryOp::FloorDivide,
                        totals, compute::cast(counts, totals.dtype()));
  }
  if (include_self) {
    terms = prim::concat({target, terms}, 0);
    map = {compute::concat({compute::iota(target.size(0), target.device()), map.sources()}, 0),
           target.size(0), MayRepeat};
  }
  if (reduce == ScatterReduce::Prod) return segment_products(terms, map);
  return prim::segment_extreme(reduce == ScatterReduce::Amax ? ReduceOp::Max : ReduceOp::Min, terms,
                               map);
}

/// The same, where rows at which nothing arrives stay as they are.
Array reduced_or_kept(const Scattering& job, ScatterReduce reduce, bool include_self) {
  const Array results = reduced(job, reduce, include_self);
  return include_self ? results
                      : prim::where(compute::compare(CompareOp::Less, 0, job.arrivals()), results,
                                    prim::summable(job.target));
}

/// The checked positions of `index_add`, along the dimension `along`.
IndexMap positions_to_add(const Tensor& x, Int along, const Tensor& index, const Tensor& source,
                          Scalar alpha) {
  check_same_dtype(x, source);
  Shape expected = strided_values(x).shape();
  expected[along] = index.numel();
  if (index.dim() > 1 || source.shape() != expected) {
    fail<ShapeError>("takes a vector of positions and a source of shape {}, not {} and {}.",
                     expected, index.shape(), source.shape());
  }
  if (!can_cast(alpha.dtype(), x.dtype()) && alpha.to_double() != 1) {
    fail<DTypeError>("alpha is {}, which a {} tensor cannot take.", alpha.to_double(), x.dtype());
  }
  if (!is_floating_point(x.dtype())) check_fits(alpha, x.dtype());
  return {checked_positions(reshape(index, -1), x.size(along)), x.size(along), MayRepeat};
}

Array with_sums(const Array& x, Int along, const IndexMap& map, const Tensor& source,
                Scalar alpha) {
  const Array sums = prim::segment_sum(prim::summable(strided_values(source)), map, along);
  return prim::cast(prim::summable(x) + (alpha.to_double() == 1 ? sums : sums * alpha), x.dtype());
}

/// One more than the largest of some numbers that must not be negative.
Int class_count(const Tensor& classes) {
  checked_positions(classes, INT64_MAX, "input");
  return has_values(raw_values(classes)) ? amax(classes).item<Int>() + 1 : 0;
}

/// `bincount` where either vector is sparse or masked. A term counts where both are present.
Tensor bincount_of_entries(const Tensor& x, const Tensor& weights, Int minlength) {
  const bool has_weights = weights.defined();
  const auto positions_of = [](const Tensor& vector) {
    return entries_of(unmasked(vector)).at.along[0];
  };
  const auto values_at = [&](const Tensor& vector, const Array& at) {
    return take(vector, {at, x.size(0), IndexMap::Sources::Distinct}, at.shape());
  };
  // A masked vector lists all terms. Else the others are those at which both vectors are zero.
  Array at = positions_of(has_weights && weights.is_masked() && !x.is_masked() ? weights : x);
  if (has_weights && !x.is_masked() && !weights.is_masked())
    at = distinct(compute::concat({at, positions_of(weights)}, 0));
  for (const Tensor& vector : {x, weights}) {
    if (!vector.defined() || !vector.is_masked()) continue;
    at = compute::gather(at, compute::nonzero(values_of(values_at(flags_of(vector), at))));
  }
  const Int unlisted =
      x.is_masked() || (has_weights && weights.is_masked()) ? 0 : x.size(0) - at.size(0);
  Tensor counts = bincount(values_at(unmasked(x), at),
                           has_weights ? values_at(unmasked(weights), at) : Tensor(),
                           std::max<Int>(minlength, unlisted > 0 ? 1 : 0));
  if (!has_weights && unlisted > 0) {
    const Array first = values_of(counts).sliced(0, 0, 1);
    compute::binary_into(BinaryOp::Add, first, unlisted, first);
  }
  return counts;
}

Prediction one_hot_shape(ShapeQuery& query) {
  query.follows_values = query.step.find("num_classes") == nullptr;
  return known(query.shape()) +
         (query.follows_values ? Prediction(1) : known(query.step.sizes("num_classes")));
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<ScatterReduce>() {
  return {"sum", "prod", "mean", "amax", "amin"};
}

const Operation scatter_op(scatter, "scatter(input, dim, index, src)",
                           "A copy with out[index[i, j], j] = src[i, j] for dim 0.",
                           shapes::of_input, in::Private);
Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& source) {
  return scatter_op.call(x, dim, index, source, [&] {
    const Scattering job(x, dim, index, source, true);
    return job.shaped(with_last_writes(job.target, job.map, job.rows));
  });
}

const Operation scatter_add_op(scatter_add, "scatter_add(input, dim, index, src)",
                               "A copy with out[index[i, j], j] += src[i, j] for dim 0.",
                               shapes::of_input);
Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source) {
  return scatter_add_op.call(x, dim, index, source, [&] {
    return scatter_reduce(x, dim, index, source, ScatterReduce::Sum);
  });
}

const Operation scatter_reduce_op(
    scatter_reduce, "scatter_reduce(input, dim, index, src, reduce, *, include_self=True)",
    "scatter with the 'sum', 'prod', 'mean', 'amax' or 'amin' of what arrives at each position.",
    shapes::of_input);
Tensor scatter_reduce(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                      ScatterReduce reduce, bool include_self) {
  return scatter_reduce_op.call(x, dim, index, source, reduce, include_self, [&] {
    const Scattering job(x, dim, index, source, reduce != ScatterReduce::Prod);
    return job.shaped(reduced_or_kept(job, reduce, include_self));
  });
}

const Operation index_add_op(index_add, "index_add(input, dim, index, source, *, alpha=1)",
                             "A copy with out[index[i]] += alpha * source[i] along dim.",
                             shapes::of_input);
Tensor index_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha) {
  return index_add_op.call(x, dim, index, source, alpha, [&] {
    const Int along = wrap_dim(dim, x.dim());
    const IndexMap map = positions_to_add(x, along, index, source, alpha);
    return wrap(with_sums(values_of(x), along, map, source, alpha));
  });
}

const Operation scatter_in_place_op(scatter_, "scatter_(input, dim, index, src)",
                                    "scatter, in place.", shapes::of_input, tags::Writes,
                                    in::Private);
Tensor scatter_(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& source) {
  return scatter_in_place_op.call(x, dim, index, source, [&] {
    if (!touches_little(x, index)) return x.copy_(scatter(x, dim, index, source));
    const Scattering job(x, dim, index, source, true, Scattering::Target::Touched);
    job.store(with_last_writes(job.target, job.map, job.rows));
    return x;
  });
}

const Operation scatter_add_in_place_op(scatter_add_, "scatter_add_(input, dim, index, src)",
                                        "scatter_add, in place.", shapes::of_input, tags::Writes,
                                        in::Method);
Tensor scatter_add_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source) {
  return scatter_add_in_place_op.call(x, dim, index, source, [&] {
    if (!touches_little(x, index)) return x.copy_(scatter_add(x, dim, index, source));
    return scatter_reduce_(x, dim, index, source, ScatterReduce::Sum);
  });
}

const Operation scatter_reduce_in_place_op(
    scatter_reduce_, "scatter_reduce_(input, dim, index, src, reduce, *, include_self=True)",
    "scatter_reduce, in place.", shapes::of_input, tags::Writes, in::Method);
Tensor scatter_reduce_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                       ScatterReduce reduce, bool include_self) {
  return scatter_reduce_in_place_op.call(x, dim, index, source, reduce, include_self, [&] {
    if (!touches_little(x, index)) {
      // The gradient may read the old values.
      return x.copy_(scatter_reduce(x.clone(), dim, index, source, reduce, include_self));
    }
    const Scattering job(x, dim, index, source, reduce != ScatterReduce::Prod,
                         Scattering::Target::Touched);
    job.store(reduced(job, reduce, include_self));
    return x;
  });
}

const Operation index_add_in_place_op(index_add_,
                                      "index_add_(input, dim, index, source, *, alpha=1)",
                                      "index_add, in place.", shapes::of_input, tags::Writes,
                                      in::Method);
Tensor index_add_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                  Scalar alpha) {
  return index_add_in_place_op.call(x, dim, index, source, alpha, [&] {
    if (!touches_little(x, index, dim)) return x.copy_(index_add(x, dim, index, source, alpha));
    const Int along = wrap_dim(dim, x.dim());
    const IndexMap map = positions_to_add(x, along, index, source, alpha);
    const UsedSources& used = used_sources(map);
    const Part touched(x.shape(), x.shape(), used.sources, along);
    const Array old = prim::pick(values_of(x), touched);
    prim::assign(values_of(x), touched, with_sums(old, along, used.map, source, alpha));
    return x;
  });
}

const Operation bincount_op(bincount, "bincount(input, weights=None, minlength=0)",
                            "How often each number from 0 on occurs, or the sum of its weights.",
                            shapes::from_values);
Tensor bincount(const Tensor& x, const Tensor& weights, std::int64_t minlength) {
  return bincount_op.call(x, weights, minlength, [&] {
    const Tensor& terms = weights.defined() ? weights : x;
    if (x.dim() != 1 || terms.shape() != x.shape() || minlength < 0) {
      fail<ShapeError>(
          "takes a vector, weights as long, and a minlength from 0 on, not {}, {} and {}.",
          x.shape(), terms.shape(), minlength);
    }
    if (x.is_sparse() || x.is_masked() || terms.is_sparse() || terms.is_masked())
      return bincount_of_entries(x, weights, minlength);
    const Tensor numbers = is_floating_point(x.dtype()) ? x : x.to(int64);
    const Int bins = std::max(class_count(numbers), minlength);
    const Tensor ones = expand(full({}, 1, {int64, x.device()}), x.shape());
    const Tensor added = !weights.defined()                   ? ones
                         : is_floating_point(weights.dtype()) ? weights
                                                              : weights.to(float64);
    return index_add(zeros(bins, {added.dtype(), x.device()}), 0, numbers, added);
  });
}

const Operation one_hot_op(one_hot, "one_hot(tensor, num_classes=None)",
                           "int64 rows with a 1 at each class.", one_hot_shape, in::Functional);
Tensor one_hot(const Tensor& classes, std::optional<std::int64_t> num_classes) {
  return one_hot_op.call(classes, num_classes, [&] {
    if (classes.is_masked()) {
      require_strided_layout(classes);
      return attach_mask(one_hot(zero_filled(classes), num_classes),
                         unsqueeze(flags_of(classes), -1));
    }
    const Int width = num_classes ? *num_classes : class_count(classes);
    return scatter(zeros(joined(classes.shape(), width), {int64, classes.device()}), -1,
                   unsqueeze(classes, -1), 1);
  });
}

}  // namespace sievegrad
