#pragma once

// The products of a sparse and a strided matrix. A pattern is CSR or CSC, 2:4, or BSR or BSC for
// which `runs_on_blocks` holds, and its format picks the kernel. Callers have checked shapes and
// dtypes.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/autograd/detail/reads.h>

namespace sievegrad::detail {

/// What `spmm` does to its sums before it stores them.
struct SpmmEpilogue {
  // Only blocks take these two.
  double alpha = 1;  ///< Multiplies the product.
  double beta = 1;   ///< Multiplies the addend, which is not read if this is 0.

  // Only 2:4 takes these two.
  /// A vector that multiplies the rows of the product. It has the result's dtype, which for int8
  /// factors is int32 or float32.
  Array row_scale{};
  /// The order of the result in memory. If it is unset, the result follows the strided factor.
  std::optional<bool> column_major{};
};

/// While it lives, this thread's sparse and sampled products enter the graph but are not computed,
/// so their results hold nothing. Another autograd, which has long had such a result, thereby gets
/// the node and its gradient rule for free.
class UnreadProducts {
 public:
  UnreadProducts();
  UnreadProducts(const UnreadProducts&) = delete;
  UnreadProducts& operator=(const UnreadProducts&) = delete;
  ~UnreadProducts();

  /// What a product of that shape gives in place of its result. Undefined outside such a scope.
  static Array result(const Shape& shape, const Array& like);
};

/// What a product of the values on `pattern` and a strided matrix reads of those two inputs.
Reads spmm_reads(const Pattern& pattern);

namespace prim {

/// A x + addend, where A is `values` on `pattern`. The addend may be undefined. For blocks it is a
/// matrix that broadcasts to the result, and else a vector with a value for each row. `source`
/// names the tensor of blocks, if A lists the scalars of one.
Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& addend = {},
           const SpmmEpilogue& epilogue = {}, const SparseSource& source = {});

/// The values of u v^T on `pattern`.
Array sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace prim
}  // namespace sievegrad::detail
