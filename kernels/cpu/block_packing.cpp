#include "block_packing.h"

#include <sievegrad/kernels/detail/compute.h>

#include <cstring>

#include "parallel.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

/// Rows of [first, first + 2, ...) as one half of each word of `to`.
void copy_pair_halves(const Matrix& from, Int first, Panel to) {
  const Int count = (from.rows - first + 1) / 2;
  if (count == 0) return;
  copy_matrix({from.data + first * from.row_step, count, from.columns, 2 * from.row_step,
               from.column_step, 2},
              {to.data + 2 * first, count, from.columns, to.pitch, 4, 2});
}

void pack_pairs(const Matrix& from, Panel to) {
  const Int pairs = from.rows / 2;
  const bool is_odd = from.rows % 2 != 0;
  if (from.columns * 4 < to.pitch) std::memset(to.data, 0, pairs * to.pitch);
  if (is_odd) {
    std::memset(to.row(pairs), 0, to.pitch);
    copy_pair_halves(from.block(2 * pairs, 0, 1, from.columns), 0, {to.row(pairs), to.pitch});
  }
  if (pairs == 0) return;
  if (from.row_step == 2) {
    const Matrix words{from.data, pairs, from.columns, 4, from.column_step, 4};
    copy_matrix(words, words.laid_on(to));
  } else if (from.has_contiguous_rows()) {
    interleave_loop()(from.panel(), pairs, from.columns, to);
  } else {
    for (const Int first : {0, 1}) {
      copy_pair_halves(from.block(0, 0, 2 * pairs, from.columns), first, to);
    }
  }
}

}  // namespace

void convert_matrix(Matrix from, DType from_dtype, Matrix to, DType to_dtype) {
  if (from.rows == 0) return;
  if (from_dtype == to_dtype) return copy_matrix(from, to);
  // Only float32 is transposed in vectors, so tiles are converted along the rows of the halves.
  const Matrix& halves = is_half(from_dtype) ? from : to;
  if (halves.row_step == halves.size && halves.column_step != halves.size) {
    from = from.transposed();
    to = to.transposed();
  }
  constexpr Int capacity = 2048;
  alignas(64) char staged_in[capacity * sizeof(float)];
  alignas(64) char staged_out[capacity * sizeof(float)];
  const MapLoop loop = convert_loop(from_dtype, to_dtype);
  const Int width = std::min(from.columns, capacity / 16);
  const Int height = capacity / width / 16 * 16;
  for (Int i = 0; i < from.rows; i += height) {
    for (Int j = 0; j < from.columns; j += width) {
      const Matrix source = from.block(i, j, height, width);
      const Matrix target = to.block(i, j, height, width);
      // A loop is called for a whole tile, since a short row would not fill its vectors.
      const Matrix in = source.laid_on({staged_in, source.columns * source.size});
      const Matrix out = target.laid_on({staged_out, target.columns * target.size});
      copy_matrix(source, in);
      convert(loop, staged_out, staged_in, in.rows * in.columns);
      copy_matrix(out, target);
    }
  }
}

Packing::Packing(DType operands, bool in_pairs)
    : dtype(operands),
      sum_dtype(accumulation_dtype(operands)),
      word(in_pairs ? PackedWord::Pair
                    : (operands == float64 ? PackedWord::Float64 : PackedWord::Float32)),
      size(element_size(sum_dtype)),
      lanes(register_budget(sum_dtype).lanes),
      vector_bytes(lanes * size) {}

void Packing::pack(const Matrix& from, Panel to) const {
  if (word == PackedWord::Pair) return pack_pairs(from, to);
  if (dtype == sum_dtype && from.has_contiguous_rows()) {
    return pad_loop(size)(from.panel(), from.rows, from.columns, to);
  }
  if (from.columns * size < to.pitch) std::memset(to.data, 0, from.rows * to.pitch);
  convert_matrix(from, dtype, {to.data, from.rows, from.columns, to.pitch, size, size}, sum_dtype);
}

PackedBlocks::PackedBlocks(const View& blocks, const Packing& packing)
    : data(blocks.as<char>()),
      row_major(blocks.is_contiguous()),
      depth(packing.depth_of(blocks.shape[2])),
      row_step(packing.size * (row_major ? depth : 1)),
      depth_step(packing.size * (row_major ? 1 : blocks.shape[1])),
      block_bytes(blocks.shape[1] * depth * packing.size) {
  const bool pairs = packing.word == PackedWord::Pair;
  if (blocks.numel() == 0 || (pairs ? row_major : packing.dtype == packing.sum_dtype)) return;
  converted_ = HostBuffer<char>(blocks.shape[0] * block_bytes);
  data = converted_.data();
  if (!pairs) {
    cpu_backend().copy({blocks.data, blocks.dtype, blocks.numel(), 1},
                       {converted_.data(), float32, blocks.numel(), 1});
    return;
  }
  parallel_ranges(blocks.shape[0], blocks.shape[1] * depth, [&](Int begin, Int end) {
    interleave_loop()({blocks.as<char>() + begin * block_bytes, depth_step / 2},
                      (end - begin) * depth, blocks.shape[1],
                      {converted_.data() + begin * block_bytes, depth_step});
  });
}

}  // namespace sievegrad::detail::tuned
