#pragma once

#include "matrix.h"

namespace sievegrad::detail::tuned {

/// What SpMM, SDDMM and the fused backward have in common. For entry k at (i, j) of `matrix`:
///   sums[i, :] += values[k] * gathered[j, :], from bias[i] or 0
///   dots[k] = dot(own[i, :], gathered[j, :])
/// The dtype is float32 or float64, and there is at least one entry and one dense column.
struct SparseProduct {
  StripResult result;
  DType dtype;
  SparseMatrix matrix;
  Matrix gathered;
  const void* bias = nullptr;
  Matrix sums{};
  Matrix own{};
  void* dots = nullptr;

  bool wants_sums() const { return result != StripResult::Dots; }
  bool wants_dots() const { return result != StripResult::Sums; }
  bool stores_at_least(double share) const {
    const CompressedRows& pattern = matrix.pattern;
    return static_cast<double>(pattern.stored) >= share * pattern.rows * pattern.columns;
  }
  Int rows() const { return matrix.transposed ? matrix.pattern.columns : matrix.pattern.rows; }
};

/// With vectors across the dense columns.
void multiply_panels(const SparseProduct& product);
/// By the dense kernel. False if the pattern has too many gaps, or the operands are not finite.
bool multiply_nearly_full(const SparseProduct& product);
/// For a single dense column. It needs no plan.
void multiply_vectors(const SparseProduct& product);

}  // namespace sievegrad::detail::tuned
