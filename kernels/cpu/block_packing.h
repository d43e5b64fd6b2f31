#pragma once

// Converts the operands of block products to the words that the loops read, and the results back.
// A word is what one lane holds: a float32, a float64, or a pair of bfloat16.

#include <sievegrad/core/detail/host_buffer.h>

#include "matrix.h"
#include "simd/block_loops.h"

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

  DType dtype;
  DType sum_dtype;
  PackedWord word;
  Int size;  ///< Of a word, and of a sum.
  Int lanes;
  Int vector_bytes;
};

/// A matrix's blocks as words. They are read in place, unless they must be widened or their pairs
/// must be brought together. Steps count bytes.
class PackedBlocks {
 public:
  PackedBlocks(const View& blocks, const Packing& packing);

  const char* data;
  bool row_major;
  Int depth;
  Int row_step;
  Int depth_step;
  Int block_bytes;

 private:
  HostBuffer<char> converted_;
};

}  // namespace sievegrad::detail::tuned
