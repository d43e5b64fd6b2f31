#pragma once

// The CPU's ways to a sparse product. Their loops load a vector for every one or two multiply-adds,
// where a dense kernel uses each load several times, so they are built to save loads.
//
// Dense columns are cut into panels of up to four vectors, which keeps a sparse row's sums in
// registers. A layer's activations are transposed into panels, and back, a piece at a time. Forward
// on CSR reads the values where they lie. Backward makes one pass over the transposed pattern, and
// uses each loaded row of dy for both gradients. A plan is built on a pattern's first backward
// pass, or once its forward passes would have repaid it.
//
// Backward transposes a layer's input again, since reading kept panels was no faster. Empty rows
// are transposed with the rest: rows move eight at a time, and in real pruned networks that many
// are seldom empty together.

#include "matrix.h"

namespace sievegrad::detail::tuned {

/// How a matrix between chained layers lies; see families/relu_chain.h.
struct InPanels {
  /// The bytes from one panel to the next, or 0 for a plain matrix.
  Int step = 0;
  /// Whether ReLU is applied as it is read. If `own` is so, the sums pass ReLU's gradient.
  bool is_rectified = false;
};

/// What SpMM, SDDMM and the fused backward have in common. For entry k at (i, j) of `matrix`:
///   sums[i, :] += values[k] * gathered[j, :], from bias[i] or 0
///   dots[k] = dot(own[i, :], gathered[j, :])
/// There is at least one entry and one dense column.
struct SparseProduct {
  StripResult result;
  DType dense_dtype;  ///< Of the three matrices.
  SparseMatrix matrix;
  Matrix gathered;
  const void* bias = nullptr;
  Matrix sums{};
  Matrix own{};
  void* dots = nullptr;
  DType dtype = accumulation_dtype(dense_dtype);  ///< Of the values, the bias and the dots.
  /// What passes for a float32 in `gathered` and `own` is two bfloat16. Only dots take these.
  bool holds_pairs = false;
  /// Only `multiply_chained` reads these.
  InPanels gathered_panels{}, sums_panels{}, own_panels{};

  bool wants_sums() const { return result != StripResult::Dots; }
  bool wants_dots() const { return result != StripResult::Sums; }
  PackedWord word() const { return holds_pairs ? PackedWord::Pair : word_of(dtype); }
  double density() const {
    const CompressedRows& pattern = matrix.pattern;
    return static_cast<double>(pattern.stored) / pattern.rows / pattern.columns;
  }
  Int rows() const { return matrix.transposed ? matrix.pattern.columns : matrix.pattern.rows; }
  /// The same dots, as those of the transposed matrix.
  SparseProduct transposed() const {
    SparseProduct other = *this;
    other.matrix.transposed = !matrix.transposed;
    std::swap(other.own, other.gathered);
    return other;
  }
};

/// Whether the dense kernel is the fastest for the product's pattern and width.
bool is_nearly_full(const SparseProduct& product);

/// Whether the product has few dense columns, and a pattern that `multiply_narrow` takes.
bool is_narrow(const SparseProduct& product);

// The first of these that returns true has done the product.

/// By the dense kernel. False if the pattern has too many gaps, or the operands are not finite.
bool multiply_nearly_full(const SparseProduct& product);
/// In tiles that keep the gathered rows in a cache. False if they are used too seldom for that.
bool multiply_in_bands(const SparseProduct& product);

/// Whether tiles suit a forward product of this pattern and width, and its backward one.
bool suits_bands_both_ways(const SparseProduct& product);
/// `multiply_in_bands` for such a product, whose matrices may be in panels.
void multiply_chained(const SparseProduct& product);

// These four take no halves.

/// Takes each dense row whole. False unless those are long, contiguous and seldom used.
bool multiply_long_rows(const SparseProduct& product);
/// Follows the pattern's rows, or those of its transpose, and fetches the gathered rows ahead.
void multiply_panels(const SparseProduct& product);
/// For 2 to 8 dense columns. It needs no plan.
void multiply_narrow(const SparseProduct& product);
/// For a single dense column. It needs no plan.
void multiply_vectors(const SparseProduct& product);

}  // namespace sievegrad::detail::tuned
