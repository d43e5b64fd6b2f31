// The dense columns are cut into tiles of a few vectors, and a panel of tiles is packed at a time.
// A strip of the sparse rows is summed against each tile in scratch space, and then written out.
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
        vectors_(ceil_div(x_.columns, packing_.lanes)),
        tiles_(ceil_div(vectors_, chosen.tile.vectors)),
        tile_pitch_(ceil_div(vectors_, tiles_) * packing_.vector_bytes),
        tile_bytes_(round_up(packing_.depth_of(x_.rows) * tile_pitch_, cache_line)),
        threads_(threads_for_blocks(a, vectors_)) {
    const Int balanced = threads_ == 1 ? y_.rows : round_up(ceil_div(y_.rows, 2 * threads_), 16);
    const Int strip = std::min({chosen.strip, balanced, y_.rows});
    strip_rows_ = strip < a.height() ? strip : strip / a.height() * a.height();
    strip_bytes_ = round_up(strip_rows_ * tile_pitch_, cache_line);
    prepare_blocks();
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
      // Row-major columns are packed a few rows at a time, so that each is read in one stream.
      const Int piece = x_.has_contiguous_rows() && count > 1 ? 16 : 512;
      parallel_for(team.threads, ceil_div(x_.rows, piece), [&](Int task, int) {
        for (Int t = 0; t < count; ++t) {
          const Panel to{space + t * tile_bytes_, vectors_in(first + t) * packing_.vector_bytes};
          packing_.pack(part_of(x_, first + t, task * piece, piece),
                        {to.row(packing_.depth_of(task * piece)), to.pitch});
        }
      });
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
  /// Blocks are read where they are, unless they must be widened or their pairs brought together.
  void prepare_blocks() {
    const View& blocks = a_.blocks;
    const bool row_major = blocks.is_contiguous();
    depth_ = packing_.depth_of(a_.width());
    row_step_ = packing_.size * (row_major ? depth_ : 1);
    depth_step_ = packing_.size * (row_major ? 1 : a_.height());
    block_bytes_ = a_.height() * depth_ * packing_.size;
    blocks_ = blocks.as<char>();
    if (blocks.numel() == 0 || (chosen_.pairs ? row_major : blocks.dtype == packing_.sum_dtype))
      return;
    converted_ = HostBuffer<char>(a_.pattern.stored * block_bytes_);
    blocks_ = converted_.data();
    if (!chosen_.pairs) {
      return cpu_backend().copy({blocks.data, blocks.dtype, blocks.numel(), 1},
                                {converted_.data(), float32, blocks.numel(), 1});
    }
    parallel_ranges(a_.pattern.stored, a_.height() * depth_, [&](Int begin, Int end) {
      interleave_loop()({blocks.as<char>() + begin * block_bytes_, depth_step_ / 2},
                        (end - begin) * depth_, a_.height(),
                        {converted_.data() + begin * block_bytes_, depth_step_});
    });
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
    const Int most_terms = std::clamp<Int>(chosen_.depth / depth_, 1, terms.size());
    Int block_row = first_row / a_.height();
    for (Int row = first_row; row < end_row; ++block_row) {
      const Int top = block_row * a_.height();
      const Int bottom = std::min(top + a_.height(), end_row);
      const Int begin = rows_.start(block_row);
      const Int end = rows_.start(block_row + 1);
      if (begin == end) std::memset(sums + (row - first_row) * pitch, 0, (bottom - row) * pitch);
      for (Int k = begin; k < end; k += most_terms) {
        const Int count = std::min(most_terms, end - k);
        for (Int t = 0; t < count; ++t) {
          terms[t] = {rows_.block(k + t) * block_bytes_, rows_.column(k + t) * depth_ * pitch};
        }
        for (Int i = row; i < bottom; i += chosen_.tile.rows) {
          const Int height = std::min(chosen_.tile.rows, bottom - i);
          loops[height]({.terms = std::span(terms).first(count),
                         .a = blocks_ + (i - top) * row_step_,
                         .a_row_step = row_step_,
                         .a_depth_step = depth_step_,
                         .depth = depth_,
                         .rows = height,
                         .b = packed,
                         .c = sums + (i - first_row) * pitch,
                         .accumulate = k > begin});
        }
      }
      row = bottom;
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
  Int vectors_;
  Int tiles_;
  Int tile_pitch_;  ///< Of the widest tile.
  Int tile_bytes_;
  int threads_;
  Int strip_rows_;
  Int strip_bytes_;
  // The blocks in words. Steps count bytes.
  HostBuffer<char> converted_;
  const char* blocks_ = nullptr;
  Int depth_ = 0;
  Int row_step_ = 0;
  Int depth_step_ = 0;
  Int block_bytes_ = 0;
};

}  // namespace

void CpuBackend::block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue,
                            const View& y, Tuning tuning) {
  BlockProduct(a, x, epilogue, y, block_parameters(BlockKernel::Spmm, a, x, tuning)).run();
}

}  // namespace sievegrad::detail::tuned
