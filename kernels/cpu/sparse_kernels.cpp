#include "cpu_backend.h"
#include "sparse_product.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

void multiply(const SparseProduct& product) {
  if (product.gathered.columns == 1) return multiply_vectors(product);
  if (!multiply_nearly_full(product)) multiply_panels(product);
}

SparseMatrix widened(const SparseMatrix& a, DType dtype, Widening& wide) {
  return {a.pattern, wide.input(a.values, dtype, a.pattern.stored), a.transposed};
}

}  // namespace

void CpuBackend::spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) {
  if (a.pattern.stored == 0) {
    if (bias == nullptr) return fill(0, y);
    return copy({const_cast<void*>(bias), y.dtype, y.shape, {1, 0}}, y);
  }
  if (is_half(x.dtype)) {
    return through_float32([&](Widening& wide) {
      spmm(widened(a, x.dtype, wide), wide.input(x), wide.input(bias, x.dtype, y.shape[0]),
           wide.output(y));
    });
  }
  multiply({StripResult::Sums, x.dtype, a, Matrix::of(x), bias, Matrix::of(y)});
}

void CpuBackend::sddmm(const CompressedRows& pattern, const View& u, const View& v,
                       const View& out) {
  if (u.shape[1] == 0) return fill(0, out);
  if (is_half(u.dtype)) {
    return through_float32(
        [&](Widening& wide) { sddmm(pattern, wide.input(u), wide.input(v), wide.output(out)); });
  }
  multiply({.result = StripResult::Dots,
            .dtype = u.dtype,
            .matrix = {pattern},
            .gathered = Matrix::of(v),
            .own = Matrix::of(u),
            .dots = out.data});
}

void CpuBackend::spmm_backward(const SparseMatrix& a, const View& x, const View& dy,
                               const View& dvalues, const View& dx) {
  if (is_half(x.dtype)) {
    return through_float32([&](Widening& wide) {
      spmm_backward(widened(a, x.dtype, wide), wide.input(x), wide.input(dy), wide.output(dvalues),
                    wide.output(dx));
    });
  }
  // One pass over the transpose loads each row of dy once for both gradients.
  multiply({.result = StripResult::Both,
            .dtype = x.dtype,
            .matrix = {a.pattern, a.values, !a.transposed},
            .gathered = Matrix::of(dy),
            .sums = Matrix::of(dx),
            .own = Matrix::of(x),
            .dots = dvalues.data});
}

}  // namespace sievegrad::detail::tuned
