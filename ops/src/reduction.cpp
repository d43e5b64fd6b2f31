#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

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

  Tensor of(ReduceOp op, const Tensor& x) const {
    return x.is_sparse() ? sparse_reduce(op, x, dims, result)
                         : shaped(prim::reduce(op, values_of(x), dims));
  }

  void check_not_empty() const {
    if (count == 0) fail<ShapeError>("dimensions {} hold no element to choose.", dims);
  }

  Dims dims;
  Shape kept;  ///< With size 1 at the reduced dimensions.
  Shape result;
  Int count = 1;  ///< Terms in each result.
};

Tensor summable(const Tensor& x) { return is_floating_point(x.dtype()) ? x : x.to(int64); }

Tensor widened(const Tensor& x) {
  check_floating(x);
  return x.to(compute::accumulation_dtype(x.dtype()));
}

/// x^(1/p), with gradient 0 at 0.
Tensor safe_root(const Tensor& x, double p = 2) {
  if (x.is_sparse()) return x.with_values(safe_root(x.values(), p));
  const Tensor is_zero = x == 0;
  const Tensor positive = where(is_zero, 1, x);
  return where(is_zero, 0, p == 2 ? sqrt(positive) : pow(positive, 1 / p));
}

Tensor extreme(std::string_view name, ReduceOp op, const Tensor& x, const Dims& dims,
               bool keepdim) {
  return enter(name, {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    reduction.check_not_empty();
    return reduction.of(op, x);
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
    if (x.is_sparse()) {
      fail<LayoutError>(
          "would fill every unstored entry of a {} tensor of shape {}. Use sparse.{} for the "
          "stored "
          "entries alone, as with_values() would, or call to_dense() first.",
          x.layout(), x.shape(), log ? "log_softmax" : "softmax");
    }
    const Array values = prim::reshape(floating_values(x), x.dim() == 0 ? Shape(1) : x.shape());
    const Int along = wrap_dim(dim, values.rank());
    const Int last = values.rank() - 1;
    const Array rows = prim::softmax(log, prim::swap_dims(values, along, last));
    return wrap(prim::reshape(prim::swap_dims(rows, along, last), x.shape()));
  });
}

Tensor softmax_of_stored(bool log, const Tensor& x, Int dim) {
  return enter(log ? "sparse.log_softmax" : "sparse.softmax", {x}, [&] {
    sparse_pattern(x);
    check_floating(x);
    return stored_softmax(log, x, wrap_dim(dim, x.dim()));
  });
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("sum", {x}, [&] {
    return ReducedDims(x.shape(), dims, keepdim).of(ReduceOp::Sum, summable(x));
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

Tensor vector_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  return enter("vector_norm", {x}, [&] {
    if (!(ord >= 0)) fail<ValueError>("the order is {}, but must be at least 0.", ord);
    if (ord == 2) return norm(x, dims, keepdim);
    const Tensor sizes = abs(widened(x));
    if (ord == INFINITY) return amax(sizes, dims, keepdim).to(x.dtype());
    if (ord == 0 || ord == 1)
      return sum(ord == 0 ? sign(sizes) : sizes, dims, keepdim).to(x.dtype());
    return safe_root(sum(safe_root(sizes, 1 / ord), dims, keepdim), ord).to(x.dtype());
  });
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  return enter("prod", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    // The product of no factors is 1 everywhere, which only a strided result can hold.
    return reduction.of(ReduceOp::Prod, summable(reduction.count == 0 ? x.to_dense() : x));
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
  return enter("all", {x}, [&] {
    return x.numel() == 0 ? sum(x.to_dense(), dims, keepdim) == 0 : amin(x != false, dims, keepdim);
  });
}

Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return arg_extreme("argmax", ReduceOp::Max, x, dim, keepdim);
}

Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return arg_extreme("argmin", ReduceOp::Min, x, dim, keepdim);
}

Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return enter("var", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, options.keepdim);
    const auto count = static_cast<double>(reduction.count);
    const Tensor wide = widened(x);
    const Tensor squares = x.is_sparse()
                               ? sparse_spread(wide, reduction.dims, reduction.result)
                               : sum(square(wide - mean(wide, dims, true)), dims, options.keepdim);
    return (squares / std::max(count - options.correction, 0.0)).to(x.dtype());
  });
}

Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return enter("stddev", {x},
               [&] { return safe_root(var(widened(x), dims, options)).to(x.dtype()); });
}

Tensor softmax(const Tensor& x, std::int64_t dim) { return softmax_along(false, x, dim); }

Tensor log_softmax(const Tensor& x, std::int64_t dim) { return softmax_along(true, x, dim); }

Tensor sparse::softmax(const Tensor& input, std::int64_t dim) {
  return softmax_of_stored(false, input, dim);
}

Tensor sparse::log_softmax(const Tensor& input, std::int64_t dim) {
  return softmax_of_stored(true, input, dim);
}

}  // namespace sievegrad
