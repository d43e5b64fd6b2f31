#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/elementwise.h>

namespace sievegrad {
namespace {

using namespace detail;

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

  void check_not_empty() const {
    if (count == 0) fail<ShapeError>("dimensions {} hold no element to choose.", dims);
  }

  Dims dims;
  Shape kept;  ///< With size 1 at the reduced dimensions.
  Shape result;
  Int count = 1;  ///< Terms in each result.
};

Array summable(const Array& x) { return is_floating_point(x.dtype()) ? x : prim::cast(x, int64); }

Tensor widened(const Tensor& x) {
  check_floating(x);
  return x.to(compute::accumulation_dtype(x.dtype()));
}

/// sqrt, with gradient 0 at 0.
Tensor safe_root(const Tensor& x) {
  const Tensor is_zero = x == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, x)));
}

Tensor extreme(std::string_view name, ReduceOp op, const Tensor& x, const Dims& dims,
               bool keepdim) {
  return enter(name, {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    reduction.check_not_empty();
    return reduction.shaped(prim::reduce(op, strided_values(x), reduction.dims));
  });
}

Tensor arg_extreme(std::string_view name, ReduceOp op, const Tensor& x, std::optional<Int> dim,
                   bool keepdim) {
  return enter(name, {x}, [&] {
    const ReducedDims reduction(x.shape(), dim ? Dims(*dim) : Dims(), keepdim);
    reduction.check_not_empty();
    const Array& values = strided_values(x);
    if (reduction.dims.size() == 1) {
      return reduction.shaped(compute::arg_reduce(op, values, reduction.dims[0]));
    }
    return reduction.shaped(compute::arg_reduce(op, compute::reshape(values, x.numel()), 0));
  });
}

Tensor softmax_along(bool log, const Tensor& x, Int dim) {
  return enter(log ? "log_softmax" : "softmax", {x}, [&] {
    if (x.is_sparse()) refuse_to_fill(x);
    const Array values = prim::reshape(floating_values(x), x.dim() == 0 ? Shape(1) : x.shape());
    const Int along = wrap_dim(dim, values.rank());
    const Int last = values.rank() - 1;
    const Array rows = prim::softmax(log, prim::swap_dims(values, along, last));
    return wrap(prim::reshape(prim::swap_dims(rows, along, last), x.shape()));
  });
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("sum", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    const Array terms = summable(values_of(x));
    if (!x.is_sparse()) return reduction.shaped(prim::sum(terms, reduction.dims));
    if (reduction.dims.size() == x.dim()) return reduction.shaped(prim::sum(terms, 0));
    return reduction.shaped(prim::segment_sum(terms, elements_in(reduction.kept, pattern_of(x))));
  });
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("mean", {x}, [&] {
    const Int count = ReducedDims(x.shape(), dims, keepdim).count;
    return (sum(widened(x), dims, keepdim) / count).to(x.dtype());
  });
}

Tensor norm(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("norm", {x},
               [&] { return safe_root(sum(square(widened(x)), dims, keepdim)).to(x.dtype()); });
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("prod", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    return reduction.shaped(
        prim::reduce(ReduceOp::Prod, summable(strided_values(x)), reduction.dims));
  });
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme("amax", ReduceOp::Max, x, dims, keepdim);
}

Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme("amin", ReduceOp::Min, x, dims, keepdim);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("logsumexp", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    const Tensor wide = widened(wrap(strided_values(x)));
    const Tensor top =
        reduction.count == 0 ? sum(wide.detach(), dims, true) : amax(wide.detach(), dims, true);
    const Tensor shift = where(isfinite(top), top, 0);
    return reduction.shaped(
        values_of((log(sum(exp(wide - shift), dims, true)) + shift).to(x.dtype())));
  });
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("any", {x}, [&] {
    return x.numel() == 0 ? sum(x, dims, keepdim) != 0 : amax(x != false, dims, keepdim);
  });
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("all", {x}, [&] { return logical_not(any(logical_not(x), dims, keepdim)); });
}

Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return arg_extreme("argmax", ReduceOp::Max, x, dim, keepdim);
}

Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return arg_extreme("argmin", ReduceOp::Min, x, dim, keepdim);
}

Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return enter("var", {x}, [&] {
    const auto count = static_cast<double>(ReducedDims(x.shape(), dims, options.keepdim).count);
    const Tensor wide = widened(wrap(strided_values(x)));
    const Tensor squares = sum(square(wide - mean(wide, dims, true)), dims, options.keepdim);
    return (squares / std::max(count - options.correction, 0.0)).to(x.dtype());
  });
}

Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return enter("stddev", {x},
               [&] { return safe_root(var(widened(x), dims, options)).to(x.dtype()); });
}

Tensor softmax(const Tensor& x, std::int64_t dim) { return softmax_along(false, x, dim); }

Tensor log_softmax(const Tensor& x, std::int64_t dim) { return softmax_along(true, x, dim); }

}  // namespace sievegrad
