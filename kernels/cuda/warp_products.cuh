#pragma once

// How a warp multiplies one step of a product out of shared memory, with tensor cores or without.
// Both factors lie there in lines that run along the summed dimension: the rows of the left one,
// and the columns of the right one.

#include "elements.cuh"
#include "matrix_instructions.cuh"

namespace sievegrad::detail::gpu {

/// A vector of any dtype.
using RawVector = Vector<std::uint32_t>;

/// A warp sums up to this many rows and columns of the result.
inline constexpr int warp_side = 32;

/// The vectors of each left line that one step takes.
inline constexpr int step_vectors = 4;

/// In shared memory a spare vector follows each line, so that eight lines start in different banks.
constexpr int line_pitch(int vectors) { return vectors + 1; }

/// A warp's lines for one step. It may read whole runs of 16 lines, where the first is counted.
struct WarpLines {
  const RawVector* left;
  const RawVector* right;
  int rows;
  int columns;
};

/// A lane's sums, as tensor cores hold them: four for each fragment of 16 rows and 8 columns.
template <class Sum>
struct LaneSums {
  static constexpr int down = warp_side / 16;
  static constexpr int across = warp_side / 8;

  __device__ static int row(int i, int k) { return 16 * i + threadIdx.x % 32 / 4 + k / 2 * 8; }
  __device__ static int column(int j, int k) { return 8 * j + threadIdx.x % 4 * 2 + k % 2; }

  Sum at[down][across][4];
};

/// Ordinary arithmetic, in float or double.
template <class T>
struct PlainCores {
  using Sum = T;
  static constexpr bool is_sparse = false;
  static constexpr int right_vectors = step_vectors;

  __device__ static void multiply(const WarpLines& lines, LaneSums<T>& sums) {
    using Sums = LaneSums<T>;
    const auto read = [](const RawVector* first, int line, int vector) {
      return *reinterpret_cast<const Vector<T>*>(first +
                                                 (line * line_pitch(step_vectors) + vector));
    };
#pragma unroll 1
    for (int vector = 0; vector < step_vectors; ++vector) {
      Vector<T> a[Sums::down][2] = {};
#pragma unroll
      for (int i = 0; i < Sums::down; ++i) {
        if (16 * i >= lines.rows) continue;
        a[i][0] = read(lines.left, Sums::row(i, 0), vector);
        a[i][1] = read(lines.left, Sums::row(i, 2), vector);
      }
#pragma unroll
      for (int j = 0; j < Sums::across; ++j) {
        if (8 * j >= lines.columns) continue;
        const Vector<T> b[2] = {read(lines.right, Sums::column(j, 0), vector),
                                read(lines.right, Sums::column(j, 1), vector)};
#pragma unroll
        for (int i = 0; i < Sums::down; ++i) {
          if (16 * i < lines.rows) add_products(a[i], b, sums.at[i][j]);
        }
      }
    }
  }

 private:
  __device__ static void add_products(const Vector<T>* a, const Vector<T>* b, T* sums) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int e = 0; e < Vector<T>::size; ++e) sums[k] += a[k / 2].items[e] * b[k % 2].items[e];
    }
  }
};

/// `mma`, or `mma.sp` for a left factor that stores half its entries. The spare vector of each left
/// line then holds the step's positions, in order, at four bits for each group.
template <class T, bool Sparse>
struct TensorCores {
  using Sum = std::conditional_t<std::is_integral_v<T>, std::int32_t, float>;
  static constexpr bool is_sparse = Sparse;
  static constexpr int right_vectors = Sparse ? 2 * step_vectors : step_vectors;

  __device__ static void multiply(const WarpLines& lines, LaneSums<Sum>& sums) {
    using Sums = LaneSums<Sum>;
    const int lane = threadIdx.x % warp_size;
    std::uint32_t a[Sums::down][slices][4] = {};
    [[maybe_unused]] std::uint32_t positions[Sums::down][slices] = {};
#pragma unroll
    for (int i = 0; i < Sums::down; ++i) {
      if (16 * i >= lines.rows) continue;
      const RawVector* rows = lines.left + Int{16} * i * left_pitch;
#pragma unroll
      for (int s = 0; s < slices; ++s) {
        load(a[i][s], rows + (lane % 16 * left_pitch + 2 * s + lane / 16));
        if constexpr (Sparse) positions[i][s] = metadata(rows, s, lane);
      }
    }
#pragma unroll
    for (int j = 0; j < Sums::across; ++j) {
      if (8 * j >= lines.columns) continue;
      std::uint32_t b[right_vectors];
#pragma unroll
      for (int vector = 0; vector < right_vectors; vector += 4) {
        load(b + vector, lines.right + ((8 * j + lane % 8) * right_pitch + vector + lane / 8));
      }
#pragma unroll
      for (int i = 0; i < Sums::down; ++i) {
        if (16 * i >= lines.rows) continue;
#pragma unroll
        for (int s = 0; s < slices; ++s) {
          if constexpr (Sparse) {
            ptx::mma_sp<T>(sums.at[i][j], a[i][s], b + Int{4} * s, positions[i][s]);
          } else {
            ptx::mma<T>(sums.at[i][j], a[i][s], b + Int{2} * s);
          }
        }
      }
    }
  }

 private:
  static constexpr int slices = step_vectors / 2;  ///< An instruction takes two vectors of a row.
  static constexpr int left_pitch = line_pitch(step_vectors);
  static constexpr int right_pitch = line_pitch(right_vectors);

  __device__ static void load(std::uint32_t* words, const RawVector* line) {
    ptx::ldmatrix(words, line);
    if constexpr (std::is_same_v<T, float>) {
#pragma unroll
      for (int w = 0; w < 4; ++w) words[w] = ptx::to_tf32(words[w]);
    }
  }

  /// Four lanes speak for two rows. For bytes, each gives half of one row's positions. Otherwise
  /// the first two give half of both rows', and the others are not heard.
  __device__ static std::uint32_t metadata(const RawVector* rows, int slice, int lane) {
    const std::uint32_t* upper = rows[lane / 4 * left_pitch + step_vectors].items;
    const std::uint32_t* lower = rows[(lane / 4 + 8) * left_pitch + step_vectors].items;
    if constexpr (sizeof(T) == 1) {
      const auto* row = lane % 2 == 0 ? upper : lower;
      return row[2 * slice + lane % 4 / 2];
    } else {
      const int shift = lane % 2 * 16;
      return (upper[slice] >> shift & 0xffffU) | (lower[slice] >> shift << 16);
    }
  }
};

/// On the host: calls `body` with the tensor cores for float16, bfloat16, or float32 as TF32.
template <bool Sparse, class Body>
void with_floating_tensor_cores(DType dtype, const Body& body) {
  if (dtype == float16) return body(TensorCores<__half, Sparse>{});
  if (dtype == bfloat16) return body(TensorCores<__nv_bfloat16, Sparse>{});
  body(TensorCores<float, Sparse>{});
}

}  // namespace sievegrad::detail::gpu
