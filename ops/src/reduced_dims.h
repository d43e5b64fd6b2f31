#pragma once

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {

inline Tensor summable(const Tensor& x) { return is_floating_point(x.dtype()) ? x : x.to(int64); }

/// The dimensions of one reduction, checked and ascending, and the shapes that follow.
struct ReducedDims {
  ReducedDims(const Shape& shape, const Dims& given, bool keepdim) : kept(shape) {
    Dims wrapped;
    for (const Int dim : given) wrapped.push_back(wrap_dim(dim, std::max<Int>(shape.size(), 1)));
    for (Int d = 0; d < shape.size(); ++d) {
      const auto mentions = std::count(wrapped.begin(), wrapped.end(), d);
      if (mentions > 1) fail<ValueError>("{} names dimension {} twice.", given, d);
      const bool reduced = mentions == 1 || given.empty();
      if (reduced) {
        dims.push_back(d);
        count *= std::exchange(kept[d], 1);
      }
      if (keepdim || !reduced) result.push_back(kept[d]);
    }
  }

  Tensor shaped(const Array& values) const { return wrap(prim::reshape(values, result)); }

  Tensor of(ReduceOp op, const Tensor& x) const {
    if (!x.is_masked() && !x.is_sparse()) return shaped(prim::reduce(op, values_of(x), dims));
    const Tensor terms = op == ReduceOp::Sum || op == ReduceOp::Prod ? summable(x) : x;
    return (x.is_masked() ? masked_reduce : sparse_reduce)(op, terms, dims, result);
  }

  /// The sum of a floating tensor, which for halves stays in float32.
  Tensor unrounded_sum(const Tensor& x) const {
    const DType dtype = accumulation_dtype(x.dtype());
    if (x.is_masked() || x.is_sparse()) return of(ReduceOp::Sum, x.to(dtype));
    return shaped(prim::sum(values_of(x), dims, dtype));
  }

  /// A masked result can be absent instead, and a placeholder of 0 may stand for any size.
  void check_not_empty(const Tensor& x) const {
    if (count == 0 && !x.is_masked() && !uses_placeholders())
      fail<ShapeError>("dimensions {} hold no element to choose.", dims);
  }

  Dims dims;
  Shape kept;  ///< With size 1 at the reduced dimensions.
  Shape result;
  Int count = 1;  ///< Terms in each result.
};

inline Tensor widened(const Tensor& x) {
  check_floating(x);
  return x.to(accumulation_dtype(x.dtype()));
}

/// x^(1/p), with gradient 0 at 0.
Tensor safe_root(const Tensor& x, double p = 2);

}  // namespace sievegrad::detail
