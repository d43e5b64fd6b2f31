#pragma once

// What a backend and the tuner tell each other.

#include <sievegrad/core/detail/view.h>

#include <compare>
#include <span>
#include <string>
#include <vector>

namespace sievegrad::detail {

enum class BlockKernel : std::uint8_t { Spmm, Sddmm };

/// All that may decide which parameters suit a block product. The thread count may not, because
/// parameters can change the order of sums.
struct BlockProblem {
  BlockKernel kernel = BlockKernel::Spmm;
  DType dtype = float32;
  Int rows = 0;  ///< Of the sparse matrix, in scalars.
  Int columns = 0;
  Int block_height = 1;
  Int block_width = 1;
  Int stored = 0;  ///< The count of blocks.
  Int width = 0;   ///< The columns of the dense matrices.
  bool transposed = false;
  bool column_major = false;  ///< Whether the dense matrices are, as a layer's activations are.
  /// Whether the matrix is CSR or CSC. The only parameter is then "expand", which picks the route.
  bool is_unstructured = false;

  auto operator<=>(const BlockProblem&) const = default;
};

/// A number that changes how fast a kernel is. Every combination of choices must give right
/// results.
struct KernelParameter {
  std::string name;
  std::vector<Int> choices;  ///< Ascending.
  Int usual = 0;             ///< The choice that the backend's rule makes for this problem.
};

/// A choice for each of a kernel's parameters, or none to leave them to the backend's rule.
using Tuning = std::span<const Int>;

/// Whether a matrix of several columns has contiguous columns.
inline bool is_column_major(const View& x) {
  return x.shape[1] > 1 && x.strides[0] == 1 && x.strides[1] != 1;
}

}  // namespace sievegrad::detail
