#pragma once

// Converts the operands of products to the words that the loops read, and the results back.

#include "matrix.h"

namespace sievegrad::detail::tuned {

/// `copy_matrix` between a half type and float32, or within one dtype.
void convert_matrix(Matrix from, DType from_dtype, Matrix to, DType to_dtype);

/// How one product holds its operands.
struct Packing {
  Packing(DType operands, bool in_pairs);

  /// The count of words that a summed dimension of this many elements takes.
  Int depth_of(Int elements) const {
    return word == PackedWord::Pair ? (elements + 1) / 2 : elements;
  }
  /// The rows of `from` are summed over. `to` has whole vectors, whose rest is filled with zeros.
  void pack(const Matrix& from, Panel to) const;
  /// Rounds sums into their places.
  void unpack(Panel sums, const Matrix& to) const;

  DType dtype;
  DType sum_dtype;
  PackedWord word;
  Int size;  ///< Of a word, and of a sum.
  Int lanes;
  Int vector_bytes;
};

}  // namespace sievegrad::detail::tuned
