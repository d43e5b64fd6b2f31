// Sparse products by way of dense ones. A slab is some rows of the matrix A, so each sum is one
// call's alone, and is rounded once. It lies in memory along the rows of A's pattern.
//
// The weight's gradient is gathered from such a slab. An unstored zero times NaN must stay zero, so
// mending.cu redoes a sum that comes out NaN from the stored entries alone.

#include "any_matrix.cuh"
#include "mending.h"
#include "routes.h"

namespace sievegrad::detail::gpu {
namespace {

/// A warp takes this many elements of a line.
constexpr Int piece_length = 1024;

/// A window on a matrix as its pattern has it, which is A or its transpose, and the window's dense
/// copy. Elements move as words of their size.
struct Slab {
  Slab(const BlockMatrix& a, Int first, Int count, void* memory)
      : offsets(a.pattern.offsets, a.pattern.index_dtype),
        indices(a.pattern.indices, a.pattern.index_dtype),
        blocks(a.blocks.data),
        height(a.blocks.shape[a.transposed ? 2 : 1]),
        width(a.blocks.shape[a.transposed ? 1 : 2]),
        strides{a.blocks.strides[0], a.blocks.strides[a.transposed ? 2 : 1],
                a.blocks.strides[a.transposed ? 1 : 2]},
        first_row(a.transposed ? 0 : first),
        first_column(a.transposed ? first : 0),
        rows(a.transposed ? a.pattern.rows * height : count),
        columns(a.transposed ? count : a.pattern.columns * width),
        pitch(ceil_div(columns, slab_padding) * slab_padding),
        dense(memory) {}

  __host__ __device__ Int pieces() const { return rows * ceil_div(columns, piece_length); }

  /// The rows of A that it holds.
  View part_of(const BlockMatrix& a) const {
    const View matrix{dense, a.blocks.dtype, {rows, columns}, {pitch, 1}};
    return a.transposed ? swapped_sides(matrix) : matrix;
  }

  Elements offsets, indices;
  void* blocks;
  Int height, width;
  Int strides[3];
  Int first_row, first_column, rows, columns, pitch;
  void* dense;
};

/// One warp's piece of a line, within lines of `length`.
struct Piece {
  __device__ Piece(Int number, Int length)
      : line(number / ceil_div(length, piece_length)),
        begin(number % ceil_div(length, piece_length) * piece_length),
        end(lesser(begin + piece_length, length)) {}

  Int line, begin, end;
};

/// Calls `move(stored, dense)` for this lane's share of the piece's entries.
template <class Word, class Move>
__device__ void for_each_stored(const Slab& slab, const Piece& piece, const Move& move) {
  const Int row = slab.first_row + piece.line;
  const Int low = slab.first_column + piece.begin;
  const Int high = slab.first_column + piece.end;
  const Int row_end = slab.offsets.index(row / slab.height + 1);
  const Int begin =
      count_below(slab.indices, row_end, low / slab.width, slab.offsets.index(row / slab.height));
  const Int end = count_below(slab.indices, row_end, ceil_div(high, slab.width), begin);
  Word* const values = static_cast<Word*>(slab.blocks) + row % slab.height * slab.strides[1];
  Word* const line = static_cast<Word*>(slab.dense) + piece.line * slab.pitch;
  const auto width = static_cast<unsigned>(slab.width);
  for (unsigned i = threadIdx.x % warp_size; i < (end - begin) * width; i += warp_size) {
    const Int k = begin + i / width;
    const Int column = slab.indices.index(k) * width + i % width;
    if (column < low || column >= high) continue;
    move(values[k * slab.strides[0] + i % width * slab.strides[2]],
         line[column - slab.first_column]);
  }
}

/// A copy between matrices with any strides, along the lines of the target.
struct StartingValues {
  StartingValues() = default;
  StartingValues(const View& source, const View& target) : from(source.data), to(target.data) {
    const int along = is_column_major(target) || target.shape[1] == 1 ? 0 : 1;
    lines = target.shape[1 - along];
    length = target.shape[along];
    for (const int d : {0, 1}) {
      from_strides[d] = source.strides[d == 0 ? 1 - along : along];
      to_strides[d] = target.strides[d == 0 ? 1 - along : along];
    }
  }

  __host__ __device__ Int pieces() const { return lines * ceil_div(length, piece_length); }

  const void* from = nullptr;
  void* to = nullptr;
  Int lines = 0, length = 0;
  Int from_strides[2] = {}, to_strides[2] = {};
};

/// The warps after the slab's put the addend into the result, which saves a launch.
template <class Word>
__global__ void expand_kernel(const __grid_constant__ Slab slab,
                              const __grid_constant__ StartingValues start) {
  const Int warp = thread_number() / warp_size;
  const Int lane = threadIdx.x % warp_size;
  const bool expands = warp < slab.pieces();
  const Piece piece(warp, slab.columns);
  if (expands) {
    constexpr int size = Vector<Word>::size;
    Word* const line = static_cast<Word*>(slab.dense) + piece.line * slab.pitch;
    for (Int j = piece.begin + lane * size; j < piece.end; j += Int{warp_size} * size) {
      *reinterpret_cast<Vector<Word>*>(line + j) = {};
    }
  } else if (warp - slab.pieces() < start.pieces()) {
    const Piece own(warp - slab.pieces(), start.length);
    const Word* from = static_cast<const Word*>(start.from) + own.line * start.from_strides[0];
    Word* to = static_cast<Word*>(start.to) + own.line * start.to_strides[0];
    for (Int j = own.begin + lane; j < own.end; j += warp_size) {
      to[j * start.to_strides[1]] = from[j * start.from_strides[1]];
    }
  }
  __syncthreads();
  if (expands) for_each_stored<Word>(slab, piece, [](Word stored, Word& dense) { dense = stored; });
}

template <class Word>
__global__ void sample_kernel(const __grid_constant__ Slab slab) {
  const Int warp = thread_number() / warp_size;
  if (warp >= slab.pieces()) return;
  for_each_stored<Word>(slab, Piece(warp, slab.columns),
                        [](Word& stored, Word dense) { stored = dense; });
}

template <class Body>
void with_floating_word(DType dtype, const Body& body) {
  if (is_half(dtype)) return body(std::uint16_t{});
  dtype == float32 ? body(std::uint32_t{}) : body(std::uint64_t{});
}

View rows_of(const View& matrix, Int first, Int count) {
  return {matrix.as<char>() + first * matrix.strides[0] * element_size(matrix.dtype),
          matrix.dtype,
          {count, matrix.shape[1]},
          matrix.strides};
}

/// Calls `body(slab, first, count)` for the rows of A that each slab takes.
template <class Body>
void for_each_slab(Gpu& gpu, const BlockMatrix& a, const Body& body) {
  const Int rows = a.block_rows() * a.height();
  const Int lines = slab_lines(gpu, rows, a.block_columns() * a.width(), a.blocks.dtype);
  const Slab largest(a, 0, lines, nullptr);
  const DeviceArray memory(gpu, a.blocks.dtype, {largest.rows, largest.pitch});
  for (Int first = 0; first < rows; first += lines) {
    const Int count = std::min(lines, rows - first);
    body(Slab(a, first, count, memory.data()), first, count);
  }
}

}  // namespace

void Gpu::expanded_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue,
                        const View& y) {
  if (!suits_blas(y)) {
    const DeviceArray packed(*this, y.dtype, y.shape);
    expanded_spmm(a, x, epilogue, packed.view());
    return copy(packed.view(), y);
  }
  if (!suits_blas(x)) return expanded_spmm(a, converted(*this, x, x.dtype).view(), epilogue, y);
  const bool adds = epilogue.addend.data != nullptr;
  for_each_slab(*this, a, [&](const Slab& slab, Int first, Int count) {
    const auto start = adds && first == 0 ? StartingValues(epilogue.addend, y) : StartingValues();
    with_floating_word(y.dtype, [&]<class Word>(Word) {
      launch(*this, expand_kernel<Word>, threads_for((slab.pieces() + start.pieces()) * warp_size),
             slab, start);
    });
    blas_product(slab.part_of(a), x, rows_of(y, first, count), epilogue.alpha,
                 adds ? epilogue.beta : 0);
  });
  mend_sums(*this, a, x, {}, epilogue, y);
}

void Gpu::expanded_sddmm(const View& u, const View& v, const BlockMatrix& out) {
  if (!suits_blas(v)) return expanded_sddmm(u, converted(*this, v, v.dtype).view(), out);
  for_each_slab(*this, out, [&](const Slab& slab, Int first, Int count) {
    blas_product(rows_of(u, first, count), swapped_sides(v), slab.part_of(out), 1, 0);
    with_floating_word(u.dtype, [&]<class Word>(Word) {
      launch(*this, sample_kernel<Word>, threads_for(slab.pieces() * warp_size), slab);
    });
  });
}

}  // namespace sievegrad::detail::gpu
