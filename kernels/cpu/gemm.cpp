// A block of b is packed into panels that stay in the second-level cache, and a few rows of a at a
// time, in the first-level cache, are multiplied with each panel. Halves are converted while they
// are packed, and their sums are staged in float32.

#include "gemm.h"

#include <sievegrad/core/detail/host_buffer.h>

#include "cpu_backend.h"
#include "packing.h"
#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

/// The inner dimension is summed in blocks of at most this many words, whatever the machine or
/// thread count.
constexpr Int deepest_block = 512;
/// Where b is read in place, a block's rows are as many streams for the prefetcher to follow.
constexpr Int deepest_unpacked_block = 32;
/// Rows of a that are packed together, and rows of c that are finished together.
constexpr Int packed_rows = 8 * gemm_tile_rows;
/// The rows and the columns of c that one task stages, at most.
constexpr Int largest_staged_side = 1024;
/// Multiply-adds that take as long as one simple element.
constexpr Int products_per_element = 8;

struct Factors {
  Matrix a;
  Matrix b;
  Matrix c;
};

Factors item_of(const DenseProduct& batch, Int i) {
  Factors one{batch.a, batch.b, batch.c};
  one.a.data += i * batch.a_step;
  one.b.data += i * batch.b_step;
  one.c.data += i * one.c.rows * one.c.columns * one.c.size;
  return one;
}

/// A row vector times a matrix whose columns are contiguous.
void multiply_by_dots(const DenseProduct& batch) {
  const DotLoop loop = dot_loop(batch.dtype);
  const Int depth = batch.a.columns;
  const Int width = batch.c.columns;
  parallel_ranges(batch.count * width, depth, [&](Int begin, Int end) {
    while (begin < end) {
      const Factors item = item_of(batch, begin / width);
      const Int column = begin % width;
      const Matrix b = item.b.block(0, column, depth, end - begin).transposed();
      loop(b.panel(), b.rows, item.a.data, depth, item.c.data + column * b.size);
      begin += b.rows;
    }
  });
}

class BlockedProduct {
 public:
  explicit BlockedProduct(const DenseProduct& batch)
      : batch_(batch),
        packing_(batch.dtype,
                 batch.dtype == bfloat16 && !batch.fill_a && !batch.fill_b && multiplies_pairs()),
        loop_(gemm_loop(packing_.word)),
        stages_c_(is_half(batch.dtype) || batch.take_c) {
    const Matrix& b = batch.b;
    const Int lanes = packing_.lanes;
    panel_width_ = std::min(register_budget(packing_.sum_dtype).gemm_vectors * lanes,
                            round_up(b.columns, lanes));
    // Packing pays only if several tiles use the copy.
    packs_b_ = batch.fill_b || is_half(batch.dtype) || !b.has_contiguous_rows() ||
               batch.a.rows > 2 * gemm_tile_rows || b.columns < lanes;
    const Int words = packing_.depth_of(b.rows);
    const Int block_words =
        ceil_div(words, ceil_div(words, packs_b_ ? deepest_block : deepest_unpacked_block));
    depth_ = has_pairs() ? 2 * block_words : block_words;
    packs_a_ = batch.fill_a || !batch.a.has_contiguous_rows() ||
               (has_pairs() ? b.rows % 2 != 0 : is_half(batch.dtype));
    panel_bytes_ = block_words * panel_width_ * packing_.size;
    a_pitch_ = round_up(block_words * packing_.size, 2 * cache_line) +
               cache_line;  // An odd count of lines.
  }

  void run() const {
    const Matrix& c = batch_.c;
    const Int work = batch_.count * std::max(c.rows, gemm_tile_rows) * c.columns;
    const int threads = threads_for(work * ceil_div(batch_.a.columns, products_per_element));
    const Int panels = ceil_div(c.columns, panel_width_);
    const Int tiles = ceil_div(c.rows, gemm_tile_rows);
    Int across = ceil_div(panels, std::max<Int>(cache_sizes().level2 / 2 / panel_bytes_, 1));
    if (stages_c_) across = std::max(across, ceil_div(c.columns, largest_staged_side));
    // Threads that share columns each pack them, so the longer side is split first.
    if (c.columns >= c.rows && batch_.count < threads) {
      across = std::min(panels, round_up(across, threads));
    }
    const Int pieces = stages_all_rows() ? ceil_div(c.rows, largest_staged_side) : 1;
    const Int blocks = batch_.count * across * pieces;
    const bool balanced = blocks % threads == 0 || blocks >= Int{8} * threads;
    const Int down = balanced ? pieces : std::min(tiles, round_up(pieces, threads));

    const Int b_bytes = round_up(ceil_div(panels, across) * panel_bytes_, cache_line);
    const Int a_bytes = packs_a_ ? (has_pairs() ? 2 : 1) * packed_rows * a_pitch_ : 0;
    const Int staged_rows =
        stages_all_rows() ? ceil_div(tiles, down) * gemm_tile_rows : packed_rows;
    const Int c_bytes =
        stages_c_ ? staged_rows * ceil_div(panels, across) * panel_width_ * packing_.size : 0;
    const Int own_bytes = round_up(b_bytes + a_bytes + c_bytes, cache_line);
    const HostBuffer<char> scratch(threads * own_bytes);
    parallel_for(threads, batch_.count * across * down, [&](Int task, int thread) {
      const Int i = task / across % down;
      const Int j = task % across;
      const Int row = tiles * i / down * gemm_tile_rows;
      const Int column = panels * j / across * panel_width_;
      const Int bottom = std::min(tiles * (i + 1) / down * gemm_tile_rows, c.rows);
      const Int right = std::min(panels * (j + 1) / across * panel_width_, c.columns);
      char* own = scratch.data() + thread * own_bytes;
      const Task block{item_of(batch_, task / across / down),
                       row,
                       column,
                       bottom - row,
                       right - column,
                       own,
                       own + b_bytes,
                       own + b_bytes + a_bytes,
                       thread};
      for (Int k = 0; k < batch_.a.columns; k += depth_) multiply_block(block, k);
    });
  }

 private:
  /// A block of c, and a thread's scratch space.
  struct Task {
    Factors item;
    Int row;
    Int column;
    Int rows;
    Int columns;
    char* b_space;
    char* a_space;
    char* c_space;
    int thread;
  };

  bool has_pairs() const { return packing_.word == PackedWord::Pair; }
  /// Sums that take several blocks of the inner dimension wait between them.
  bool stages_all_rows() const { return stages_c_ && depth_ < batch_.a.columns; }

  /// Where the loop reads the panel of `b` from column `j` on. Only packed panels can be read past
  /// a ragged edge.
  Panel panel_of(const Task& task, const Matrix& b, Int j) const {
    if (!packs_b_ && std::min(panel_width_, b.columns - j) % packing_.lanes == 0) {
      return {b.data + j * b.size, b.row_step};
    }
    return {task.b_space + j / panel_width_ * panel_bytes_, panel_width_ * packing_.size};
  }

  void pack_b(const Task& task, const Matrix& b, Int k) const {
    if (batch_.fill_b) {
      return batch_.fill_b(
          {k, task.column, b.rows, b.columns, panel_of(task, b, 0), panel_width_, panel_bytes_});
    }
    for (Int j = 0; j < b.columns; j += panel_width_) {
      const Matrix part = b.block(0, j, b.rows, panel_width_);
      if (const Panel to = panel_of(task, b, j); to.data != part.data) packing_.pack(part, to);
    }
  }

  /// Where the loop reads `height` rows of a.
  Panel rows_of_a(const Task& task, Int row, Int height, Int k) const {
    const Matrix a = task.item.a.block(row, k, height, depth_);
    if (!packs_a_) return a.panel();
    const Int size = packing_.size;
    const Matrix words{task.a_space, height, packing_.depth_of(a.columns), a_pitch_, size, size};
    if (batch_.fill_a) {
      batch_.fill_a({row, k, height, a.columns, words.panel(), a.columns, 0});
    } else if (has_pairs()) {
      // Pairs form down the columns of the transpose, and are then transposed whole.
      const Matrix pairs =
          words.transposed().laid_on({words.panel().row(packed_rows), packed_rows * size});
      packing_.pack(a.transposed(), pairs.panel());
      copy_matrix(pairs.transposed(), words);
    } else {
      convert_matrix(a, packing_.dtype, words, packing_.sum_dtype);
    }
    return words.panel();
  }

  void multiply_block(const Task& task, Int k) const {
    const Matrix b = task.item.b.block(k, task.column, depth_, task.columns);
    const Int size = packing_.size;
    const Int staged_pitch = task.columns * size;
    pack_b(task, b, k);
    // Rows that are packed a tile at a time come from memory while the tile before is multiplied.
    const bool by_tiles = batch_.fill_a || (!has_pairs() && batch_.a.has_contiguous_rows());
    const Int step = by_tiles ? gemm_tile_rows : packed_rows;
    for (Int first = 0; first < task.rows; first += packed_rows) {
      const Int height = std::min(packed_rows, task.rows - first);
      Panel a;
      const Matrix c = task.item.c.block(task.row + first, task.column, height, task.columns);
      const Panel sums =
          stages_c_
              ? Panel{task.c_space + (stages_all_rows() ? first : 0) * staged_pitch, staged_pitch}
              : c.panel();
      for (Int i = 0; i < height; i += gemm_tile_rows) {
        if (i % step == 0) a = rows_of_a(task, task.row + first + i, std::min(step, height - i), k);
        for (Int j = 0; j < b.columns; j += panel_width_) {
          loop_({.a = {a.row(i % step), a.pitch},
                 .b = panel_of(task, b, j),
                 .c = {sums.row(i) + j * size, sums.pitch},
                 .rows = std::min(gemm_tile_rows, height - i),
                 .columns = std::min(panel_width_, b.columns - j),
                 .depth = packing_.depth_of(b.rows),
                 .accumulate = k > 0});
        }
      }
      if (!stages_c_ || k + b.rows < batch_.a.columns) continue;
      if (batch_.take_c) {
        batch_.take_c(task.row + first, task.column,
                      {sums.data, height, c.columns, sums.pitch, size, size}, task.thread);
      } else {
        packing_.unpack(sums, c);
      }
    }
  }

  const DenseProduct& batch_;
  Packing packing_;
  GemmLoop loop_;
  bool stages_c_;
  bool packs_a_;
  bool packs_b_;
  Int panel_width_;
  Int depth_;  ///< Of a block, in elements.
  Int panel_bytes_;
  Int a_pitch_;
};

}  // namespace

void multiply_dense(const DenseProduct& product) { BlockedProduct(product).run(); }

void CpuBackend::gemm(const View& a, const View& b, const View& out) {
  if (!is_floating_point(a.dtype)) return ReferenceBackend::gemm(a, b, out);
  if (a.shape[2] == 0) return fill(0, out);
  const Int size = element_size(a.dtype);
  DenseProduct batch{a.dtype,      Matrix::of(a),       Matrix::of(b),      Matrix::of(out),
                     out.shape[0], a.strides[0] * size, b.strides[0] * size};
  if (batch.c.columns == 1) {  // A matrix times a vector, as the transposes in the other order.
    batch.a = std::exchange(batch.b, batch.a.transposed()).transposed();
    batch.c = batch.c.transposed();
    std::swap(batch.a_step, batch.b_step);
  }
  if (batch.c.rows == 1 && !is_half(a.dtype) && batch.a.has_contiguous_rows() &&
      batch.b.row_step == size) {
    return multiply_by_dots(batch);
  }
  multiply_dense(batch);
}

}  // namespace sievegrad::detail::tuned
