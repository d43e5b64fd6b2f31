#pragma once

#include <sievegrad/kernels/detail/families/products.h>

#include <functional>

namespace sievegrad::detail {

/// One of the three matrices in C = A B.
enum class Factor : std::uint8_t { Left, Right, Product };

/// The patterns of the three matrices in C = A B.
struct SpgemmPatterns {
  CompressedRows a, b, c;
};

/// Takes the count of a product's entries, and returns room for that many int32 columns.
using IndexAllocator = std::function<void*(Int)>;

}  // namespace sievegrad::detail

// The factors of a sparse x sparse product have fewer than 2^31 rows, columns and entries.
#define SIEVEGRAD_SPARSE_ALGEBRA_KERNELS(KERNEL)                                              \
  /* The pattern of a b, with int64 `offsets` and ascending columns. Both factors store */    \
  /* something, and have int32 indices on a GPU. */                                           \
  KERNEL(void spgemm_pattern(const CompressedRows& a, const CompressedRows& b,                \
                             const View& offsets, const IndexAllocator& make_indices))        \
  /* The values of C B^T, A^T C or A B on the pattern of `wanted`, from the values of the */  \
  /* other two matrices in the order A, B, C. They are floating, or int64 for A B. */         \
  KERNEL(void spgemm_values(Factor wanted, const SpgemmPatterns& patterns, const void* first, \
                            const void* second, const View& out))                             \
  /* Each row of `x` solves A x = b for that row of `b`, in float64. A stores its whole */    \
  /* diagonal, and nothing outside its triangle. */                                           \
  KERNEL(void solve_triangular(const SparseMatrix& a, bool upper, const View& b, const View& x))
