// A block of b is packed into panels that stay in the second-level cache, and a few rows of a at a
// time, in the first-level cache, are multiplied with each panel.

#include "cpu_backend.h"
#include "matrix.h"
#include "parallel.h"
#include "processor.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

/// The inner dimension is summed in blocks of at most this, whatever the machine or thread count.
constexpr Int deepest_block = 512;
/// Where b is read in place, a block's rows are as many streams for the prefetcher to follow.
constexpr Int deepest_unpacked_block = 32;
/// Rows of a that are packed together if they are not contiguous.
constexpr Int packed_rows = 8 * gemm_tile_rows;
/// Multiply-adds that take as long as one simple element.
constexpr Int products_per_element = 8;

/// c = a b for each item of a batch.
struct Batch {
  DType dtype;
  Int count;
  Matrix a;
  Matrix b;
  Matrix c;
  Int a_step;
  Int b_step;

  Batch item(Int i) const {
    Batch one = *this;
    one.a.data += i * a_step;
    one.b.data += i * b_step;
    one.c.data += i * c.rows * c.columns * c.size;
    return one;
  }
};

/// A row vector times a matrix whose columns are contiguous.
void multiply_by_dots(const Batch& batch) {
  const DotLoop loop = dot_loop(batch.dtype);
  const Int depth = batch.a.columns;
  const Int width = batch.c.columns;
  parallel_ranges(batch.count * width, depth, [&](Int begin, Int end) {
    while (begin < end) {
      const Batch item = batch.item(begin / width);
      const Int column = begin % width;
      const Matrix b = item.b.block(0, column, depth, end - begin).transposed();
      loop(b.panel(), b.rows, item.a.data, depth, item.c.data + column * b.size);
      begin += b.rows;
    }
  });
}

class BlockedProduct {
 public:
  explicit BlockedProduct(const Batch& batch)
      : batch_(batch), loop_(gemm_loop(batch.dtype)), budget_(register_budget(batch.dtype)) {
    const Matrix& b = batch.b;
    panel_width_ =
        std::min(budget_.gemm_vectors * budget_.lanes, round_up(b.columns, budget_.lanes));
    // Packing pays only if several tiles use the copy.
    packs_b_ =
        !b.has_contiguous_rows() || batch.a.rows > 2 * gemm_tile_rows || b.columns < budget_.lanes;
    depth_ = ceil_div(b.rows, ceil_div(b.rows, packs_b_ ? deepest_block : deepest_unpacked_block));
    panel_bytes_ = depth_ * panel_width_ * b.size;
    a_pitch_ = round_up(depth_ * b.size, 2 * cache_line) + cache_line;  // An odd count of lines.
  }

  void run() const {
    const Matrix& c = batch_.c;
    const Int work = batch_.count * std::max(c.rows, gemm_tile_rows) * c.columns;
    const int threads = threads_for(work * ceil_div(batch_.a.columns, products_per_element));
    const Int panels = ceil_div(c.columns, panel_width_);
    const Int tiles = ceil_div(c.rows, gemm_tile_rows);
    Int across = ceil_div(panels, std::max<Int>(cache_sizes().level2 / 2 / panel_bytes_, 1));
    // Threads that share columns each pack them, so the longer side is split first.
    if (c.columns >= c.rows && batch_.count < threads) {
      across = std::min(panels, round_up(across, threads));
    }
    const Int blocks = batch_.count * across;
    const bool balanced = blocks % threads == 0 || blocks >= Int{8} * threads;
    const Int down = balanced ? 1 : std::min<Int>(tiles, threads);

    const Int b_bytes = round_up(ceil_div(panels, across) * panel_bytes_, cache_line);
    const Int own_bytes = b_bytes + (batch_.a.has_contiguous_rows() ? 0 : packed_rows * a_pitch_);
    const HostBuffer<char> scratch(threads * own_bytes);
    parallel_for(threads, blocks * down, [&](Int task, int thread) {
      const Int i = task / across % down;
      const Int j = task % across;
      const Int row = tiles * i / down * gemm_tile_rows;
      const Int column = panels * j / across * panel_width_;
      const Int height = tiles * (i + 1) / down * gemm_tile_rows - row;
      const Int width = panels * (j + 1) / across * panel_width_ - column;
      const Batch item = batch_.item(task / across / down);
      char* own = scratch.data() + thread * own_bytes;
      for (Int k = 0; k < item.a.columns; k += depth_) {
        multiply_block(item.a.block(row, k, height, depth_), item.b.block(k, column, depth_, width),
                       item.c.block(row, column, height, width), k > 0, own, own + b_bytes);
      }
    });
  }

 private:
  /// Only packed panels can be read past a ragged edge.
  bool is_packed(const Matrix& panel) const {
    return packs_b_ || panel.columns % budget_.lanes != 0;
  }

  void multiply_block(const Matrix& a, const Matrix& b, const Matrix& c, bool accumulate,
                      char* b_space, char* a_space) const {
    const Int pitch = panel_width_ * b.size;
    for (Int j = 0; j < b.columns; j += panel_width_) {
      const Matrix panel = b.block(0, j, depth_, panel_width_);
      if (is_packed(panel)) pack(panel, {b_space + j * depth_ * b.size, pitch});
    }
    for (Int first = 0; first < a.rows; first += packed_rows) {
      Matrix rows = a.block(first, 0, packed_rows, depth_);
      if (!batch_.a.has_contiguous_rows()) {
        const Matrix packed = rows.laid_on({a_space, a_pitch_});
        copy_matrix(std::exchange(rows, packed), packed);
      }
      for (Int i = 0; i < rows.rows; i += gemm_tile_rows) {
        for (Int j = 0; j < b.columns; j += panel_width_) {
          const Matrix panel = b.block(0, j, depth_, panel_width_);
          loop_(
              {.a = {rows.panel().row(i), rows.row_step},
               .b = is_packed(panel) ? Panel{b_space + j * depth_ * b.size, pitch} : panel.panel(),
               .c = {c.panel().row(first + i) + j * c.size, c.row_step},
               .rows = std::min(gemm_tile_rows, rows.rows - i),
               .columns = panel.columns,
               .depth = b.rows,
               .accumulate = accumulate});
        }
      }
    }
  }

  Batch batch_;
  GemmLoop loop_;
  RegisterBudget budget_;
  bool packs_b_;
  Int panel_width_;
  Int depth_;
  Int panel_bytes_;
  Int a_pitch_;
};

}  // namespace

void CpuBackend::gemm(const View& a, const View& b, const View& out) {
  if (!is_floating_point(a.dtype)) return ReferenceBackend::gemm(a, b, out);
  if (a.shape[2] == 0) return fill(0, out);
  if (is_half(a.dtype)) {
    return through_float32(
        [&](Widening& wide) { gemm(wide.input(a), wide.input(b), wide.output(out)); });
  }
  const Int size = element_size(a.dtype);
  Batch batch{a.dtype,         out.shape[0],        Matrix::of(a),      Matrix::of(b),
              Matrix::of(out), a.strides[0] * size, b.strides[0] * size};
  if (batch.c.columns == 1) {  // A matrix times a vector, as the transposes in the other order.
    batch = {
        a.dtype,      batch.count, batch.b.transposed(), batch.a.transposed(), batch.c.transposed(),
        batch.b_step, batch.a_step};
  }
  if (batch.c.rows == 1 && batch.a.has_contiguous_rows() && batch.b.row_step == size) {
    return multiply_by_dots(batch);
  }
  BlockedProduct(batch).run();
}

}  // namespace sievegrad::detail::tuned
