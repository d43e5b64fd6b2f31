#pragma once

// Kernels that stand for several of the backend's, in float32 and float64, on every device.

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/core/scalar.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail::fused {

/// Softmax, or its logarithm, over each row's stored values.
Array row_softmax(bool log, const Structure& rows, const Array& x);
/// Its gradient, from its result `y`.
Array row_softmax_backward(bool log, const Structure& rows, const Array& y, const Array& dy);

/// Within each line between int64 `offsets`, from its start or from its end. Takes int64 too.
/// For the CPU alone.
Array running_sums(const Array& x, const Array& offsets, bool backwards);

// Over the dimensions `first` to `last` of an array that is not empty. They stay, with size 1.
/// With `neutral` where the mask is false. Takes int64 too.
Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral, Int first,
                    Int last);
Array count_true(const Array& mask, Int first, Int last);

/// Along the last dimension, with -infinity where the mask is false.
Array masked_softmax(bool log, const Array& x, const Array& mask);
/// Its gradient, from its result `y` and a `dy` that is zero where the mask is false.
Array masked_softmax_backward(bool log, const Array& y, const Array& dy, const Array& mask);

/// softmax(scale q k^T + bias) v over the entries of a CSR matrix, for each item of q, k and v.
struct Attention {
  Pattern pattern;
  Array q;
  Array k;
  Array v;
  Array bias;  ///< One value for each entry, or undefined.
  double scale = 1;
  Array kept{};  ///< For dropout: contiguous [items, entries] bools, or undefined.
  double kept_scale = 1;
};
struct AttentionResult {
  Array output;
  Array statistics;  ///< Two numbers for each row, from which backward gets the weights again.
};
AttentionResult attention(const Attention& job);
struct AttentionGradients {
  Array q;
  Array k;
  Array v;
  Array bias;  ///< [items, entries]
};
AttentionGradients attention_backward(const Attention& job, const Array& statistics,
                                      const Array& dy, bool wants_bias);

/// (x - mean) / sqrt(variance + eps) x weight + bias for each row of a matrix that is not empty, on
/// contiguous operands. For the CPU alone.
struct Standardising {
  double eps;
  bool by_column;  ///< Whether the weight and the bias have a number for each column, or each row.
  Array statistics;  ///< [rows, 2], which gets each row's mean and variance.
};
Array standardise(const Standardising& job, const Array& x, const Array& weight, const Array& bias);
/// The gradients of x, the weight and the bias.
std::array<Array, 3> standardise_backward(const Standardising& job, const Array& x,
                                          const Array& weight, const Array& dy);

struct Rows {
  Array offsets;
  Array indices;
};

/// The canonical rows of the pattern of a b. They are counted first, and refused if too many.
/// On a card, both operands have int32 indices.
Rows product_rows(const Structure& a, const Structure& b);

/// One of the three matrices in C = A B.
enum class Factor : std::uint8_t { Left, Right, Product };

/// The derivative of the sum of A[i, k] B[k, j] C[i, j] by the stored values of `wanted`, given
/// those of the other two in that order. For C it is A B, which takes int64 too. `c` is the pattern
/// of a b.
Array contract(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
               const Array& first, const Array& second);

/// A^-1 b in float64, for a plain matrix of contiguous `values` that stores its whole diagonal and
/// nothing outside its triangle. `b` is not empty.
Array solve_triangular(const Pattern& matrix, const Array& values, bool upper, const Array& b);

}  // namespace sievegrad::detail::fused
