#pragma once

#include <sievegrad/core/detail/plan_cache.h>
#include <sievegrad/core/detail/view.h>

namespace sievegrad::detail {

/// A pattern whose rows are cut into groups of four columns, each with two stored entries.
struct TwoOfFour {
  Int rows = 0;
  Int columns = 0;  ///< A multiple of four.
  /// `pitch()` bytes for each row. Two bits give an entry's column within its group, from the low
  /// bits of a byte up, and a group's two entries ascend. Unused bits are zero.
  const std::uint8_t* positions = nullptr;
  const PlanCache* plans = nullptr;

  constexpr Int pitch() const { return (columns + 7) / 8; }
  constexpr Int entries_per_row() const { return columns / 2; }
  /// The column of a row's k-th entry.
  constexpr Int column_of(Int row, Int k) const {
    return k / 2 * 4 + (positions[row * pitch() + k / 4] >> (k % 4 * 2) & 3);
  }
};

/// y = alpha (A x) + bias, where A holds the contiguous `values` on `pattern`, or is the transpose
/// of that. Nothing is empty. `values` and `x` share a dtype, which `y` has too if it is floating.
/// int8 is summed in int32, which wraps, and `y` is then int32 or float32.
struct TwoOfFourProduct {
  TwoOfFour pattern;
  const void* values = nullptr;
  bool transposed = false;
  View x{};  ///< With any strides.
  View y{};  ///< Row- or column-major.
  // Each is null, or has a value of y's dtype for each row of y.
  const void* alpha = nullptr;
  const void* bias = nullptr;
};

enum class TwoOfFourKernel : std::uint8_t { Spmm, TransposedSpmm, Sddmm };

/// What decides whether a backend supports a 2:4 product.
struct TwoOfFourProblem {
  TwoOfFourKernel kernel;
  TwoOfFour pattern;
  DType dtype;  ///< Of the factors.
};

}  // namespace sievegrad::detail

// These follow the rules of `spmm` and `sddmm`, for a width above 0.
#define SIEVEGRAD_TWO_OF_FOUR_KERNELS(KERNEL)                                           \
  KERNEL(void two_of_four_spmm(const TwoOfFourProduct& product))                        \
  KERNEL(void two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v, \
                                const View& out))
