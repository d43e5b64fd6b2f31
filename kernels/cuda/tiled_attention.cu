// Attention in memory that is linear in the length, after FlashAttention (Dao and others, 2022).
// Forward keeps each query's largest score and sum. Backward computes the weights again, by queries
// for their gradient and by keys for the other two, so each sum has one owner.
//
// Halves use the tensor cores, for which the weights are rounded to the half type. Masks that do
// not suit the tiles, a bias, and wider heads go to attention.cu.

#include "attention_walk.cuh"
#include "counters.cuh"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

constexpr int most_tile_threads = 4 * warp_size;

template <class T>
struct TileJob {
  using C = Computed<T>;

  Heads<T> q, k, v;
  TileMask mask;
  C scale, kept_scale;
  float p;
  RandomKey* drawn_key;
  C* statistics;   ///< Each query's largest score, and the reciprocal of its sum.
  Heads<T> out{};  ///< y, dq or dk.
  // Backward alone has these.
  Heads<T> dy{}, dv{};
  C* centres = nullptr;  ///< Each query's weighted mean of its weights' gradients.
};

// Backward must get the very scores that forward did, so the compiler may not fuse this product
// with the subtraction that follows it.
__device__ float rounded_product(float a, float b) { return __fmul_rn(a, b); }
__device__ double rounded_product(double a, double b) { return __dmul_rn(a, b); }

template <class T, int Width>
__global__ void __launch_bounds__(most_tile_threads, 2)
    attend_kernel(Counter* stream, const __grid_constant__ TileJob<T> job) {
  using Tile = Tiles<T, Width>;
  using C = Computed<T>;
  constexpr int groups = Tile::other_groups;
  const Walk<false> walk(job.mask, job.q, job.k);
  const int warps = blockDim.x / warp_size;
  T* const others = shared_memory<T>() + warps * Tile::group_elements;
  const T* const queries = shared_memory<T>() + threadIdx.x / warp_size * Tile::group_elements;
  stage_rows<Tile>(job.q, walk.item, walk.tile_start, warps * group_rows, shared_memory<T>());
  const RandomKey key = stream != nullptr ? key_in(stream) : RandomKey();
  const C lowest = math::weakest<C>(ReduceOp::Max);
  typename Tile::Sums sums = {};
  C top[2]{lowest, lowest};
  C total[2] = {};
  unsigned ever_allowed = 0;

  for (int first = walk.begin; first < walk.end; first += groups) {
    const bool is_finite = stage_others<Tile>(walk, first, job.k, job.v, others);
    typename Tile::Square scores[groups];
    unsigned allowed[groups];
    C higher[2]{top[0], top[1]};
#pragma unroll
    for (int g = 0; g < groups; ++g) {
      if (first + g >= walk.end) break;
      allowed[g] = walk.allowed(first + g, walk.start_of(first + g));
      ever_allowed |= allowed[g];
      Tile::multiply(queries, others + 2 * g * Tile::group_elements, job.q.width, scores[g]);
#pragma unroll
      for (int item = 0; item < 8; ++item) {
        C& score = scores[g][item / 4][item % 4];
        score = (allowed[g] >> item & 1) != 0 ? rounded_product(score, job.scale) : lowest;
        higher[item % 4 / 2] = math::combine(ReduceOp::Max, higher[item % 4 / 2], score);
      }
    }
    C origin[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      higher[half] = over_row(ReduceOp::Max, higher[half]);
      origin[half] = higher[half] == lowest ? 0 : higher[half];
      const C shrink = std::exp(top[half] - origin[half]);
      top[half] = higher[half];
      total[half] *= shrink;
#pragma unroll
      for (int n = 0; n < Width / 8; ++n) {
        sums[n][2 * half] *= shrink;
        sums[n][2 * half + 1] *= shrink;
      }
    }
#pragma unroll
    for (int g = 0; g < groups; ++g) {
      if (first + g >= walk.end) break;
      const unsigned kept = walk.kept(walk.start_of(first + g), key, job.p);
#pragma unroll
      for (int item = 0; item < 8; ++item) {
        C& weight = scores[g][item / 4][item % 4];
        weight = std::exp(weight - origin[item % 4 / 2]);
        total[item % 4 / 2] += weight;
        if ((kept >> item & 1) == 0) weight *= 0;
      }
      Tile::accumulate(scores[g], allowed[g], others + (2 * g + 1) * Tile::group_elements,
                       job.v.width, is_finite, sums);
    }
  }

  C factors[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const bool sees_keys = over_row<int>(ReduceOp::Max, ever_allowed & 0x33U << 2 * half) != 0;
    const C all = over_row(ReduceOp::Sum, total[half]);
    const C inverse = sees_keys ? 1 / all : 0;
    factors[half] = inverse * job.kept_scale;
    const int query = walk.own_start + row_of_item(2 * half);
    if (query >= walk.own_length || threadIdx.x % 4 != 0) continue;
    C* own = job.statistics + 2 * (job.q.first_row(walk.item) + query);
    own[0] = top[half];
    own[1] = inverse;
  }
  write_sums(sums, factors, job.out, walk.item, walk.own_start);
  if (stream == nullptr) return;
  if (thread_number() == 0) *job.drawn_key = key;
  advance(stream);
}

/// Backward's shared memory: the block's rows of two matrices, and then room for the other rows.
template <class T, int Width>
struct BackwardTiles {
  using Tile = Tiles<T, Width>;

  template <bool ByKeys>
  __device__ __forceinline__ BackwardTiles(const Walk<ByKeys>& walk, const Heads<T>& a,
                                           const Heads<T>& b) {
    const int rows = blockDim.x / warp_size * group_rows;
    const int tile = rows * Tile::pitch;
    stage_rows<Tile>(a, walk.item, walk.tile_start, rows, shared_memory<T>());
    stage_rows<Tile>(b, walk.item, walk.tile_start, rows, shared_memory<T>() + tile);
    own_of_a = shared_memory<T>() + threadIdx.x / warp_size * Tile::group_elements;
    own_of_b = own_of_a + tile;
    others = shared_memory<T>() + 2 * tile;
  }

  // This warp's groups.
  const T* own_of_a;
  const T* own_of_b;
  T* others;
};

/// One group's weights before dropout, and their gradients.
template <class T, int Width, bool ByKeys>
struct Recomputed {
  using Tile = Tiles<T, Width>;
  using C = Computed<T>;

  /// `other` points to a group of q or k, which one of dy or v follows.
  __device__ __forceinline__ Recomputed(const TileJob<T>& job, const Walk<ByKeys>& walk, int group,
                                        const BackwardTiles<T, Width>& tiles, const T* other)
      : start(walk.start_of(group)), allowed(walk.allowed(group, start)) {
    kept = walk.kept(start, job.p > 0 ? *job.drawn_key : RandomKey(), job.p);
    Tile::multiply(tiles.own_of_a, other, job.q.width, weights);
    Tile::multiply(tiles.own_of_b, other + Tile::group_elements, job.v.width, slopes);
#pragma unroll
    for (int item = 0; item < 8; ++item) {
      C& weight = weights[item / 4][item % 4];
      C& slope = slopes[item / 4][item % 4];
      if (counts(item)) {
        const C* statistics = job.statistics + 2 * row_of(job, walk, item);
        weight = std::exp(rounded_product(weight, job.scale) - statistics[0]) * statistics[1];
        slope *= dropout(job, item);
      } else {
        weight = slope = 0;
      }
    }
  }

  __device__ bool counts(int item) const { return (allowed >> item & 1) != 0; }
  __device__ C dropout(const TileJob<T>& job, int item) const {
    return (kept >> item & 1) != 0 ? job.kept_scale : 0;
  }
  __device__ Int row_of(const TileJob<T>& job, const Walk<ByKeys>& walk, int item) const {
    return job.q.first_row(walk.item) + walk.query_of(start, item / 4, item % 4);
  }

  int start;
  unsigned allowed, kept;
  typename Tile::Square weights, slopes;
};

/// It goes through the keys twice, first for the centres. The rounded result of forward would give
/// those too, but less exactly, and the caller may have written to it.
template <class T, int Width>
__global__ void __launch_bounds__(most_tile_threads, 2)
    queries_backward_kernel(const __grid_constant__ TileJob<T> job) {
  using Tile = Tiles<T, Width>;
  using C = Computed<T>;
  const Walk<false> walk(job.mask, job.q, job.k);
  const BackwardTiles<T, Width> tiles(walk, job.q, job.dy);
  typename Tile::Sums sums = {};
  C centres[2] = {};
  RowScales<T> scales;
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    for (int first = walk.begin; first < walk.end; first += Tile::other_groups) {
      const bool is_finite = stage_others<Tile>(walk, first, job.k, job.v, tiles.others);
#pragma unroll 1
      for (int g = 0; g < Tile::other_groups && first + g < walk.end; ++g) {
        const T* keys = tiles.others + 2 * g * Tile::group_elements;
        Recomputed<T, Width, false> group(job, walk, first + g, tiles, keys);
#pragma unroll
        for (int item = 0; item < 8; ++item) {
          const C weight = group.weights[item / 4][item % 4];
          C& slope = group.slopes[item / 4][item % 4];
          if (pass == 0) centres[item % 4 / 2] += weight * slope;
          if (group.counts(item)) slope = weight * (slope - centres[item % 4 / 2]);
        }
        if (pass == 0) continue;
        scales.fit(group.slopes, sums);
        Tile::accumulate(group.slopes, group.allowed, keys, job.k.width, is_finite, sums);
      }
    }
    if (pass == 1) break;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      centres[half] = over_row(ReduceOp::Sum, centres[half]);
      const int query = walk.own_start + row_of_item(2 * half);
      if (query < walk.own_length && threadIdx.x % 4 == 0) {
        job.centres[job.q.first_row(walk.item) + query] = centres[half];
      }
    }
  }
  const C factors[2]{job.scale / scales.factors[0], job.scale / scales.factors[1]};
  write_sums(sums, factors, job.out, walk.item, walk.own_start);
}

template <class T, int Width>
__global__ void __launch_bounds__(most_tile_threads, 2)
    keys_backward_kernel(const __grid_constant__ TileJob<T> job) {
  using Tile = Tiles<T, Width>;
  using C = Computed<T>;
  const Walk<true> walk(job.mask, job.q, job.k);
  const BackwardTiles<T, Width> tiles(walk, job.k, job.v);
  typename Tile::Sums of_keys = {};
  typename Tile::Sums of_values = {};
  RowScales<T> key_scales, value_scales;
  for (int first = walk.begin; first < walk.end; first += Tile::other_groups) {
    const bool is_finite = stage_others<Tile>(walk, first, job.q, job.dy, tiles.others);
#pragma unroll 1
    for (int g = 0; g < Tile::other_groups && first + g < walk.end; ++g) {
      const T* queries = tiles.others + 2 * g * Tile::group_elements;
      Recomputed<T, Width, true> group(job, walk, first + g, tiles, queries);
#pragma unroll
      for (int item = 0; item < 8; ++item) {
        if (!group.counts(item)) continue;
        C& weight = group.weights[item / 4][item % 4];
        C& slope = group.slopes[item / 4][item % 4];
        slope = weight * (slope - job.centres[group.row_of(job, walk, item)]);
        weight *= group.dropout(job, item);
      }
      key_scales.fit(group.slopes, of_keys);
      value_scales.fit(group.weights, of_values);
      Tile::accumulate(group.slopes, group.allowed, queries, job.q.width, is_finite, of_keys);
      Tile::accumulate(group.weights, group.allowed, queries + Tile::group_elements, job.dy.width,
                       is_finite, of_values);
    }
  }
  const C key_factors[2]{job.scale / key_scales.factors[0], job.scale / key_scales.factors[1]};
  const C value_factors[2]{1 / value_scales.factors[0], 1 / value_scales.factors[1]};
  write_sums(of_keys, key_factors, job.out, walk.item, walk.own_start);
  write_sums(of_values, value_factors, job.dv, walk.item, walk.own_start);
}

/// The registers hold no wider sums.
Int widest_head(DType dtype) { return dtype == float64 ? 32 : 128; }

/// Calls `body` with the element type and the padded width.
template <class Body>
void with_tiles(const AttentionTiles& job, const Body& body) {
  const Int width = std::max(job.q.shape[3], job.v.shape[3]);
  with_floating_type(job.q.dtype, [&]<class T>(T type) {
    if constexpr (sizeof(T) < sizeof(double)) {
      if (width > 64) return body(type, std::integral_constant<int, 128>());
      if (width > 32) return body(type, std::integral_constant<int, 64>());
    }
    body(type, std::integral_constant<int, 32>());
  });
}

/// q, k and v in whole vectors.
struct TileOperands {
  TileOperands(Gpu& gpu, const AttentionTiles& given)
      : job(given),
        q(gpu, given.q, InVectors::Read),
        k(gpu, given.k, InVectors::Read),
        v(gpu, given.v, InVectors::Read) {}

  template <class T>
  Heads<T> by_queries(const View& array) const {
    return {array, job.queries, job.q.shape[1]};
  }
  template <class T>
  Heads<T> by_keys(const View& array) const {
    return {array, job.keys, job.q.shape[1]};
  }

  template <class T>
  TileJob<T> typed() const {
    using C = Computed<T>;
    const bool has_blocks = job.blocks.offsets != nullptr;
    const TileMask mask{job.is_causal,
                        {job.blocks.offsets, job.blocks.index_dtype},
                        {job.blocks.indices, job.blocks.index_dtype},
                        {},
                        job.flags.as<bool>(),
                        has_blocks ? static_cast<int>(job.flags.shape[1]) : 0,
                        has_blocks ? static_cast<int>(job.flags.shape[2]) : 0,
                        job.key_flags};
    return {by_queries<T>(q.view()),
            by_keys<T>(k.view()),
            by_keys<T>(v.view()),
            mask,
            static_cast<C>(job.scale),
            static_cast<C>(math::kept_scale(job.dropout.p)),
            static_cast<float>(job.dropout.p),
            job.drawn_key,
            static_cast<C*>(job.statistics)};
  }

  const AttentionTiles& job;
  InVectors q, k, v;
};

/// For blocks that own tiles of `own`, and hold `matrices` of them. A tile lies within one line of
/// the mask's blocks, whose `side` is 0 without such a mask.
template <class Tile>
Grid tile_grid(const AttentionTiles& job, const ItemRows& own, int side, int matrices) {
  int groups = Tile::own_groups;
  while (side % (groups * group_rows) != 0 ||
         (groups > 1 && own.longest <= Int{groups} / 2 * group_rows)) {
    groups /= 2;
  }
  return {
      .blocks = job.sequences() * own.heads * ceil_div(Int{own.longest}, Int{groups} * group_rows),
      .threads = groups * warp_size,
      .shared_bytes = Int{matrices * groups + 2 * Tile::other_groups} * Tile::group_elements *
                      element_size(job.q.dtype)};
}

}  // namespace

bool Gpu::supports(const AttentionFormat& problem) {
  constexpr Int longest = Int{1} << 30;  // The kernels count in 32 bits.
  return problem.widest <= widest_head(problem.dtype) &&
         std::max(problem.queries, problem.keys) <= longest &&
         problem.block_height % group_rows == 0 && problem.block_width % group_rows == 0 &&
         (!is_half(problem.dtype) || uses_tensor_cores(Instruction::Mma, problem.dtype));
}

void Gpu::tiled_attention(const AttentionTiles& given, const View& y) {
  const TileOperands operands(*this, given);
  with_tiles(given, [&]<class T, int Width>(T, std::integral_constant<int, Width>) {
    TileJob<T> job = operands.typed<T>();
    job.out = operands.by_queries<T>(y);
    const Grid grid = tile_grid<Tiles<T, Width>>(given, job.q, job.mask.height, 1);
    if (given.dropout.key) {
      return launch_drawing(*this, *given.dropout.key, attend_kernel<T, Width>, grid, job);
    }
    launch(*this, attend_kernel<T, Width>, grid, nullptr, job);
  });
}

void Gpu::tiled_attention_backward(const AttentionTiles& given, const View& dy, const View& dq,
                                   const View& dk, const View& dv) {
  const TileOperands operands(*this, given);
  const InVectors seed(*this, dy, InVectors::Read);
  const DeviceArray centres(*this, accumulation_dtype(dy.dtype),
                            {dy.shape[0], dy.shape[1], dy.shape[2]});
  with_tiles(given, [&]<class T, int Width>(T, std::integral_constant<int, Width>) {
    using Tile = Tiles<T, Width>;
    TileJob<T> job = operands.typed<T>();
    job.dy = operands.by_queries<T>(seed.view());
    job.centres = centres.as<Computed<T>>();
    job.out = operands.by_queries<T>(dq);
    launch(*this, queries_backward_kernel<T, Width>,
           tile_grid<Tile>(given, job.q, job.mask.height, 2), job);
    job.out = operands.by_keys<T>(dk);
    job.dv = operands.by_keys<T>(dv);
    if (job.mask.height != 0) {
      const TransposedPlan& plan = transposed_plan(*this, given.blocks);
      job.mask.offsets = plan.offsets.view();
      job.mask.indices = plan.indices.view();
      job.mask.sources = plan.sources.view();
    }
    launch(*this, keys_backward_kernel<T, Width>, tile_grid<Tile>(given, job.k, job.mask.width, 2),
           job);
  });
}

}  // namespace sievegrad::detail::gpu
