#pragma once

// Plain float64 matrices outside the graph, from which preconditioners are built.

#include <sievegrad/core/detail/pattern.h>

#include <vector>

namespace sievegrad::detail {

/// On any device. The pattern is CSR with int32 indices, and the values are contiguous.
struct CsrMatrix {
  Int rows() const { return pattern.rows(); }
  Int columns() const { return pattern.columns(); }
  CsrMatrix to(Device device) const;
  /// Sorts the entries anew, on the host.
  CsrMatrix transposed() const;
  /// A x or A^T x, for x of [rows, columns].
  Array times(const Array& x, bool transposed = false) const;
  CsrMatrix times(const CsrMatrix& other) const;

  Pattern pattern;
  Array values;
};

/// From a plain CSR or CSC matrix. It refuses one that is too large for int32 indices.
CsrMatrix csr_matrix(const Pattern& matrix, const Array& values);

/// The arrays of a matrix on the CPU, which must outlive them.
struct CsrView {
  explicit CsrView(const CsrMatrix& matrix);
  /// Zero where nothing is stored.
  std::vector<double> diagonal() const;
  /// 1 / sqrt |a_ii|, or 0 where |a_ii| is at most `negligible`.
  std::vector<double> diagonal_scales(double negligible = 0) const;

  int rows;
  const int* offsets;
  const int* columns;
  const double* values;
};

/// Collects a matrix row by row, each with ascending columns.
struct CsrBuilder {
  void reserve(Int entries) {
    columns.reserve(entries);
    values.reserve(entries);
  }
  void add(int column, double value) {
    columns.push_back(column);
    values.push_back(value);
  }
  void end_row() { offsets.push_back(std::ssize(columns)); }
  CsrMatrix finish(Int column_count, Device device) const;

  std::vector<Int> offsets{0};
  std::vector<int> columns;
  std::vector<double> values;
};

/// As [size, 1].
Array column_on(Device device, const std::vector<double>& values);

}  // namespace sievegrad::detail
