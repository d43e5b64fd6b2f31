#include "cpu_backend.h"
#include "sparse_product.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

/// Dots of bfloat16 rows read their elements two at a time, where the processor multiplies pairs.
void take_in_pairs(SparseProduct& product) {
  const auto is_paired = [](const Matrix& x) {
    return x.column_step == x.size && x.columns % 2 == 0 && x.columns > 2 && x.row_step % 4 == 0 &&
           reinterpret_cast<std::uintptr_t>(x.data) % 4 == 0;
  };
  if (product.wants_sums() || product.dense_dtype != bfloat16 || !is_paired(product.own) ||
      !is_paired(product.gathered) || !multiplies_pairs()) {
    return;
  }
  for (Matrix* x : {&product.own, &product.gathered}) {
    *x = {x->data, x->rows, x->columns / 2, x->row_step, 4, 4};
  }
  product.dense_dtype = float32;
  product.holds_pairs = true;
}

void multiply(SparseProduct product) {
  Widening wide;
  const DType dtype = product.dense_dtype;
  if (is_half(dtype)) {
    const Int stored = product.matrix.pattern.stored;
    product.matrix.values = wide.input(product.matrix.values, dtype, stored);
    product.bias = wide.input(product.bias, dtype, product.rows());
    if (product.wants_dots()) product.dots = wide.output({product.dots, dtype, stored, 1}).data;
  }
  const bool is_vector = product.gathered.columns == 1;
  if (!is_vector && multiply_nearly_full(product)) return wide.finish();
  const bool has_few_columns = is_vector || is_narrow(product);
  if (!has_few_columns) {
    take_in_pairs(product);
    if (multiply_in_bands(product)) return wide.finish();
  }
  if (is_half(product.dense_dtype)) {
    product.gathered = Matrix::of(wide.input(product.gathered.view(dtype)));
    if (product.wants_sums()) product.sums = Matrix::of(wide.output(product.sums.view(dtype)));
    if (product.wants_dots()) product.own = Matrix::of(wide.input(product.own.view(dtype)));
    product.dense_dtype = float32;
  }
  if (has_few_columns) {
    is_vector ? multiply_vectors(product) : multiply_narrow(product);
  } else if (!multiply_long_rows(product)) {
    multiply_panels(product);
  }
  wide.finish();
}

}  // namespace

void CpuBackend::spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) {
  if (a.pattern.stored == 0) {
    if (bias == nullptr) return fill(0, y);
    return copy({const_cast<void*>(bias), y.dtype, y.shape, {1, 0}}, y);
  }
  multiply({StripResult::Sums, x.dtype, a, Matrix::of(x), bias, Matrix::of(y)});
}

void CpuBackend::sddmm(const CompressedRows& pattern, const View& u, const View& v,
                       const View& out) {
  if (u.shape[1] == 0) return fill(0, out);
  multiply({.result = StripResult::Dots,
            .dense_dtype = u.dtype,
            .matrix = {pattern},
            .gathered = Matrix::of(v),
            .own = Matrix::of(u),
            .dots = out.data});
}

void CpuBackend::spmm_backward(const SparseMatrix& a, const View& x, const View& dy,
                               const View& dvalues, const View& dx) {
  // One pass over the transpose loads each row of dy once for both gradients.
  multiply({.result = StripResult::Both,
            .dense_dtype = x.dtype,
            .matrix = {a.pattern, a.values, !a.transposed},
            .gathered = Matrix::of(dy),
            .sums = Matrix::of(dx),
            .own = Matrix::of(x),
            .dots = dvalues.data});
}

}  // namespace sievegrad::detail::tuned
