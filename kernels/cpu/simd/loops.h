#pragma once

// The innermost loops: the only code that is built once per instruction set. They are serial, and
// take no half types unless they say so. Blocking and threads are left to their callers.

#include <sievegrad/kernels/detail/backend.h>

#include <span>

#include "targets.h"

namespace sievegrad::detail::tuned {

/// Works on `count` contiguous elements of each operand. The output comes first, and may be the
/// same as an input. An element's result does not depend on its position.
using MapLoop = void (*)(void* const* operands, Int count);

/// Takes the half types too.
MapLoop convert_loop(DType from, DType to);
inline void convert(MapLoop conversion, void* to, const void* from, Int count) {
  void* const operands[]{to, const_cast<void*>(from)};
  conversion(operands, count);
}
// A pointer to the UnaryFunction follows the operands of these two. Exp needs none.
MapLoop unary_loop(UnaryOp op, DType dtype);
MapLoop unary_gradient_loop(UnaryOp op, DType dtype);
MapLoop binary_loop(BinaryOp op, DType dtype);
MapLoop compare_loop(CompareOp op, DType dtype);
/// Takes the half types too.
MapLoop where_loop(DType dtype);
/// Vector code for `op` or its gradient, or null where the scalar formula serves.
MapLoop transcendental_loop(UnaryOp op, DType dtype, bool gradient);

/// out[j] = the fold of `count` terms, for j below `width`. They lie along a row, in[j * stride +
/// k], or down a column, in[k * stride + j].
using FoldLoop = void (*)(const void* in, Int count, Int stride, Int width, void* out);
FoldLoop fold_loop(ReduceOp op, DType dtype, bool along_rows);

using SoftmaxLoop = void (*)(bool log, const void* in, Int rows, Int width, void* out);
SoftmaxLoop softmax_loop(DType dtype);

/// Rows of any lengths: row i has the elements from offsets[i] up to offsets[i + 1], where
/// the arrays start at offsets[0]. For the gradient, `in` is the softmax's result.
struct RaggedSoftmax {
  bool log;
  DType index_dtype;
  const void* offsets;
  Int rows;
  const void* in;
  const void* dy;
  void* out;
};
using RaggedSoftmaxLoop = void (*)(const RaggedSoftmax& job);
RaggedSoftmaxLoop ragged_softmax_loop(DType dtype, bool gradient);

/// Turns pairs of uniform numbers into normal ones, in place, up to a whole pair of vectors.
MapLoop box_muller_loop(DType dtype);
/// Writes `count` blocks of uniform numbers, or of bits for int64.
using RandomLoop = void (*)(RandomKey key, Int first_block, Int count, void* out);
RandomLoop random_loop(DType dtype);

/// The operands are values, gradients and the velocity, which may be null.
using SgdLoop = void (*)(const SgdStep& step, void* const* operands, Int count);
SgdLoop sgd_loop(DType dtype);
/// The operands are values, gradients, both moments and both bias corrections.
using AdamLoop = void (*)(const AdamStep& step, void* const* operands, Int count);
AdamLoop adam_loop(DType dtype);
/// `math::bias_correction` for each of `count` values, from the step at which it was grown.
using CorrectionLoop = void (*)(double log_beta, Int step, const std::int32_t* growth_steps,
                                Int count, void* out);
CorrectionLoop correction_loop(DType dtype);

/// Rows of contiguous elements.
struct Panel {
  char* data = nullptr;
  Int pitch = 0;  ///< Bytes from one row to the next.

  char* row(Int i) const { return data + i * pitch; }
};

/// out[j][i] = in[i][j], for elements of 4 or 8 bytes.
using TransposeLoop = void (*)(Panel in, Int rows, Int columns, Panel out);
TransposeLoop transpose_loop(Int element_size);

/// Neighbouring columns of one tap, and the pixels that they read from `source` on: -1 for padding.
struct PatchRun {
  Int tap, column, source, length;
};
struct PatchMoves {
  std::span<const PatchRun> runs;
  Int step;  ///< Between a run's pixels.
  Int taps;
  Int channels;
  Panel images;  ///< A row is a channel.
  Panel panel;
};
/// Fills the panel from the images, or if it `folds` adds the panel to them.
using PatchLoop = void (*)(const PatchMoves& moves);
PatchLoop patch_loop(DType dtype, bool folds);

/// The arrays of layer norm, from the first row that a loop works on.
struct NormRows {
  Int width;
  double eps;
  bool is_centred;
  const void* x;
  const void* weight;
  const void* bias = nullptr;
  void* statistics;
  void* out;
  const void* dy = nullptr;
  void* dweight = nullptr;  ///< Both are added to, if they go by column.
  void* dbias = nullptr;
};
using NormLoop = void (*)(const NormRows& job, Int rows);
NormLoop norm_loop(DType dtype, bool by_column, bool gradient);

/// What one lane of a packed operand holds. A pair is two bfloat16 neighbours along the summed
/// dimension, which the processor multiplies and adds into one float32 in a single step.
enum class PackedWord : std::uint8_t { Float32, Float64, Pair };

constexpr PackedWord word_of(DType dtype) {
  return dtype == float64 ? PackedWord::Float64 : PackedWord::Float32;
}

/// Whether the chosen target, on this processor, has loops for pairs.
bool multiplies_pairs();

/// The elements in a vector, and how many vectors each product holds in registers for one row.
struct RegisterBudget {
  Int lanes;
  Int gemm_vectors;
  Int strip_vectors;
};
RegisterBudget register_budget(DType dtype);

/// c = a b, or c += a b, on a tile of at most `gemm_tile_rows` rows. The rows of `b` can be read up
/// to a whole vector.
struct GemmTile {
  Panel a;
  Panel b;
  Panel c;
  Int rows;
  Int columns;
  Int depth;  ///< In words.
  bool accumulate;
};
inline constexpr Int gemm_tile_rows = 6;
using GemmLoop = void (*)(const GemmTile& tile);
GemmLoop gemm_loop(PackedWord word);
/// The same where the panel `a` holds the transpose.
GemmLoop transposed_gemm_loop(DType dtype);

/// out[i] = dot(a[i], x), for i below `rows`.
using DotLoop = void (*)(Panel a, Int rows, const void* x, Int depth, void* out);
DotLoop dot_loop(DType dtype);

/// y[i] = the sum of values[k] x[indices[k] x_stride] over row i.
struct RowDots {
  const void* offsets;
  const void* indices;
  const void* values;
  const void* x;
  Int x_stride;
  void* y;
};
using RowDotLoop = void (*)(const RowDots& job, Int begin, Int end);
RowDotLoop row_dot_loop(DType dtype, DType index_dtype);

/// Stored entries in runs, each from one row. A row's runs come in the order of their columns.
struct Runs {
  DType index_dtype = int32;
  Int count = 0;
  Int fresh = 0;                  ///< The first `fresh` runs begin their rows; the rest continue.
  const void* offsets = nullptr;  ///< Run r holds the entries from offsets[r] to offsets[r + 1].
  const void* rows = nullptr;     ///< Each run's row within the strip; null for 0, 1, 2...
  const void* indices = nullptr;  ///< Each entry's column.
};

/// A run with more entries than this is summed in pieces, which loses less to rounding.
inline constexpr Int longest_plain_sum = 1 << 14;

/// A strip of a sparse matrix's rows against one panel of dense columns. For entry k at (i, j):
///   sums[i] += values[k] * gathered[j], from bias[i] or 0
///   dots[k] = dot(own[i], gathered[j])
struct Strip {
  Runs runs;
  Panel gathered;
  Int prefetch_below = 0;  ///< Entries before this one are fetched ahead of their use.
  const void* values = nullptr;
  const void* bias = nullptr;
  Panel sums{};
  Panel own{};
  void* dots = nullptr;
  bool add_to_dots = false;
};
enum class StripResult : std::uint8_t { Sums, Dots, Both };
struct StripKind {
  StripResult result;
  PackedWord word;  ///< Pairs give dots alone.
  Int vectors;      ///< In a row of the panel.
  /// Indices are int32, panels have no gaps, no run is summed in pieces, and nothing is prefetched.
  bool compact;
};
using StripLoop = void (*)(const Strip& strip);
StripLoop strip_loop(const StripKind& kind);

}  // namespace sievegrad::detail::tuned
