// Launches tiled_kernel.cuh, for sparse products that store about 2 % or more and are large enough
// to fill the GPU. Backward gives both gradients in one pass.

#include "sparse.h"
#include "tiled_kernel.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// A lane holds 16 columns of two rows, or 8 in float64: what fits in registers beside those of u.
template <class T>
using TilingOf = Tiling<T, 8, sizeof(T) == 2 ? 2 : 4, 2, 512>;

/// Slices of the grid along y work on different panels at once. Each has its own copy of the dots.
constexpr Int most_dot_slices = 8;

template <class T>
__global__ void sum_slices_kernel(const Computed<T>* slices, Int count, Int stored,
                                  const int* targets, T* out) {
  const Int k = thread_number();
  if (k >= stored) return;
  Computed<T> total = 0;
  for (Int slice = 0; slice < count; ++slice) total += slices[slice * stored + k];
  out[targets == nullptr ? k : targets[k]] = narrow<T>(total);
}

template <class T>
StridedMatrix<T> strided(const View& matrix) {
  return {matrix.as<T>(), matrix.strides[0], matrix.strides[1]};
}

template <class Tile, bool Sums, bool Dots>
void run(Gpu& gpu, const TiledProducts& products, int threads, int shared_bytes) {
  using T = typename Tile::T;
  const CompressedRows& pattern = products.pattern;
  const Int width = (Sums ? products.y : products.u).shape[1];
  const Int panels = ceil_div(width, Tile::panel_width);
  const Int slices = Dots ? std::min(panels, most_dot_slices) : panels;
  const DeviceArray dots(gpu, sievegrad::dtype_of<Computed<T>>, Dots ? slices * pattern.stored : 0);
  constexpr int bytes_per_tile_row = 2 * Tile::panel_vectors * vector_bytes;
  const int tile_rows = std::min<Int>(shared_bytes / bytes_per_tile_row, pattern.columns);
  const TiledJob<T> job{.offsets = static_cast<const int*>(pattern.offsets),
                        .indices = static_cast<const int*>(pattern.indices),
                        .rows = static_cast<int>(pattern.rows),
                        .columns = static_cast<int>(pattern.columns),
                        .stored = static_cast<int>(pattern.stored),
                        .width = static_cast<int>(width),
                        .tile_rows = tile_rows,
                        .x = products.x.as<Vector<T>>(),
                        .x_stride = products.x.strides[0] / Vector<T>::size,
                        .values = static_cast<const T*>(products.values),
                        .bias = static_cast<const T*>(products.bias),
                        .y = strided<T>(products.y),
                        .u = strided<const T>(products.u),
                        .dots = dots.as<Computed<T>>()};
  const Grid grid{.blocks = ceil_div(pattern.rows, threads / Tile::lanes * Tile::rows),
                  .blocks_y = slices,
                  .threads = threads,
                  .shared_bytes = Int{tile_rows} * bytes_per_tile_row};
  launch(gpu, tiled_kernel<Tile, Sums, Dots>, grid, job);
  if constexpr (Dots) {
    launch(gpu, sum_slices_kernel<T>, threads_for(pattern.stored), job.dots, slices, pattern.stored,
           static_cast<const int*>(products.targets), products.dots.as<T>());
  }
}

}  // namespace

std::optional<int> tiled_block_threads(const Gpu& gpu, const CompressedRows& pattern,
                                       const View& x) {
  constexpr Int largest_side = Int{1} << 30;  // The kernel counts in 32 bits.
  if (pattern.index_dtype != int32 || pattern.stored == 0 ||
      std::max({pattern.rows, pattern.columns, x.shape[1]}) > largest_side) {
    return {};
  }
  std::optional<int> choice;
  with_floating_type(x.dtype, [&]<class T>(T) {
    using Tile = TilingOf<T>;
    if (x.shape[1] <= Tile::panel_width / 2) return;
    const Int panels = ceil_div(x.shape[1], Tile::panel_width);
    const double density = double(pattern.stored) / double(pattern.rows) / double(pattern.columns);
    for (int threads = Tile::most_threads; threads >= block_threads && !choice; threads /= 2) {
      const int block_rows = threads / Tile::lanes * Tile::rows;
      const Int blocks = ceil_div(pattern.rows, block_rows) * panels;
      // A tile must be read more often than it is written, and most of the GPU must have work.
      if (block_rows * density >= 2 && 4 * blocks >= Int{3} * gpu.limits().multiprocessors) {
        choice = threads;
      }
    }
  });
  return choice;
}

void run_tiled(Gpu& gpu, const TiledProducts& products, int threads) {
  // What tiles leave of a multiprocessor's memory is the cache through which entries are read.
  const int shared_bytes = std::min(gpu.limits().shared_bytes, 192 << 10);
  with_floating_type(products.x.dtype, [&]<class T>(T) {
    using Tile = TilingOf<T>;
    if (products.dots.data == nullptr) {
      return run<Tile, true, false>(gpu, products, threads, shared_bytes);
    }
    if (products.y.data == nullptr) {
      return run<Tile, false, true>(gpu, products, threads, shared_bytes);
    }
    run<Tile, true, true>(gpu, products, threads, shared_bytes);
  });
}

}  // namespace sievegrad::detail::gpu
