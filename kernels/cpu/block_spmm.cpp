// The dense columns are cut into tiles of a few vectors, and a panel of tiles is packed at a time.
// A strip of the sparse rows is summed against each tile in scratch space, and then written out.
// A few columns, too few for a vector, are summed one by one instead.
// An element's terms are added from left to right, in groups that the threads have no part in.

#include <cstring>

#include "block_product.h"
#include "cpu_backend.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

class BlockProduct {
 public:
  BlockProduct(const BlockMatrix& a, const View& x, const Epilogue& epilogue, const View& y,
               const BlockParameters& chosen)
      : a_(a),
        rows_(a),
        epilogue_(epilogue),
        x_(Matrix::of(x)),
        y_(Matrix::of(y)),
        chosen_(chosen),
        packing_(x.dtype, chosen.pairs),
        blocks_(a.blocks, packing_),
        narrow_(is_narrow()),
        column_loop_(sum_column_loop(packing_.word, blocks_.row_major)),
        vectors_(ceil_div(x_.columns, packing_.lanes)),
        tiles_(ceil_div(vectors_, chosen.tile.vectors)),
        tile_pitch_(ceil_div(vectors_, tiles_) * packing_.vector_bytes),
        tile_bytes_(round_up(
            packing_.depth_of(x_.rows) * (narrow_ ? x_.columns * packing_.size : tile_pitch_),
            cache_line)),
        threads_(threads_for_blocks(a, vectors_)) {
    const Int balanced =
        threads_ == 1 ? y_.rows : round_up(ceil_div(y_.rows, Int{2} * threads_), 16);
    const Int strip = std::min({chosen.strip, balanced, y_.rows});
    strip_rows_ = strip < a.height() ? strip : strip / a.height() * a.height();
    strip_bytes_ = round_up(strip_rows_ * tile_pitch_, cache_line);
  }

  void run() const {
    const Int panels = ceil_div(tiles_, chosen_.panel);
    const Int panel_bytes = ceil_div(tiles_, panels) * tile_bytes_;
    const bool apart = deals_evenly(panels, threads_) && panel_bytes <= 4 * cache_sizes().level2;
    const HostBuffer<char> packed((apart ? threads_ : 1) * panel_bytes);
    const HostBuffer<char> strips(Int{2} * threads_ * strip_bytes_);
    share_out(panels, threads_, apart, [&](Int panel, Team team) {
      const Int first = tiles_ * panel / panels;
      const Int count = tiles_ * (panel + 1) / panels - first;
      char* space = packed.data() + team.first * panel_bytes;
      if (narrow_) {
        pack_columns(space);
      } else {
        pack_panel(first, count, space, team.threads);
      }
      parallel_for(team.threads, ceil_div(y_.rows, strip_rows_), [&](Int strip, int thread) {
        char* sums = strips.data() + Int{2} * (team.first + thread) * strip_bytes_;
        for (Int t = 0; t < count; ++t) {
          sum_strip(first + t, strip * strip_rows_, space + t * tile_bytes_, sums);
          write_strip(first + t, strip * strip_rows_, sums, sums + strip_bytes_);
        }
      });
    });
  }

 private:
  /// Whether vectors are better filled along the blocks than across the dense columns.
  bool is_narrow() const {
    const Int side = blocks_.row_major ? blocks_.depth : a_.height();
    return 3 * x_.columns * round_up(side, packing_.lanes) <= side * packing_.lanes;
  }

  void pack_panel(Int first, Int count, char* space, int threads) const {
    // Row-major columns are packed a few rows at a time, so that each is read in one stream.
    const Int piece = x_.has_contiguous_rows() && count > 1 ? 16 : 512;
    parallel_for(threads, ceil_div(x_.rows, piece), [&](Int task, int) {
      for (Int t = 0; t < count; ++t) {
        const Panel to{space + t * tile_bytes_, vectors_in(first + t) * packing_.vector_bytes};
        packing_.pack(part_of(x_, first + t, task * piece, piece),
                      {to.row(packing_.depth_of(task * piece)), to.pitch});
      }
    });
  }

  /// Each dense column without gaps, one after another.
  void pack_columns(char* space) const {
    const Int size = packing_.size;
    if (!chosen_.pairs) {
      return convert_matrix(x_, packing_.dtype,
                            {space, x_.rows, x_.columns, size, x_.rows * size, size},
                            packing_.sum_dtype);
    }
    copy_matrix(x_, {space, x_.rows, x_.columns, x_.size, x_.rows * x_.size, x_.size});
  }

  Int first_vector(Int tile) const { return vectors_ * tile / tiles_; }
  Int vectors_in(Int tile) const { return first_vector(tile + 1) - first_vector(tile); }

  Matrix part_of(const Matrix& matrix, Int tile, Int first_row, Int rows) const {
    return matrix.block(first_row, first_vector(tile) * packing_.lanes, rows,
                        vectors_in(tile) * packing_.lanes);
  }

  void sum_strip(Int tile, Int first_row, const char* packed, char* sums) const {
    const Int vectors = vectors_in(tile);
    const Int pitch = vectors * packing_.vector_bytes;
    const Int end_row = std::min(first_row + strip_rows_, y_.rows);
    std::array<SumTileLoop, tallest_tile + 1> loops{};
    for (Int rows = 1; rows <= chosen_.tile.rows; ++rows) {
      loops[rows] = sum_tile_loop(packing_.word, {rows, vectors});
    }
    std::array<BlockTerm, 128> terms;
    const Int most_terms = narrow_
                               ? std::ssize(terms)
                               : std::clamp<Int>(chosen_.depth / blocks_.depth, 1, terms.size());
    const Int term_bytes = blocks_.depth * (narrow_ ? packing_.size : pitch);
    Int block_row = first_row / a_.height();
    for (Int row = first_row; row < end_row; ++block_row) {
      const Int top = block_row * a_.height();
      const Int bottom = std::min(top + a_.height(), end_row);
      const Int begin = rows_.start(block_row);
      const Int end = rows_.start(block_row + 1);
      if (begin == end || narrow_)
        std::memset(sums + (row - first_row) * pitch, 0, (bottom - row) * pitch);
      for (Int k = begin; k < end; k += most_terms) {
        const Int count = std::min(most_terms, end - k);
        for (Int t = 0; t < count; ++t) {
          const Int later = std::min(k + t + most_terms, a_.pattern.stored - 1);
          terms[t] = {rows_.block(k + t) * blocks_.block_bytes, rows_.column(k + t) * term_bytes,
                      rows_.block(later) * blocks_.block_bytes};
        }
        const Int step = narrow_ ? packing_.lanes : chosen_.tile.rows;
        for (Int i = row; i < bottom; i += step) {
          const SumTile job{.terms = std::span(terms).first(count),
                            .a = blocks_.data + (i - top) * blocks_.row_step,
                            .a_row_step = blocks_.row_step,
                            .a_depth_step = blocks_.depth_step,
                            .depth = blocks_.depth,
                            .rows = std::min(step, bottom - i),
                            .b = packed,
                            .c = sums + (i - first_row) * pitch,
                            .accumulate = k > begin,
                            .ahead = blocks_.data + (i - top) * blocks_.depth * packing_.size};
          if (narrow_) {
            sum_columns(job);
          } else {
            loops[job.rows](job);
          }
        }
      }
      row = bottom;
    }
  }

  void sum_columns(SumTile job) const {
    for (Int j = 0; j < x_.columns; ++j) {
      column_loop_(job);
      job.b += packing_.depth_of(x_.rows) * packing_.size;
      job.c += packing_.size;
    }
  }

  void write_strip(Int tile, Int first_row, char* sums, char* spare) const {
    const Matrix out = part_of(y_, tile, first_row, strip_rows_);
    const Int size = packing_.size;
    const Int pitch = vectors_in(tile) * packing_.vector_bytes;
    Rescaling job{sums,    out.rows, vectors_in(tile), epilogue_.alpha, epilogue_.beta,
                  nullptr, false};
    if (epilogue_.addend.data != nullptr) {
      const Matrix addend = part_of(Matrix::of(epilogue_.addend), tile, first_row, strip_rows_);
      job.addend = spare;
      job.one_per_row = addend.column_step == 0;
      if (job.one_per_row) {
        convert_matrix(addend.block(0, 0, out.rows, 1).transposed(), packing_.dtype,
                       {spare, 1, out.rows, 0, size, size}, packing_.sum_dtype);
      } else {
        Packing(packing_.dtype, false).pack(addend, {spare, pitch});
      }
    }
    if (job.addend != nullptr || job.alpha != 1) rescale_loop(packing_.sum_dtype)(job);
    convert_matrix({sums, out.rows, out.columns, pitch, size, size}, packing_.sum_dtype, out,
                   packing_.dtype);
  }

  const BlockMatrix& a_;
  BlockRows rows_;
  const Epilogue& epilogue_;
  Matrix x_;
  Matrix y_;
  BlockParameters chosen_;
  Packing packing_;
  PackedBlocks blocks_;
  bool narrow_;
  SumTileLoop column_loop_;
  Int vectors_;
  Int tiles_;
  Int tile_pitch_;  ///< Of the widest tile.
  Int tile_bytes_;
  int threads_;
  Int strip_rows_;
  Int strip_bytes_;
};

}  // namespace

void CpuBackend::block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue,
                            const View& y, Tuning tuning) {
  BlockProduct(a, x, epilogue, y, block_parameters(BlockKernel::Spmm, a, x, tuning)).run();
}

}  // namespace sievegrad::detail::tuned
