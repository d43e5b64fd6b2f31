#include "packing.h"

#include <cstring>

#include "simd/block_loops.h"
#include "simd/half_loops.h"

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
  if (from.rows == 0 || from.columns == 0) return;
  if (from_dtype == to_dtype) return copy_matrix(from, to);
  // Only float32 is transposed in vectors, so tiles are converted along the rows of the halves.
  const Matrix& halves = is_half(from_dtype) ? from : to;
  if (halves.row_step == halves.size && halves.column_step != halves.size) {
    from = from.transposed();
    to = to.transposed();
  }
  const auto vector_loop = half_loops(from_dtype, to_dtype).rows;
  const auto convert_rows = [&](const Matrix& in, const Matrix& out) {
    if (vector_loop != nullptr) return vector_loop(in.panel(), in.rows, in.columns, out.panel());
    const MapLoop row_loop = convert_loop(from_dtype, to_dtype);
    for (Int i = 0; i < in.rows; ++i) {
      convert(row_loop, out.panel().row(i), in.panel().row(i), in.columns);
    }
  };
  if (from.has_contiguous_rows() && to.has_contiguous_rows()) return convert_rows(from, to);
  constexpr Int capacity = 2048;
  alignas(64) char staging[2][capacity * sizeof(float)];
  const auto with_contiguous_rows = [](const Matrix& tile, char* space) {
    return tile.has_contiguous_rows() ? tile : tile.laid_on({space, tile.columns * tile.size});
  };
  const Int width = std::min(from.columns, capacity / 16);
  const Int height = capacity / width / 16 * 16;
  for (Int i = 0; i < from.rows; i += height) {
    for (Int j = 0; j < from.columns; j += width) {
      const Matrix source = from.block(i, j, height, width);
      const Matrix target = to.block(i, j, height, width);
      const Matrix in = with_contiguous_rows(source, staging[0]);
      const Matrix out = with_contiguous_rows(target, staging[1]);
      if (in.data != source.data) copy_matrix(source, in);
      convert_rows(in, out);
      if (out.data != target.data) copy_matrix(out, target);
    }
  }
}

Packing::Packing(DType operands, bool in_pairs)
    : dtype(operands),
      sum_dtype(accumulation_dtype(operands)),
      word(in_pairs ? PackedWord::Pair : word_of(operands)),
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

void Packing::unpack(Panel sums, const Matrix& to) const {
  convert_matrix({sums.data, to.rows, to.columns, sums.pitch, size, size}, sum_dtype, to, dtype);
}

}  // namespace sievegrad::detail::tuned
