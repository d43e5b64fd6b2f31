#pragma once

// The parts from which the sparse products are put together.

#include <optional>

#include "in_vectors.h"

namespace sievegrad::detail::gpu {

// sparse_plans.cu. Plans are built on the GPU, and kept with their pattern.

/// Each stored entry's row, in the pattern's index dtype.
const View& entry_rows(Gpu& gpu, const CompressedRows& pattern);

/// The pattern of the transposed matrix.
struct TransposedPlan {
  DeviceArray offsets;
  DeviceArray indices;
  DeviceArray sources;  ///< Each entry's position in the original pattern.
};
const TransposedPlan& transposed_plan(Gpu& gpu, const CompressedRows& pattern);

/// A sparse matrix by its own rows. A transposed one goes through the cached plan, so that each
/// output row is still summed by one owner, without atomics.
class ByRows {
 public:
  ByRows(Gpu& gpu, const SparseMatrix& a, DType dtype);

  CompressedRows pattern;
  const void* values;
  const void* sources = nullptr;  ///< Where each value came from; null if it has not moved.

 private:
  DeviceArray reordered_;
};

// row_products.cu: for any pattern. Dense matrices are in vectors.

/// y = A x + bias.
void spmm_by_rows(Gpu& gpu, const CompressedRows& pattern, const void* values, const View& x,
                  const void* bias, const View& y);
void sddmm_by_entries(Gpu& gpu, const CompressedRows& pattern, const View& u, const View& v,
                      const View& out);

// tiled_products.cu: for patterns so full that a block of rows uses each row of x several times.

/// Either product, or both in one pass over the pattern and `x`.
struct TiledProducts {
  CompressedRows pattern;
  View x;  ///< In vectors, with zeros for padding.
  /// y = A x + bias, if `y` has data. It has any strides.
  const void* values = nullptr;
  const void* bias = nullptr;
  View y{};
  /// dots[k] = dot(u[i, :], x[j, :]) for the k-th entry (i, j), if `dots` has data. `u` has any
  /// strides. With the int32 `targets`, the result goes to dots[targets[k]].
  View u{};
  View dots{};
  const void* targets = nullptr;
};

/// Threads in a block of the tiled kernel, or none if the other kernels suit this product better.
std::optional<int> tiled_block_threads(const Gpu& gpu, const CompressedRows& pattern,
                                       const View& x);
void run_tiled(Gpu& gpu, const TiledProducts& products, int threads);

}  // namespace sievegrad::detail::gpu
