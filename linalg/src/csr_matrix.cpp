#include "csr_matrix.h"

#include <sievegrad/core/detail/counting_sort.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>
#include <sievegrad/pattern/detail/keys.h>

#include <cmath>

namespace sievegrad::detail {

CsrMatrix CsrMatrix::to(Device device) const {
  return {transfer(pattern, device), compute::transfer(values, device)};
}

CsrMatrix CsrMatrix::transposed() const {
  const CsrMatrix on_host = to(cpu);
  const CsrView a(on_host);
  const Array new_offsets = compute::zeros(columns() + 1, int32, cpu);
  const Array new_columns = compute::empty(pattern.stored(), int32, cpu);
  const Array new_values = compute::empty(pattern.stored(), float64, cpu);
  int* cursors = counting_sort_cursors(std::span(new_offsets.view().as<int>(), columns() + 1),
                                       std::span(a.columns, pattern.stored()));
  int* rows_out = new_columns.view().as<int>();
  auto* values_out = new_values.view().as<double>();
  for (int i = 0; i < a.rows; ++i) {
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
      const int place = cursors[a.columns[k]]++;
      rows_out[place] = i;
      values_out[place] = a.values[k];
    }
  }
  const Form form{sparse_csr, {columns(), rows()}};
  return CsrMatrix{pattern_from_rows(new_offsets, new_columns, form), new_values}.to(
      values.device());
}

Array CsrMatrix::times(const Array& x, bool transposed) const {
  return compute::spmm(transposed ? pattern.transposed() : pattern, values, x, {});
}

CsrMatrix CsrMatrix::times(const CsrMatrix& other) const {
  const Structure& left = pattern.structure();
  const Structure& right = other.pattern.structure();
  const auto [offsets, indices] = compute::spgemm_pattern(left, right);
  const Pattern result =
      pattern_from_rows(offsets, indices, {sparse_csr, {rows(), other.columns()}});
  return csr_matrix(result, compute::spgemm_values(Factor::Product, left, right, result.structure(),
                                                   values, other.values));
}

CsrMatrix csr_matrix(const Pattern& matrix, const Array& values) {
  if (matrix.structure().indices.dtype() != int32)
    fail<ValueError>("this method takes, and makes, matrices of fewer than 2^31 rows and entries.");
  const Array packed = compute::contiguous(values.alias());
  return matrix.by_column() ? CsrMatrix{matrix.transposed(), packed}.transposed()
                            : CsrMatrix{matrix, packed};
}

CsrView::CsrView(const CsrMatrix& matrix)
    : rows(static_cast<int>(matrix.rows())),
      offsets(matrix.pattern.structure().offsets.view().as<int>()),
      columns(matrix.pattern.structure().indices.view().as<int>()),
      values(matrix.values.view().as<double>()) {}

std::vector<double> CsrView::diagonal() const {
  std::vector<double> found(rows);
  for (int i = 0; i < rows; ++i) {
    for (int k = offsets[i]; k < offsets[i + 1] && columns[k] <= i; ++k) {
      if (columns[k] == i) found[i] = values[k];
    }
  }
  return found;
}

std::vector<double> CsrView::diagonal_scales(double negligible) const {
  std::vector<double> scales = diagonal();
  for (double& x : scales) x = std::abs(x) > negligible ? 1 / std::sqrt(std::abs(x)) : 0;
  return scales;
}

CsrMatrix CsrBuilder::finish(Int column_count, Device device) const {
  const Pattern pattern =
      pattern_from_rows(compute::from_host(offsets.data(), std::ssize(offsets), int64, device),
                        compute::from_host(columns.data(), std::ssize(columns), int32, device),
                        {sparse_csr, {std::ssize(offsets) - 1, column_count}});
  return csr_matrix(pattern,
                    compute::from_host(values.data(), std::ssize(values), float64, device));
}

Array column_on(Device device, const std::vector<double>& values) {
  return compute::from_host(values.data(), {std::ssize(values), 1}, float64, device);
}

}  // namespace sievegrad::detail
