#pragma once

#include <sievegrad/linalg/eigsh.h>

#include "csr_matrix.h"
#include "pencil.h"

namespace sievegrad::detail {

/// What becomes of a vector's derivative where `k` leaves out a copy of its value.
enum class Unsolvable : std::uint8_t { Raises, GivesNan };

/// The eigenpairs that `eigsh` was asked for, with what their gradients need. Arrays are float64,
/// on the CPU and outside the graph.
class Eigenproblem {
 public:
  /// Takes the symmetric parts, and refuses a matrix that is far from its own.
  Eigenproblem(const CsrMatrix& a, const std::optional<CsrMatrix>& m, Int k, linalg::Which which);

  Array values() const;
  Array vectors() const;

  /// Whether two of the eigenvalues are the same, for all that float64 can tell.
  bool are_repeated(Int i, Int j) const { return clusters_[i] == clusters_[j]; }
  /// Whether rounding to a dtype of that `epsilon` leaves few digits of their difference.
  bool are_close(Int i, Int j, double epsilon) const;

  /// Column i has V^T M x = 0, and leaves (A - value_i M) x - g_i in the span of M V.
  Array solve_outside(const Array& g, Unsolvable unsolvable) const;

 private:
  Int ascending(Int i) const { return unit_ > 0 ? i : found_.values.size() - 1 - i; }
  void group_repeats();

  // The pencil is that of S A S / unit and S M S, so its smallest eigenvalues are the wanted ones.
  HostVector scales_;
  double unit_ = 1;
  PencilEigenpairs found_;

  // In the order and the units of the result.
  HostVector values_;
  HostVector magnitudes_;  ///< Of the terms that sum to each value.
  HostVector resolutions_;
  std::vector<Int> clusters_;
};

}  // namespace sievegrad::detail
