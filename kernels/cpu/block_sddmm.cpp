// A block of u v^T is a sum of outer products, one for each dense column. The columns are taken a
// chunk at a time: all of v's is packed, and each band of u's rows meets the parts of it that its
// blocks name. Very wide operands are cut into splits, whose count the threads have no part in, and
// whose sums are added in order.
//
// Neighbouring blocks of a row share each loaded number.

#include <cstring>

#include "block_product.h"
#include "cpu_backend.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

class SampledBlockProduct {
 public:
  SampledBlockProduct(const View& u, const View& v, const BlockMatrix& out,
                      const BlockParameters& chosen)
      : out_(out),
        rows_(out),
        u_(Matrix::of(u).transposed()),
        v_(Matrix::of(v).transposed()),
        chosen_(chosen),
        packing_(u.dtype, chosen.pairs),
        chunks_(ceil_div(packing_.depth_of(u_.rows), chosen.depth)),
        chunk_(round_up(ceil_div(u_.rows, chunks_), 2)),
        band_rows_(outer_pitch / packing_.size),
        bands_per_block_(ceil_div(out.height(), band_rows_)),
        vectors_per_block_(ceil_div(out.width(), packing_.lanes)),
        // An odd count of lines, so that they start in different sets of the cache.
        packed_vector_bytes_(
            round_up(packing_.depth_of(chunk_) * packing_.vector_bytes, 2 * cache_line) +
            cache_line),
        threads_(threads_for_blocks(out, ceil_div(u_.rows, packing_.lanes))) {
    chunks_ = ceil_div(u_.rows, chunk_);
    for (Int vectors = 1; vectors <= chosen.tile.vectors; ++vectors) {
      for (Int rows = 1; rows <= chosen.tile.rows; ++rows) {
        loops_[vectors][rows] = outer_tile_loop(packing_.word, {rows, vectors});
      }
    }
  }

  void run() const {
    const Int splits = std::min(chosen_.splits, chunks_);
    const Int entries = out_.blocks.numel();
    const bool in_place = splits == 1 && packing_.dtype == packing_.sum_dtype;
    const HostBuffer<char> partial(in_place ? 0 : splits * entries * packing_.size);
    char* sums = in_place ? out_.blocks.as<char>() : partial.data();

    const Int v_bytes = out_.block_columns() * vectors_per_block_ * packed_vector_bytes_;
    const Int band_bytes = (packing_.depth_of(chunk_) + 1) * outer_pitch;
    const bool apart = deals_evenly(splits, threads_) && v_bytes <= 4 * cache_sizes().level2;
    const HostBuffer<char> packed_v((apart ? threads_ : 1) * v_bytes);
    const HostBuffer<char> bands(threads_ * band_bytes);
    share_out(splits, threads_, apart, [&](Int split, Team team) {
      const Int first = chunks_ * split / splits;
      for (Int chunk = first; chunk < chunks_ * (split + 1) / splits; ++chunk) {
        const Chunk job{u_.block(chunk * chunk_, 0, chunk_, u_.columns),
                        packed_v.data() + team.first * v_bytes,
                        sums + split * entries * packing_.size, chunk > first};
        pack_v(v_.block(chunk * chunk_, 0, chunk_, v_.columns), job.v, team.threads);
        parallel_for(team.threads, out_.block_rows() * bands_per_block_, [&](Int band, int thread) {
          multiply_band(job, band, bands.data() + (team.first + thread) * band_bytes);
        });
      }
    });
    if (in_place) return;
    const View total{sums, packing_.sum_dtype, entries, 1};
    for (Int split = 1; split < splits; ++split) {
      const View part{sums + split * entries * packing_.size, total.dtype, entries, 1};
      cpu_backend().binary(BinaryOp::Add, total, part, total);
    }
    cpu_backend().copy(total, {out_.blocks.data, packing_.dtype, entries, 1});
  }

 private:
  struct Chunk {
    Matrix u;
    char* v;
    char* sums;
    bool accumulate;
  };

  Int columns_in(Int vector) const {
    return std::min(packing_.lanes, out_.width() - vector * packing_.lanes);
  }

  void pack_v(const Matrix& v, char* to, int threads) const {
    parallel_for(threads, out_.block_columns(), [&](Int column, int) {
      for (Int i = 0; i < vectors_per_block_; ++i) {
        packing_.pack(
            v.block(0, column * out_.width() + i * packing_.lanes, v.rows, columns_in(i)),
            {to + (column * vectors_per_block_ + i) * packed_vector_bytes_, packing_.vector_bytes});
      }
    });
  }

  void multiply_band(const Chunk& job, Int band, char* packed_u) const {
    const Int block_row = band / bands_per_block_;
    const Int top = band % bands_per_block_ * band_rows_;
    const Int height = std::min(band_rows_, out_.height() - top);
    Int k = rows_.start(block_row);
    Int left = (rows_.start(block_row + 1) - k) * vectors_per_block_;
    if (left == 0) return;
    const Int first_row = block_row * out_.height() + top;
    packing_.pack(job.u.block(0, first_row, job.u.rows, height), {packed_u, outer_pitch});

    const Int c_pitch = out_.width() * packing_.size;
    std::array<OuterColumns, widest_tile> columns;
    Panel ahead{packed_u, 0};
    if (job.u.has_contiguous_rows() && first_row + height < job.u.columns) {
      ahead = {job.u.data + (first_row + height) * job.u.size, job.u.row_step};
    }
    // Groups are of even size, since a lone vector cannot keep the processor busy.
    for (Int groups = ceil_div(left, chosen_.tile.vectors), vector = 0; groups > 0; --groups) {
      const Int count = ceil_div(left, groups);
      left -= count;
      for (Int i = 0; i < count; ++i) {
        columns[i] = {
            job.v + (rows_.column(k) * vectors_per_block_ + vector) * packed_vector_bytes_,
            job.sums + rows_.block(k) * out_.height() * c_pitch + vector * packing_.vector_bytes,
            columns_in(vector)};
        if (++vector < vectors_per_block_) continue;
        vector = 0;
        ++k;
      }
      for (Int i = 0; i < height; i += chosen_.tile.rows) {
        const Int rows = std::min(chosen_.tile.rows, height - i);
        const bool is_last = groups == 1 && i + rows == height;
        loops_[count][rows]({.a = packed_u + i * packing_.size,
                             .columns = columns.data(),
                             .depth = packing_.depth_of(job.u.rows),
                             .rows = rows,
                             .c_offset = (top + i) * c_pitch,
                             .c_pitch = c_pitch,
                             .accumulate = job.accumulate,
                             .ahead = is_last ? ahead : Panel{packed_u, 0}});
      }
    }
  }

  const BlockMatrix& out_;
  BlockRows rows_;
  // Transposed, so that their rows are summed over.
  Matrix u_;
  Matrix v_;
  BlockParameters chosen_;
  Packing packing_;
  Int chunks_;
  Int chunk_;  ///< Dense columns in each.
  Int band_rows_;
  Int bands_per_block_;
  Int vectors_per_block_;
  Int packed_vector_bytes_;  ///< One vector's width of v, through a whole chunk.
  int threads_;
  std::array<std::array<OuterTileLoop, tallest_tile + 1>, widest_tile + 1> loops_{};
};

}  // namespace

void CpuBackend::block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning tuning) {
  if (u.shape[1] == 0) return fill(0, out.blocks);
  SampledBlockProduct(u, v, out, block_parameters(BlockKernel::Sddmm, out, v, tuning)).run();
}

}  // namespace sievegrad::detail::tuned
