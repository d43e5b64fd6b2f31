// Attention in memory that is linear in the length, after FlashAttention (Dao and others, 2022). A
// tile of queries meets its keys a tile at a time, on the dense product's inner loop. Forward keeps
// each query's largest score and sum, from which backward computes the weights again.

#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/host_buffer.h>

#include <cmath>
#include <cstring>

#include "cpu_backend.h"
#include "key_tiles.h"
#include "packing.h"
#include "parallel.h"
#include "processor.h"
#include "simd/attention_loops.h"

namespace sievegrad::detail::tuned {
namespace {

/// The arrays of backward. All but `dy` have the accumulation dtype.
struct TileGradients {
  View y, dy, dq, dk, dv;
};

/// One thread's scratch space, and its work on one tile of queries at a time.
template <class T>
class TileWorker {
 public:
  TileWorker(const AttentionTiles& job, RandomKey key)
      : job_(job),
        key_(key),
        packing_(job.q.dtype, false),
        width_(job.q.shape[3]),
        value_width_(job.v.shape[3]),
        panel_width_(register_budget(dtype_of<T>).gemm_vectors * packing_.lanes) {
    const Int keys = std::min(keys_per_tile, job.most_keys());
    const Int queries = std::min(queries_per_tile, job.most_queries());
    const std::array<std::tuple<Panel*, Int, Int>, 11> panels{
        {{&q_columns_, width_, queries},
         {&dy_columns_, value_width_, queries},
         {&q_rows_, queries, width_},
         {&dy_rows_, queries, value_width_},
         {&sums_, queries, value_width_},
         {&k_space_, keys, width_},
         {&v_space_, keys, value_width_},
         {&scores_, keys, queries},
         {&slopes_, keys, queries},
         {&kept_, keys, queries},
         {&seen_, keys, queries}}};
    Int bytes = 0;
    for (const auto& [panel, rows, columns] : panels) {
      // An odd count of lines spreads a column over the cache's sets.
      panel->pitch = (ceil_div(columns * packing_.size, cache_line) | 1) * cache_line;
      bytes += rows * panel->pitch;
    }
    memory_ = HostBuffer<char>(bytes);
    std::memset(memory_.data(), 0, bytes);  // The loops read lanes past the last column.
    for (char* next = memory_.data(); const auto& [panel, rows, columns] : panels) {
      panel->data = std::exchange(next, next + rows * panel->pitch);
    }
  }

  void forward(const QueryTile& tile, const View& y, T* statistics) {
    start(tile);
    tops_.fill(-INFINITY);
    totals_.fill(0);
    std::memset(sums_.data, 0, tile.count * sums_.pitch);
    KeyTile keys(job_, tile);
    keys.walk(0, 1, [&] {
      score(keys);
      if (keys.has_holes()) keys.fill_holes<T>(scores_, -INFINITY);
      ScoreTile scores = scores_of(keys);
      scores.sums = sums_;
      scores.value_width = value_width_;
      weigh_(scores);
      add_for_queries(keys, scores_, v_rows_, value_width_, sums_);
    });
    for (Int i = 0; i < tile.count; ++i) {
      const T inverse = totals_[i] == 0 ? 0 : 1 / totals_[i];
      scale_row(row(sums_, i), value_width_, inverse);
      if (statistics == nullptr) continue;
      statistics[2 * (first_row() + i)] = tops_[i] == -INFINITY ? 0 : tops_[i];
      statistics[2 * (first_row() + i) + 1] = inverse;
    }
    convert_matrix(held(sums_, tile.count, value_width_), dtype_of<T>, own_rows(y), y.dtype);
  }

  /// Adds what the tile's queries and one group of their keys give to the gradients.
  void backward(const QueryTile& tile, Int group, Int groups, const TileGradients& to) {
    start(tile);
    packing_.pack(own_rows(job_.q), q_rows_);
    packing_.pack(own_rows(to.dy), dy_rows_);
    copy_matrix(held(dy_rows_, tile.count, value_width_).transposed(),
                held(dy_columns_, value_width_, tile.count));
    const T* statistics = static_cast<const T*>(job_.statistics) + 2 * first_row();
    const Panel y = own_rows(to.y).panel();
    for (Int i = 0; i < tile.count; ++i) {
      tops_[i] = statistics[2 * i];
      totals_[i] = statistics[2 * i + 1];
      // The weighted mean of a query's weights' gradients is the dot of its result and its seed.
      dot_({y.row(i), 0}, 1, dy_rows_.row(i), value_width_, &centres_[i]);
    }
    KeyTile keys(job_, tile);
    keys.walk(group, groups, [&] {
      score(keys);
      multiply(gemm_, {v_rows_, dy_columns_, slopes_, keys.count(), lanes_for(tile.count),
                       value_width_, false});
      ScoreTile scores = scores_of(keys);
      scores.slopes = slopes_;
      scores.centres = centres_.data();
      scores.scale = job_.scale;
      weigh_backward_(scores);
      if (keys.has_holes()) {
        for (const Panel& weights : {scores_, slopes_}) keys.fill_holes<T>(weights, 0);
      }
      add_for_queries(keys, slopes_, k_rows_, width_, own_rows(to.dq).panel());
      add_for_keys(keys, slopes_, q_rows_, width_, head_of(to.dk, job_.keys).panel());
      add_for_keys(keys, scores_, dy_rows_, value_width_, head_of(to.dv, job_.keys).panel());
    });
  }

 private:
  static T* row(Panel panel, Int i) { return reinterpret_cast<T*>(panel.row(i)); }
  static Matrix held(Panel panel, Int rows, Int columns) {
    return {panel.data, rows, columns, panel.pitch, sizeof(T), sizeof(T)};
  }
  static void scale_row(T* numbers, Int count, T factor) {
    for (Int i = 0; i < count; ++i) numbers[i] *= factor;
  }
  Int lanes_for(Int count) const { return round_up(count, packing_.lanes); }

  Matrix head_of(const View& array, const PackedSequences& packed) const {
    View heads = sequence_in(array, packed, tile_.sequence);
    const Int head = tile_.head / (job_.q.shape[1] / array.shape[1]);
    heads.data = heads.as<char>() + head * heads.strides[0] * element_size(array.dtype);
    return Matrix::of(heads);
  }
  Matrix own_rows(const View& array) const {
    return head_of(array, job_.queries).block(tile_.first, 0, tile_.count, array.shape[3]);
  }
  /// Where the tile starts in a contiguous [batch, heads, queries].
  Int first_row() const {
    const Int length = job_.q.shape[2];
    const Int start = job_.is_packed() ? job_.queries.offsets[tile_.sequence]
                                       : tile_.sequence * job_.q.shape[1] * length;
    return start + tile_.head * length + tile_.first;
  }

  void start(const QueryTile& tile) {
    tile_ = tile;
    k_ = head_of(job_.k, job_.keys);
    v_ = head_of(job_.v, job_.keys);
    packing_.pack(own_rows(job_.q).transposed(), q_columns_);
    for (Int d = 0; d < width_; ++d) {
      scale_row(row(q_columns_, d), tile.count, static_cast<T>(job_.scale));
    }
  }

  /// `product` has any count of rows and columns.
  void multiply(GemmLoop loop, const GemmTile& product) const {
    const Int a_step = loop == gemm_ ? product.a.pitch : sizeof(T);
    GemmTile part = product;
    for (Int j = 0; j < product.columns; j += panel_width_) {
      part.b.data = product.b.data + j * sizeof(T);
      part.columns = std::min(panel_width_, product.columns - j);
      for (Int i = 0; i < product.rows; i += gemm_tile_rows) {
        part.a.data = product.a.data + i * a_step;
        part.c.data = product.c.row(i) + j * sizeof(T);
        part.rows = std::min(gemm_tile_rows, product.rows - i);
        loop(part);
      }
    }
  }

  /// Where the loops read the rows of `keys` in `all`. Rows that lie far apart would share a few of
  /// the cache's sets, so they are copied too.
  Panel rows_of(const KeyTile& keys, const Matrix& all, Panel space) const {
    if (keys.runs().size() == 1 && packing_.dtype == dtype_of<T> && all.has_contiguous_rows() &&
        all.columns % packing_.lanes == 0 && all.row_step <= space.pitch) {
      return {all.panel().row(keys.runs()[0].first), all.row_step};
    }
    for (const KeyRun& run : keys.runs()) {
      packing_.pack(all.block(run.first, 0, run.count, all.columns),
                    {space.row(run.row), space.pitch});
    }
    return space;
  }

  /// Finds the keys and their values, and multiplies the keys with the queries.
  void score(const KeyTile& keys) {
    k_rows_ = rows_of(keys, k_, k_space_);
    v_rows_ = rows_of(keys, v_, v_space_);
    multiply(gemm_,
             {k_rows_, q_columns_, scores_, keys.count(), lanes_for(tile_.count), width_, false});
    if (job_.dropout.p > 0) keys.draw<T>(key_, kept_);
  }

  ScoreTile scores_of(const KeyTile& keys) {
    return {keys.count(), tile_.count,   scores_, job_.dropout.p > 0 ? kept_ : Panel(),
            tops_.data(), totals_.data()};
  }

  /// A hole's weight is 0, which may be multiplied only with finite terms.
  bool may_multiply_holes(const KeyTile& keys, Panel terms, Int rows, Int width) const {
    T squares = 0;
    for (Int i = 0; i < rows && keys.has_holes() && std::isfinite(squares); ++i) {
      dot_({terms.row(i), 0}, 1, terms.row(i), width, &squares);
    }
    return std::isfinite(squares);
  }

  /// Calls `visit(key, its row in the tile, query)` wherever there is no hole.
  template <class Visit>
  void for_each_seen(const KeyTile& keys, const Visit& visit) const {
    for (Int k = 0; k < keys.count(); ++k) std::fill_n(row(seen_, k), tile_.count, 1);
    keys.fill_holes<T>(seen_, 0);
    for (const KeyRun& run : keys.runs()) {
      for (Int k = 0; k < run.count; ++k) {
        for (Int i = 0; i < tile_.count; ++i) {
          if (row(seen_, run.row + k)[i] != 0) visit(run.first + k, run.row + k, i);
        }
      }
    }
  }

  static void add_scaled(T* sums, T factor, const T* terms, Int width) {
    for (Int d = 0; d < width; ++d) sums[d] += factor * terms[d];
  }

  /// sums[query] += weights[key, query] terms[key]
  void add_for_queries(const KeyTile& keys, Panel weights, Panel terms, Int width,
                       Panel sums) const {
    if (may_multiply_holes(keys, terms, keys.count(), width)) {
      return multiply(transposed_gemm_,
                      {weights, terms, sums, tile_.count, width, keys.count(), true});
    }
    for_each_seen(keys, [&](Int /*key*/, Int k, Int i) {
      add_scaled(row(sums, i), row(weights, k)[i], row(terms, k), width);
    });
  }

  /// sums[key] += weights[key, query] terms[query]
  void add_for_keys(const KeyTile& keys, Panel weights, Panel terms, Int width, Panel sums) const {
    if (!may_multiply_holes(keys, terms, tile_.count, width)) {
      return for_each_seen(keys, [&](Int key, Int k, Int i) {
        add_scaled(row(sums, key), row(weights, k)[i], row(terms, i), width);
      });
    }
    for (const KeyRun& run : keys.runs()) {
      multiply(gemm_, {{weights.row(run.row), weights.pitch},
                       terms,
                       {sums.row(run.first), sums.pitch},
                       run.count,
                       width,
                       tile_.count,
                       true});
    }
  }

  const AttentionTiles& job_;
  RandomKey key_;
  Packing packing_;
  Int width_, value_width_, panel_width_;
  GemmLoop gemm_ = gemm_loop(word_of(dtype_of<T>));
  GemmLoop transposed_gemm_ = transposed_gemm_loop(dtype_of<T>);
  DotLoop dot_ = dot_loop(dtype_of<T>);
  ScoreLoop weigh_ = score_loop(dtype_of<T>, false);
  ScoreLoop weigh_backward_ = score_loop(dtype_of<T>, true);

  HostBuffer<char> memory_;
  Panel q_columns_, dy_columns_;  ///< Transposes. That of q is scaled.
  Panel q_rows_, dy_rows_, sums_, k_space_, v_space_;
  Panel scores_, slopes_, kept_, seen_;  ///< [keys, queries]
  std::array<T, queries_per_tile> tops_{}, totals_{}, centres_{};

  QueryTile tile_{};
  Matrix k_, v_;           ///< Of the tile's head.
  Panel k_rows_, v_rows_;  ///< Of the latest tile of keys.
};

/// Shares the tiles of one call among the threads.
template <class T>
class TileTeam {
 public:
  TileTeam(const AttentionTiles& job, RandomKey key)
      : job_(job), items_(job.sequences() * job.q.shape[1]), tiles_(query_tiles_in(job)) {
    const Int queries = job.q.numel() / job.q.shape[3];
    const Int threads = threads_for(queries * keys_per_query() * ceil_div(job.q.shape[3], 4));
    for (Int i = 0; i < threads; ++i) workers_.push_back(std::make_unique<TileWorker<T>>(job, key));
  }

  void forward(const View& y, void* statistics) const {
    parallel_for(threads(), items_ * tiles_, [&](Int task, int thread) {
      // Under a causal mask the last queries have the most work, so they start first.
      const QueryTile tile = query_tile(job_, task / tiles_, tiles_ - 1 - task % tiles_);
      if (tile.count > 0) workers_[thread]->forward(tile, y, static_cast<T*>(statistics));
    });
  }

  /// Where items are few, their queries and their keys are each dealt into groups. In a round, each
  /// group of queries meets another group of keys, so no two tasks add to one sum. The count of
  /// groups follows from the shapes, and hence so does the order of every sum.
  void backward(const TileGradients& to) const {
    constexpr Int enough_tasks = 16;
    constexpr Int fewest_keys = 256;
    const Int groups = std::max<Int>(
        std::min({ceil_div(enough_tasks, items_), keys_per_query() / fewest_keys, tiles_}), 1);
    for (Int round = 0; round < groups; ++round) {
      parallel_for(threads(), items_ * groups, [&](Int task, int thread) {
        for (Int number = task % groups; number < tiles_; number += groups) {
          const QueryTile tile = query_tile(job_, task / groups, number);
          if (tile.count > 0) workers_[thread]->backward(tile, (task + round) % groups, groups, to);
        }
      });
    }
  }

 private:
  int threads() const { return static_cast<int>(workers_.size()); }

  /// Roughly, on average.
  Int keys_per_query() const {
    const CompressedRows& blocks = job_.blocks;
    if (blocks.offsets != nullptr) return blocks.stored * job_.flags.shape[2] / blocks.rows;
    const Int keys = job_.is_packed() ? job_.k.shape[2] / job_.sequences() : job_.k.shape[2];
    return job_.is_causal ? std::min(keys, job_.most_queries() / 2) : keys;
  }

  const AttentionTiles& job_;
  Int items_, tiles_;
  std::vector<std::unique_ptr<TileWorker<T>>> workers_;
};

template <class T>
void differentiate_tiles(Backend& kernels, const AttentionTiles& job, const TileGradients& given) {
  std::vector<HostBuffer<T>> buffers;
  const auto scratch_like = [&](const View& array) {
    return View{buffers.emplace_back(array.numel()).data(), dtype_of<T>, array.shape,
                contiguous_strides(array.shape)};
  };
  const TileTeam<T> team(job, job.dropout.p > 0 ? *job.drawn_key : RandomKey());
  TileGradients sums = given;
  if (given.y.data == nullptr) team.forward(sums.y = scratch_like(given.dy), nullptr);
  constexpr std::array results{&TileGradients::dq, &TileGradients::dk, &TileGradients::dv};
  for (const auto result : results) {
    if (is_half(job.q.dtype)) sums.*result = scratch_like(given.*result);
    kernels.fill(0, sums.*result);
  }
  team.backward(sums);
  for (const auto result : results) {
    if (is_half(job.q.dtype)) kernels.copy(sums.*result, given.*result);
  }
}

}  // namespace

bool CpuBackend::supports(const AttentionFormat& problem) {
  // A vector's lanes hold queries. Fewer are better served by dot products, or entry by entry.
  constexpr Int fewest_queries = 8;
  if (problem.block_height > 0) return problem.block_height >= fewest_queries;
  return problem.is_masked || problem.queries >= fewest_queries;
}

void CpuBackend::tiled_attention(const AttentionTiles& job, const View& y) {
  const RandomKey key = job.dropout.key.value_or(RandomKey());
  if (job.dropout.key) *job.drawn_key = key;
  if (job.q.dtype == float64) return TileTeam<double>(job, key).forward(y, job.statistics);
  TileTeam<float>(job, key).forward(y, job.statistics);
}

void CpuBackend::tiled_attention_backward(const AttentionTiles& job, const View& dy, const View& dq,
                                          const View& dk, const View& dv) {
  const TileGradients arrays{job.y, dy, dq, dk, dv};
  if (job.q.dtype == float64) return differentiate_tiles<double>(*this, job, arrays);
  differentiate_tiles<float>(*this, job, arrays);
}

}  // namespace sievegrad::detail::tuned
