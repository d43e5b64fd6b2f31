#pragma once

// The CPU's side of fused.h, which says what each computes.

#include <sievegrad/kernels/detail/fused.h>

namespace sievegrad::detail::fused::on_cpu {

/// The gradient if `dy` is defined, and `x` is then the result.
Array row_softmax(bool log, const Structure& rows, const Array& x, const Array& dy);
Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral, Int first,
                    Int last);
Array count_true(const Array& mask, Int first, Int last);
Array masked_softmax(bool log, const Array& x, const Array& mask);
Array masked_softmax_backward(bool log, const Array& y, const Array& dy, const Array& mask);
AttentionResult attention(const Attention& job);
AttentionGradients attention_backward(const Attention& job, const Array& statistics,
                                      const Array& dy, bool wants_bias);
Rows product_rows(const Structure& a, const Structure& b);
Array contract(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
               const Array& first, const Array& second);
/// In place, on each row of `columns`.
void solve_triangular(const Pattern& matrix, const Array& values, bool upper, const Array& columns);

}  // namespace sievegrad::detail::fused::on_cpu
