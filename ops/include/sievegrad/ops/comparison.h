#pragma once

// Comparisons and selection, with broadcasting. Comparisons give bool. Where the result is false or
// zero at every unstored entry, as for `x > 0` and `x != y`, sparse operands give a sparse result;
// otherwise they are refused.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Elementwise ==, !=, <, <=, > and >=.
Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);

/// Elementwise logic, in which any nonzero counts as true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);

/// Which elements are NaN, infinite or finite.
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isposinf(const Tensor& x);
Tensor isneginf(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// The options of `isin`.
struct IsInOptions {
  /// A promise that neither operand repeats an element. The result never depends on it.
  bool assume_unique = false;
  bool invert = false;
};
/// Whether each of the `elements` equals some present entry of `candidates`, which may have any
/// shape and layout.
Tensor isin(const Operand& elements, const Operand& candidates, const IsInOptions& options = {});

/// The replacements that `nan_to_num` uses.
struct NanToNumOptions {
  double nan = 0;
  /// Unset: the dtype's largest and lowest numbers.
  std::optional<double> posinf{};
  std::optional<double> neginf{};
};
/// `x` with numbers in place of NaN and the infinities, whose gradient is zero. It keeps a pattern.
Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});

/// `a` where the bool `condition` holds, else `b`. The side not picked gets a gradient of zero.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

/// `where(mask, value, x)` in the dtype of `x`, for a number or a 0-d tensor. Absent entries stay
/// absent.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);

/// Whether shapes and values are equal, in any two layouts.
bool equal(const Tensor& a, const Tensor& b);

/// The tolerances of `isclose` and `allclose`.
struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// Where a equals b, or |a - b| is finite and at most atol + rtol |b|.
Tensor isclose(const Tensor& a, const Tensor& b, const CloseOptions& options = {});
/// Whether |a - b| <= atol + rtol |b| everywhere, in any two layouts.
bool allclose(const Tensor& a, const Tensor& b, const CloseOptions& options = {});

/// The comparisons as operators. They give tensors: use `equal` for a bool.
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }

}  // namespace sievegrad
#pragma GCC visibility pop
