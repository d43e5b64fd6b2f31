#pragma once

// SpMM and SDDMM through shared memory. A block owns some rows of the pattern and one panel of the
// dense columns. It walks down that panel of x a tile at a time, loading the next tile while it
// works on this one, so a row of x comes from global memory once for all the block's rows. A team
// of lanes owns a few rows, and keeps their sums, and their rows of u, in registers.

#include <cuda_pipeline_primitives.h>

#include "elements.cuh"

namespace sievegrad::detail::gpu {

template <class T>
struct StridedMatrix {
  __device__ T& at(Int row, Int column) const {
    return data[row * row_stride + column * column_stride];
  }

  T* data = nullptr;
  Int row_stride = 0;
  Int column_stride = 0;
};

template <class T>
struct TiledJob {
  const int* offsets;
  const int* indices;
  int rows, columns, stored, width;
  int tile_rows;
  const Vector<T>* x;
  Int x_stride;  ///< In vectors.

  const T* values;
  const T* bias;
  StridedMatrix<T> y;

  StridedMatrix<const T> u;
  Computed<T>* dots;  ///< [gridDim.y, stored]: each blockIdx.y sums over its own panels.
};

template <class Element, int Lanes, int VectorsPerLane, int RowsPerTeam, int MostThreads>
struct Tiling {
  using T = Element;
  static constexpr int lanes = Lanes;
  static constexpr int vectors = VectorsPerLane;
  static constexpr int rows = RowsPerTeam;
  static constexpr int most_threads = MostThreads;
  static constexpr int panel_vectors = lanes * vectors;
  static constexpr int panel_width = panel_vectors * Vector<T>::size;
  /// The first lane of each of a warp's teams.
  static constexpr unsigned leaders = whole_warp / (whole_warp >> (warp_size - lanes));
  static_assert(lanes >= 8, "a team reads all 32 banks at once, so teams never conflict");
};

/// Starts to copy the tile whose first row is `first`. Columns past the width become zeros.
template <class Tile, class T>
__device__ void load_tile(const TiledJob<T>& job, int panel, int first, Vector<T>* tile) {
  const int vector = threadIdx.x % Tile::panel_vectors;
  const int column = panel * Tile::panel_vectors + vector;
  const int rows = lesser(job.tile_rows, job.columns - first);
  const bool inside = column * Vector<T>::size < job.width;
#pragma unroll 1
  for (int row = threadIdx.x / Tile::panel_vectors; row < rows;
       row += blockDim.x / Tile::panel_vectors) {
    Vector<T>* target = tile + (row * Tile::panel_vectors + vector);
    if (inside) {
      __pipeline_memcpy_async(target, job.x + (first + row) * job.x_stride + column, sizeof(*tile));
    } else {
      *target = {};
    }
  }
  __pipeline_commit();
}

/// Gives lane j of a team the team's total of parts[j], with one shuffle for each part but one.
template <int Count, class C>
__device__ __forceinline__ C transposing_sum(const C (&parts)[Count]) {
  if constexpr (Count == 1) {
    return parts[0];
  } else {
    constexpr int half = Count / 2;
    const bool upper = (threadIdx.x & half) != 0;
    C kept[half];
#pragma unroll
    for (int j = 0; j < half; ++j) {
      kept[j] = (upper ? parts[half + j] : parts[j]) +
                __shfl_xor_sync(whole_warp, upper ? parts[j] : parts[half + j], half);
    }
    return transposing_sum(kept);
  }
}

/// One lane's part of one row of the pattern, within one panel.
template <class Tile, bool Sums, bool Dots>
class TiledRow {
  using T = typename Tile::T;
  using C = Computed<T>;
  static constexpr int size = Vector<T>::size;
  static constexpr unsigned row_bytes = Tile::panel_vectors * sizeof(Vector<T>);

 public:
  __device__ __forceinline__ void start(const TiledJob<T>& job, int row, int panel) {
    const bool exists = row < job.rows;
    next_ = (exists ? job.offsets[row] : 0) + lane();
    end_ = exists ? job.offsets[row + 1] : 0;
    fetch(job);
#pragma unroll
    for (int i = 0; i < Tile::vectors * size; ++i) {
      const int at = column(panel, i);
      if constexpr (Sums) sums_[i] = 0;
      if constexpr (Dots) own_[i] = exists && at < job.width ? widen(job.u.at(row, at)) : C(0);
    }
  }

  /// Works through the entries whose columns lie in the tile, one for each lane at a time.
  __device__ __forceinline__ void advance(const TiledJob<T>& job, const Vector<T>* tile, int first,
                                          bool first_panel) {
    unsigned inside = 0;
    do {
      const unsigned place = index_ - first;
      const bool in_tile = place < static_cast<unsigned>(job.tile_rows);
      // Lanes pass finished addresses, which leaves the inner loop one addition.
      const unsigned address = __cvta_generic_to_shared(tile) + place * row_bytes;
      const C value = widen(value_);
      inside = __ballot_sync(whole_warp, in_tile);
      const unsigned team = inside >> (threadIdx.x % warp_size - lane());
      const int taken = __popc(team << (warp_size - Tile::lanes));
      next_ += taken;
      fetch(job);

      C parts[Tile::lanes] = {};
#pragma unroll
      for (int j = 0; j < Tile::lanes; ++j) {
        if ((inside & Tile::leaders << j) == 0) break;
        const unsigned row = __shfl_sync(whole_warp, address, j, Tile::lanes);
        const C weight = Sums ? __shfl_sync(whole_warp, value, j, Tile::lanes) : C(0);
        if (j < taken) parts[j] = use(row + lane() * sizeof(Vector<T>), weight);
      }
      if constexpr (Dots) {
        const C dot = transposing_sum(parts);
        if (static_cast<int>(lane()) < taken) {
          C& total = job.dots[Int{blockIdx.y} * job.stored + (next_ - taken)];
          total = first_panel ? dot : total + dot;
        }
      }
    } while ((inside & Tile::leaders << (Tile::lanes - 1)) != 0);
  }

  __device__ __forceinline__ void store_result(const TiledJob<T>& job, int row, int panel) const {
    if (row >= job.rows) return;
    const C shift = job.bias == nullptr ? C(0) : widen(job.bias[row]);
#pragma unroll
    for (int i = 0; i < Tile::vectors * size; ++i) {
      const int at = column(panel, i);
      if (at < job.width) job.y.at(row, at) = narrow<T>(sums_[i] + shift);
    }
  }

 private:
  __device__ static unsigned lane() { return threadIdx.x % Tile::lanes; }

  /// The dense column of this lane's i-th element.
  __device__ static int column(int panel, int i) {
    return panel * Tile::panel_width + ((i / size * Tile::lanes + lane()) * size + i % size);
  }

  /// Reads this lane's next entry ahead of its use. Past the row's end it lies in no tile.
  __device__ __forceinline__ void fetch(const TiledJob<T>& job) {
    index_ = next_ < end_ ? job.indices[next_] : UINT32_MAX;
    if (Sums && next_ < end_) value_ = job.values[next_];
  }

  /// Adds a row of x to the sums, and returns this lane's part of its dot product with u.
  __device__ __forceinline__ C use(unsigned address, C weight) {
    const auto* x = static_cast<const Vector<T>*>(__cvta_shared_to_generic(address));
    C dot = 0;
#pragma unroll
    for (int p = 0; p < Tile::vectors; ++p) {
      const Vector<T> vector = x[Int{p} * Tile::lanes];
#pragma unroll
      for (int i = 0; i < size; ++i) {
        if constexpr (Sums) sums_[p * size + i] += weight * widen(vector.items[i]);
        if constexpr (Dots) dot += own_[p * size + i] * widen(vector.items[i]);
      }
    }
    return dot;
  }

  unsigned next_, end_, index_;
  T value_{};
  C sums_[Tile::vectors * size];
  C own_[Tile::vectors * size];
};

template <class Tile, bool Sums, bool Dots>
__global__ void __launch_bounds__(Tile::most_threads, 1)
    tiled_kernel(const __grid_constant__ TiledJob<typename Tile::T> job) {
  auto* const tiles = shared_memory<Vector<typename Tile::T>>();
  const int tile_vectors = job.tile_rows * Tile::panel_vectors;
  const int first_row = static_cast<int>(thread_number() / Tile::lanes) * Tile::rows;

  for (int panel = blockIdx.y; panel * Tile::panel_width < job.width; panel += gridDim.y) {
    load_tile<Tile>(job, panel, 0, tiles);
    TiledRow<Tile, Sums, Dots> rows[Tile::rows];
#pragma unroll
    for (int r = 0; r < Tile::rows; ++r) rows[r].start(job, first_row + r, panel);

    int current = 0;
    for (int first = 0; first < job.columns; first += job.tile_rows) {
      __pipeline_wait_prior(0);
      __syncthreads();  // This tile has arrived, and everyone has left the other.
      const int other = tile_vectors - current;
      load_tile<Tile>(job, panel, first + job.tile_rows, tiles + other);
#pragma unroll
      for (auto& row : rows)
        row.advance(job, tiles + current, first, panel == static_cast<int>(blockIdx.y));
      current = other;
    }
    if constexpr (Sums) {
#pragma unroll
      for (int r = 0; r < Tile::rows; ++r) rows[r].store_result(job, first_row + r, panel);
    }
    __syncthreads();
  }
}

}  // namespace sievegrad::detail::gpu
