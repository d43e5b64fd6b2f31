#pragma once

// The kernel behind the block and 2:4 products: a batch of small dense products, whose factors a
// job picks out of memory. A block of threads owns one patch of one result. It copies the next few
// steps of both factors into shared memory while its warps multiply the present one.
//
// A job has:
//   Part part(Int item)             what is fixed for one product, with its depth in `vectors`
//   Lines left(part, Int vector)      where each row has that vector
//   Lines right(part, Int vector)     where each column has it
//   Lines positions(Int step)       each row's positions, for sparse cores alone
//   store_result(part, row, column, sum)  for one element of the result
//
// Each warp multiplies 32 x 32 elements. Sums are float32, or int32 for int8, and the epilogue
// applies alpha, the bias and either order of the result as they are written. An operand is copied
// first unless it runs along the summed dimension in whole, aligned 16 bytes. The input of `linear`
// usually does, but for the weight's gradient it is transposed.

#include <cuda_pipeline_primitives.h>

#include "any_matrix.cuh"
#include "in_vectors.h"
#include "warp_products.cuh"

namespace sievegrad::detail::gpu {

/// One vector in each line of a factor. Null stands for zeros.
struct Lines {
  const RawVector* first = nullptr;
  Int stride = 0;
};

/// The rows of a matrix in vectors.
struct VectorRows {
  explicit VectorRows(const View& matrix)
      : data(matrix.as<RawVector>()),
        stride(matrix.strides[0] * element_size(matrix.dtype) / vector_bytes),
        vectors(matrix.shape[1] * element_size(matrix.dtype) / vector_bytes) {}

  __device__ Lines at(Int vector, Int first_row = 0) const {
    return vector < vectors ? Lines{data + first_row * stride + vector, stride} : Lines{};
  }

  const RawVector* data;
  Int stride;
  Int vectors;
};

/// The results of a job.
struct ProductBatch {
  Int items = 1;
  Int rows = 0;
  Int columns = 0;
  bool column_major = false;  ///< The order in which they are best written.
};

struct StagedSettings {
  Int warps = 4;
  Int stages = 3;  ///< Steps in shared memory at once: at least two.
  Int splits = 1;  ///< gridDim.y: each blockIdx.y sums its own part of the depth.
};

inline constexpr int most_staged_warps = 8;
inline constexpr int most_staged_threads = most_staged_warps * warp_size;

/// How a batch is cut into patches, and how a patch lies in shared memory.
struct Patching {
  ProductBatch batch;
  int warps_down;
  int rows;  ///< Of a patch. Both are multiples of 16.
  int columns;
  int stages;

  __host__ __device__ int left_vectors() const { return rows * line_pitch(step_vectors); }

  template <class Cores>
  __host__ __device__ int stage_vectors() const {
    return left_vectors() + columns * line_pitch(Cores::right_vectors);
  }

  /// The sums go where the stages were, with a spare column that spreads each over the banks.
  template <class Cores>
  Int shared_bytes() const {
    return std::max<Int>(Int{stages} * stage_vectors<Cores>() * vector_bytes,
                         Int{rows} * (columns + 1) * sizeof(typename Cores::Sum));
  }
};

/// The lines of one factor that a patch uses.
struct LineRange {
  Int first;
  int count;
};

/// Starts to copy `Vectors` vectors of each line, up to a multiple of 16 lines. Those past the end
/// repeat the last, so that all hold valid positions; their sums are dropped.
template <int Vectors, int Pitch>
__device__ void stage_lines(RawVector* target, const Lines& source, const LineRange& range) {
  const int padded = (range.count + 15) / 16 * 16;
#pragma unroll 1
  for (int line = threadIdx.x / Vectors; line < padded; line += blockDim.x / Vectors) {
    RawVector* slot = target + (line * Pitch + threadIdx.x % Vectors);
    if (source.first == nullptr) {
      *slot = {};
    } else {
      const Int from = range.first + lesser(line, range.count - 1);
      __pipeline_memcpy_async(slot, source.first + from * source.stride, vector_bytes);
    }
  }
}

template <class Cores, class Work, class Part>
__device__ void stage_step(const Work& job, const Part& part, Int step, const LineRange& rows,
                           const LineRange& columns, RawVector* left, RawVector* right) {
  constexpr int left_pitch = line_pitch(step_vectors);
  constexpr int right_vectors = Cores::right_vectors;
  stage_lines<step_vectors, left_pitch>(
      left, job.left(part, step * step_vectors + threadIdx.x % step_vectors), rows);
  stage_lines<right_vectors, line_pitch(right_vectors)>(
      right, job.right(part, step * right_vectors + threadIdx.x % right_vectors), columns);
  if constexpr (Cores::is_sparse) {
    stage_lines<1, left_pitch>(left + step_vectors, job.positions(step), rows);
  }
}

/// Puts a warp's sums at `corner`, in a row-major matrix.
template <class Sum>
__device__ void spread_sums(const LaneSums<Sum>& sums, int rows, int columns, Sum* corner,
                            int pitch) {
#pragma unroll
  for (int i = 0; i < LaneSums<Sum>::down; ++i) {
#pragma unroll
    for (int j = 0; j < LaneSums<Sum>::across; ++j) {
      if (16 * i >= rows || 8 * j >= columns) continue;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        corner[sums.row(i, k) * pitch + sums.column(j, k)] = sums.at[i][j][k];
      }
    }
  }
}

/// Two full blocks fit in a multiprocessor's registers, but only one with sums in float64.
template <class Cores, class Work>
__global__ void __launch_bounds__(most_staged_threads, sizeof(typename Cores::Sum) == 8 ? 1 : 2)
    staged_kernel(Work job, Patching patching) {
  using Sum = typename Cores::Sum;
  const ProductBatch& batch = patching.batch;
  // Neighbours in the grid share their columns, which then stay in the cache.
  const auto part = job.part(blockIdx.x % batch.items);
  const Int patch = blockIdx.x / batch.items;
  const Int patches_down = ceil_div(batch.rows, patching.rows);
  const auto range = [](Int index, int size, Int end) {
    return LineRange{index * size, static_cast<int>(lesser<Int>(size, end - index * size))};
  };
  const LineRange rows = range(patch % patches_down, patching.rows, batch.rows);
  const LineRange columns = range(patch / patches_down, patching.columns, batch.columns);

  const int warp = threadIdx.x / warp_size;
  const int top = warp % patching.warps_down * warp_side;
  const int start = warp / patching.warps_down * warp_side;
  const bool has_work = top < rows.count && start < columns.count;

  const Int steps = ceil_div(part.vectors, step_vectors);
  const Int begin = steps * blockIdx.y / gridDim.y;
  const Int end = steps * (blockIdx.y + 1) / gridDim.y;
  const int ahead = patching.stages - 1;
  const auto left_of = [&](int stage) {
    return shared_memory<RawVector>() + Int{stage} * patching.stage_vectors<Cores>();
  };

  LaneSums<Sum> sums{};
  int filling = 0;
#pragma unroll 1
  for (Int step = begin - ahead; step < end; ++step) {
    if (step >= begin) {
      __pipeline_wait_prior(ahead - 1);
      __syncthreads();  // This step has arrived, and everyone has left the last.
    }
    if (step + ahead < end) {
      RawVector* left = left_of(filling);
      stage_step<Cores>(job, part, step + ahead, rows, columns, left,
                        left + patching.left_vectors());
    }
    __pipeline_commit();
    filling = filling == ahead ? 0 : filling + 1;  // The stages are a ring, so this is the oldest.
    if (step < begin || !has_work) continue;
    const RawVector* left = left_of(filling);
    Cores::multiply({left + Int{top} * line_pitch(step_vectors),
                     left + (patching.left_vectors() + start * line_pitch(Cores::right_vectors)),
                     rows.count - top, columns.count - start},
                    sums);
  }

  // Through shared memory, so that neighbouring threads write neighbouring elements.
  const int pitch = patching.columns + 1;
  Sum* const results = shared_memory<Sum>();
  __syncthreads();
  if (has_work) {
    spread_sums(sums, rows.count - top, columns.count - start, results + (top * pitch + start),
                pitch);
  }
  __syncthreads();
#pragma unroll 1
  for (int e = threadIdx.x; e < rows.count * columns.count; e += blockDim.x) {
    const int row = batch.column_major ? e % rows.count : e / columns.count;
    const int column = batch.column_major ? e / rows.count : e % columns.count;
    job.store_result(part, rows.first + row, columns.first + column, results[row * pitch + column]);
  }
}

/// Takes fewer warps or stages than asked where the results are small or shared memory is short.
template <class Cores, class Work>
void run_staged(Gpu& gpu, const Work& job, const ProductBatch& batch,
                const StagedSettings& settings) {
  const auto side = [](Int warps, Int size) {
    return static_cast<int>(std::min(warps * warp_side, ceil_div(size, 16) * 16));
  };
  const int down = batch.rows > warp_side && settings.warps >= 4 ? 2 : 1;
  Int across = std::min(settings.warps / down, ceil_div(batch.columns, warp_side));
  Patching patching{batch, down, side(down, batch.rows), side(across, batch.columns),
                    static_cast<int>(settings.stages)};
  while (patching.shared_bytes<Cores>() > gpu.limits().shared_bytes) {
    if (patching.stages > 2) {
      --patching.stages;
    } else {
      patching.columns = side(--across, batch.columns);
    }
  }
  const Grid grid{.blocks = batch.items * ceil_div(batch.rows, patching.rows) *
                            ceil_div(batch.columns, patching.columns),
                  .blocks_y = settings.splits,
                  .threads = static_cast<int>(down * across * warp_size),
                  .shared_bytes = patching.shared_bytes<Cores>()};
  launch(gpu, staged_kernel<Cores, Work>, grid, job, patching);
}

/// Results of over one warp's rows share each column between two warps, and so afford more.
inline Int usual_warps(Int rows) { return rows > warp_side ? most_staged_warps : 4; }

}  // namespace sievegrad::detail::gpu
