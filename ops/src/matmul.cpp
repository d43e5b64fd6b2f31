#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad {
namespace {

using namespace detail;

void check_factors(const Tensor& a, const Tensor& b) {
  check_same_dtype(a, b);
  if (a.dim() == 0 || b.dim() == 0) {
    fail<ShapeError>("received shapes {} and {}, but a factor needs a dimension. Use mul.",
                     a.shape(), b.shape());
  }
  const Int inner = b.size(b.dim() == 1 ? 0 : -2);
  if (a.size(-1) != inner) {
    fail<ShapeError>("shapes {} and {} have inner sizes {} and {}, which must be equal.", a.shape(),
                     b.shape(), a.size(-1), inner);
  }
  if (a.dtype() == boolean) fail<DTypeError>("cannot multiply bools. Convert them with to().");
  if (a.is_sparse() && b.is_sparse()) {
    fail<LayoutError>("both factors are sparse ({} and {}). Call to_dense() on the smaller one.",
                      a.shape(), b.shape());
  }
  if (a.is_sparse() || b.is_sparse()) check_floating(a);
}

Shape without_last(const Shape& shape, Int count) {
  return Shape(shape.begin(), shape.end() - count);
}

Shape followed_by(Shape shape, const Shape& more) {
  for (const Int size : more) shape.push_back(size);
  return shape;
}

/// x W^T + bias for x of [..., in], where W is `values` on `pattern`.
Array sparse_linear(const Array& x, const Pattern& pattern, const Array& values,
                    const Array& bias = {}) {
  const Shape leading = without_last(x.shape(), 1);
  const Array rows = prim::reshape(x, {product(leading, 0, leading.size()), x.shape().back()});
  const Array y = prim::transpose(prim::spmm(pattern, values, prim::transpose(rows), bias));
  return prim::reshape(y, followed_by(leading, pattern.rows()));
}

Array sparse_times_dense(const Pattern& pattern, const Array& values, const Array& x) {
  if (x.rank() == 1) return sparse_linear(x, pattern, values);
  if (x.rank() == 2) return prim::spmm(pattern, values, x);
  return prim::transpose(sparse_linear(prim::transpose(x), pattern, values));
}

Array dense_product(const Array& a, const Array& b) {
  const Int inner = a.shape().back();
  const Shape columns = b.rank() == 1 ? Shape() : Shape(b.shape().back());
  const Int n = b.rank() == 1 ? 1 : columns[0];
  if (b.rank() <= 2) {  // A shared right factor makes the whole batch one product.
    const Shape leading = without_last(a.shape(), 1);
    const Array rows = prim::reshape(a, {1, product(leading, 0, leading.size()), inner});
    return prim::reshape(prim::gemm(rows, prim::reshape(b, {1, inner, n})),
                         followed_by(leading, columns));
  }
  if (a.rank() <= 2) {  // So does a shared left one, whose gradient then needs no copy per item.
    const Array flipped = dense_product(prim::transpose(b), a.rank() == 1 ? a : prim::transpose(a));
    return a.rank() == 1 ? flipped : prim::transpose(flipped);
  }
  const Int m = a.size(a.rank() - 2);
  const Shape batch = broadcast_shapes(without_last(a.shape(), 2), without_last(b.shape(), 2));
  const auto stacked = [&](const Array& x, const Shape& matrix) {
    return prim::reshape(prim::expand(x, followed_by(batch, matrix)),
                         followed_by(checked_numel(batch), matrix));
  };
  return prim::reshape(prim::gemm(stacked(a, {m, inner}), stacked(b, {inner, n})),
                       followed_by(batch, {m, n}));
}

void check_matrices(const Tensor& a, const Tensor& b) {
  if (a.dim() != 2 || b.dim() != 2) {
    fail<ShapeError>("takes two matrices, but received shapes {} and {}.", a.shape(), b.shape());
  }
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  return enter("matmul", {a, b}, [&] {
    check_factors(a, b);
    const Array& left = values_of(a);
    const Array& right = values_of(b);
    if (a.is_sparse()) return wrap(sparse_times_dense(pattern_of(a), left, right));
    if (b.is_sparse()) return wrap(sparse_linear(left, pattern_of(b).transposed(), right));
    return wrap(dense_product(left, right));
  });
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return enter("linear", {input, weight, bias.defined() ? bias : weight}, [&] {
    if (weight.dim() != 2 || input.dim() == 0 || input.size(-1) != weight.size(1)) {
      fail<ShapeError>(
          "takes an input of [..., in] and a weight of [out, in], but received {} and {}.",
          input.shape(), weight.shape());
    }
    if (!bias.defined()) return matmul(input, weight.t());
    check_same_dtype(weight, bias);
    if (bias.shape() != Shape(weight.size(0))) {
      fail<ShapeError>("the bias has shape {}, but a weight of {} needs [{}].", bias.shape(),
                       weight.shape(), weight.size(0));
    }
    if (!weight.is_sparse()) return matmul(input, weight.t()) + bias;
    check_factors(input, weight.t());
    return wrap(
        sparse_linear(values_of(input), pattern_of(weight), values_of(weight), values_of(bias)));
  });
}

Tensor sparse::mm(const Tensor& a, const Tensor& b) {
  return enter("sparse.mm", {a, b}, [&] {
    check_matrices(a, b);
    return matmul(a, b);
  });
}

Tensor sparse::sampled_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                             const SampledOptions& options) {
  return enter("sparse.sampled_addmm", {input, mat1, mat2}, [&] {
    const Pattern& pattern = sparse_pattern(input);
    check_matrices(mat1, mat2);
    check_factors(mat1, mat2);
    check_same_dtype(input, mat1);
    if (input.shape() != Shape{mat1.size(0), mat2.size(1)}) {
      fail<ShapeError>("the product of {} and {} does not have the input's shape, {}.",
                       mat1.shape(), mat2.shape(), input.shape());
    }
    const Array entries =
        prim::sddmm(pattern, floating_values(mat1), prim::transpose(strided_values(mat2)));
    const auto scaled = [](const Tensor& x, double factor) { return factor == 1 ? x : x * factor; };
    Tensor result = scaled(wrap(entries, pattern), options.alpha);
    return options.beta == 0 ? result : result + scaled(input, options.beta);
  });
}

}  // namespace sievegrad
