#pragma once

// Supernodal factorisation of a sparse matrix on the CPU, by the multifrontal method (Duff and
// Reid, 1983). A front is a dense matrix on the rows of one supernode. It sums the matrix's entries
// and its children's update matrices, eliminates its pivots, and passes the rest to its parent.
//
// A front adds its children in a fixed order, so threads may take subtrees in any order. The same
// code factorises by LU where the pivots are already known, which gives the selected inverse of an
// unsymmetric matrix.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_algebra.h>

#include <span>
#include <vector>

namespace sievegrad::detail {

struct Front {
  int first_pivot = 0;  ///< In the order of elimination.
  int pivots = 0;
  int rest = 0;  ///< The count of its other rows, which is the side of its update matrix.
  int parent = -1;
  int first_child = -1;
  int next_sibling = -1;
  int first_entry = 0;
  int entries = 0;
  Int first_row = 0;        ///< In `rows` and `rows_in_parent`.
  Int first_value = 0;      ///< In the factor, where it has `pivots` rows of `size()` values.
  double subtree_work = 0;  ///< In multiply-adds, with an allowance for moving data.

  Int size() const { return Int{pivots} + rest; }
};

/// Where an entry of the matrix lies in its front.
struct FrontEntry {
  int source;
  int row;
  int column;
};

/// The symbolic analysis, which depends on the pattern alone.
struct AssemblyTree {
  std::vector<int> order;     ///< The row and column of the matrix that each step eliminates.
  std::vector<Front> fronts;  ///< In postorder.
  std::vector<int> rows;      ///< Each front's other rows, ascending, as steps of the elimination.
  std::vector<int> rows_in_parent;
  std::vector<FrontEntry> entries;
  Int factor_values = 0;
  Int update_values = 0;  ///< The room for the update matrices that are held at once.
};

enum class FrontalKind : std::uint8_t {
  Cholesky,  ///< Of the matrix's symmetric part.
  StaticLu,  ///< With the pivots on the diagonal, so the caller's order must make that stable.
};

class FrontalFactors {
 public:
  /// The tree must outlive the factors. Its entries past the end of `values` are zero.
  FrontalFactors(const AssemblyTree& tree, FrontalKind kind, std::span<const double> values);

  /// Whether Cholesky met a pivot that is not positive. Nothing else may then be called.
  bool broke_down() const { return broke_down_; }
  /// The square root of each pivot's magnitude, by the matrix's rows.
  void diagonal(double* out) const;
  /// x = A^-1 x.
  void solve(const HostBlock& x) const;
  /// For each entry (i, j) of the tree, the element (j, i) of the inverse.
  void selected_inverse(double* out) const;

 private:
  class Factorisation;
  class Substitution;
  class Inversion;

  /// The front's rows of U for half 0, and of the transpose of L for the last half.
  HostBlock panel(const Front& front, int half) const {
    return {values_.data() + half * tree_->factor_values + front.first_value, front.pivots,
            front.size(), front.size()};
  }

  const AssemblyTree* tree_;
  int halves_;  ///< Cholesky has one, since there the two are equal.
  HostBuffer<double> values_;
  bool broke_down_ = false;
};

}  // namespace sievegrad::detail
