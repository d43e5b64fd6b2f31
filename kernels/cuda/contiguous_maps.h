#pragma once

// Elementwise kernels for float32 and the halves, compiled for each dtype and operation, whose
// threads move 16 bytes at a time. Each input is contiguous like the output, one row that repeats,
// or one value. Every function returns false, and does nothing, for other operands.

#include "gpu.h"

namespace sievegrad::detail::gpu {

bool contiguous_copy(Gpu& gpu, ViewOrNumber in, const View& out);
bool contiguous_unary(Gpu& gpu, UnaryFunction f, const View& in, const View& out);
bool contiguous_unary_gradient(Gpu& gpu, UnaryFunction f, const View& dy, const View& read,
                               const View& out);
bool contiguous_binary(Gpu& gpu, BinaryOp op, ViewOrNumber a, ViewOrNumber b, const View& out);
bool contiguous_compare(Gpu& gpu, CompareOp op, ViewOrNumber a, ViewOrNumber b, const View& out);
bool contiguous_where(Gpu& gpu, const View& condition, ViewOrNumber a, ViewOrNumber b,
                      const View& out);

}  // namespace sievegrad::detail::gpu
