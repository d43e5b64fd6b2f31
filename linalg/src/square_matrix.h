#pragma once

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/kernels/detail/host_algebra.h>

#include <Eigen/SparseCore>
#include <span>

#include "symbolic.h"

namespace sievegrad::detail {

using HostMatrix = Eigen::SparseMatrix<double>;
using HostVector = Eigen::VectorXd;
/// Right-hand sides or solutions, side by side.
using HostColumns = Eigen::MatrixXd;

using ColumnsIn = Eigen::Ref<const HostColumns>;

/// A copy of an expression in the caching allocator's memory. Eigen's own would be fresh pages each
/// time, which cost more than a solve does.
template <class Matrix = HostColumns>
struct ScratchCopy {
  template <class Expression>
  explicit ScratchCopy(const Expression& x)
      : space(x.size()), values(space.data(), x.rows(), x.cols()) {
    values = x;
  }

  HostBuffer<double> space;
  Eigen::Map<Matrix> values;
};

inline HostBlock block_of(const ColumnsIn& x) {
  return {const_cast<double*>(x.data()), x.rows(), x.cols(), 1, x.outerStride()};
}

/// Eigen's `allFinite` is not vectorised.
inline bool is_finite(const Eigen::Ref<const HostVector>& x) { return (x * 0.0).sum() == 0; }

/// One item of a batch of float64 matrices on the host, sparse or dense. It shares their memory.
/// Its lines are its rows, or if it is stored by columns, its columns.
class SquareMatrix {
 public:
  /// `pattern` is plain CSR or CSC, and block-diagonal with blocks of `side` rows. Without one, the
  /// items are dense and row-major. `values` is contiguous.
  SquareMatrix(const Pattern& pattern, const Array& values, Int side, Int item);

  Int side() const { return side_; }
  const Pattern& pattern() const { return pattern_; }
  bool is_dense() const { return offsets_ == nullptr; }
  /// In the order in which they are stored.
  std::span<const double> values() const { return {data_ + start(0), data_ + start(side_)}; }
  bool has_finite_values() const {
    return is_finite(Eigen::Map<const HostVector>(values().data(), std::ssize(values())));
  }
  /// Of a dense matrix.
  HostBlock block() const;
  SquareMatrix transposed() const;
  /// A copy with zeros for the values that `keeps` declines.
  SquareMatrix filtered(bool (*keeps)(double)) const;

  /// Calls `visit(row, column, value)` for each entry, in the order of `values`.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (Int line = 0; line < side_; ++line) {
      for (Int k = start(line), end = start(line + 1); k < end; ++k) {
        const Int across = is_dense() ? k - start(line) : indices_[k] - first_line_;
        by_column_ ? visit(across, line, data_[k]) : visit(line, across, data_[k]);
      }
    }
  }
  std::vector<MatrixPlace> places() const;

  /// |A| |x|.
  HostVector magnitude_product(const HostVector& x) const;
  /// Subtracts A x from `sums`, and adds |A| |x| to `terms`. `wide` sums in long double.
  void subtract_product(const ColumnsIn& x, Eigen::Ref<HostColumns> sums,
                        Eigen::Ref<HostColumns> terms, bool wide) const;

  /// The result of `build`, kept with the pattern of a sparse matrix. See `Pattern::plan`.
  template <class Build>
  const auto& plan(const Build& build) const {
    return pattern_.plan(first_line_, build);
  }

 private:
  Int start(Int line) const { return is_dense() ? (first_line_ + line) * side_ : offsets_[line]; }
  template <int Width>
  void subtract_sparse_product(const double* x, double* sums, double* terms) const;

  Pattern pattern_;
  Array values_;
  Int side_;
  Int first_line_;  ///< Among those of the whole batch.
  bool by_column_;
  const double* data_;
  const int* offsets_ = nullptr;
  const int* indices_ = nullptr;
};

}  // namespace sievegrad::detail
