#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/reductions.h>

#include "positions.h"
#include "promotion.h"
#include "traced_options.h"

namespace sievegrad {

using namespace detail;

namespace {

using enum IndexMap::Sources;

/// The source as rows, which `map` sends to the rows of the target.
class Scattering {
 public:
  Scattering(const Tensor& x, Int dim, const Tensor& index, const Operand& given, bool may_widen)
      : dim_(wrap_dim(dim, x.dim())) {
    Array self = strided_values(x);
    Array source = source_within(x, index, given);
    if (may_widen && is_one_list(index, x.shape())) {
      Tensor list = transpose(index, 0, dim_);
      while (list.dim() > 1) list = select(list, 1, 0);
      map = {compute::contiguous(checked_positions(list, x.size(dim_))), x.size(dim_), MayRepeat};
      target = prim::swap_dims(self, 0, dim_);
      rows = prim::swap_dims(source, 0, dim_);
      shape_ = target.shape();
    } else {
      map = positions_along(x.shape(), dim_, index);
      target = prim::reshape(self, self.numel());
      rows = prim::reshape(source, source.numel());
      shape_ = x.shape();
      dim_ = 0;
    }
  }

  /// How many rows arrive at each of the target's, in a shape that broadcasts to it.
  Array arrivals() const {
    return compute::reshape(group_sizes(map),
                            joined(target.size(0), padded({}, target.rank() - 1)));
  }

  Tensor shaped(const Array& result) const {
    return wrap(
        prim::swap_dims(prim::reshape(prim::cast(result, target.dtype()), shape_), 0, dim_));
  }

  IndexMap map;
  Array target, rows;

 private:
  static Array source_within(const Tensor& x, const Tensor& index, const Operand& given) {
    if (given.is_number()) {
      check_fits(given.number(), x.dtype());
      return prim::number(given.number(), values_of(x)).broadcast(index.shape());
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
  Shape shape_;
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

/// One more than the largest of some numbers that must not be negative.
Int class_count(const Tensor& classes) {
  check_shape_is_knowable(classes.device());
  checked_positions(classes, INT64_MAX, "input");
  return classes.numel() == 0 ? 0 : amax(classes).item<Int>() + 1;
}

}  // namespace

Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& source) {
  SIEVEGRAD_TRACE("scatter", scatter, x, dim, index, source);
  return enter("scatter", {x, index, source}, [&] {
    const Scattering job(x, dim, index, source, true);
    return job.shaped(with_last_writes(job.target, job.map, job.rows));
  });
}

Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source) {
  SIEVEGRAD_TRACE("scatter_add", scatter_add, x, dim, index, source);
  return enter("scatter_add", {x, index, source},
               [&] { return scatter_reduce(x, dim, index, source, ScatterReduce::Sum); });
}

Tensor scatter_reduce(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                      ScatterReduce reduce, bool include_self) {
  SIEVEGRAD_TRACE("scatter_reduce", scatter_reduce, x, dim, index, source, reduce, include_self);
  return enter("scatter_reduce", {x, index, source}, [&] {
    const Scattering job(x, dim, index, source, reduce != ScatterReduce::Prod);
    const Array results = reduced(job, reduce, include_self);
    if (include_self) return job.shaped(results);
    return job.shaped(prim::where(compute::compare(CompareOp::Less, 0, job.arrivals()), results,
                                  prim::summable(job.target)));
  });
}

Tensor index_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha) {
  SIEVEGRAD_TRACE("index_add", index_add, x, dim, index, source, alpha);
  return enter("index_add", {x, index, source}, [&] {
    const Int along = wrap_dim(dim, x.dim());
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
    const IndexMap map(checked_positions(reshape(index, -1), x.size(along)), x.size(along),
                       MayRepeat);
    const Array sums = prim::segment_sum(prim::summable(strided_values(source)), map, along);
    return wrap(prim::cast(
        prim::summable(values_of(x)) + (alpha.to_double() == 1 ? sums : sums * alpha), x.dtype()));
  });
}

Tensor bincount(const Tensor& x, const Tensor& weights, std::int64_t minlength) {
  SIEVEGRAD_TRACE("bincount", bincount, x, weights, minlength);
  const Tensor& terms = weights.defined() ? weights : x;
  return enter("bincount", {x, terms}, [&] {
    if (x.dim() != 1 || terms.shape() != x.shape() || minlength < 0) {
      fail<ShapeError>(
          "takes a vector, weights as long, and a minlength from 0 on, not {}, {} and {}.",
          x.shape(), terms.shape(), minlength);
    }
    const Tensor numbers = is_floating_point(x.dtype()) ? x : x.to(int64);
    const Int bins = std::max(class_count(numbers), minlength);
    const Tensor ones = expand(full({}, 1, {int64, x.device()}), x.shape());
    const Tensor added = !weights.defined()                   ? ones
                         : is_floating_point(weights.dtype()) ? weights
                                                              : weights.to(float64);
    return index_add(zeros(bins, {added.dtype(), x.device()}), 0, numbers, added);
  });
}

Tensor one_hot(const Tensor& classes, std::optional<std::int64_t> num_classes) {
  SIEVEGRAD_TRACE("one_hot", one_hot, classes, num_classes);
  return enter("one_hot", {classes}, [&] {
    const Int width = num_classes ? *num_classes : class_count(classes);
    return scatter(zeros(joined(classes.shape(), width), {int64, classes.device()}), -1,
                   unsqueeze(classes, -1), 1);
  });
}

}  // namespace sievegrad
