#pragma once

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_algebra.h>

#include <vector>

namespace sievegrad::detail {

/// P A = L U for a dense matrix on the host. The caller writes A into `block`, and then calls
/// `factorise`, any number of times.
class DenseLu {
 public:
  explicit DenseLu(Int side);

  const HostBlock& block() const { return block_; }
  void factorise();

  /// The row of A that each step took its pivot from.
  const std::vector<int>& pivot_rows() const { return pivot_rows_; }
  double permutation_sign() const { return permutation_sign_; }
  /// x = A^-1 x, or A^-T x.
  void solve(const HostBlock& x, bool transposed) const;

 private:
  HostBuffer<double> values_;
  HostBlock block_;
  std::vector<int> swaps_;
  std::vector<int> pivot_rows_;
  double permutation_sign_ = 1;
};

}  // namespace sievegrad::detail
