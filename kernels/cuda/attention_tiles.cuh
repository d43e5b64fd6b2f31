#pragma once

// A warp's work on 16 rows of its own against 16 others, both in shared memory. Results lie as the
// sums of `mma` do: item i of a lane's part n is in row lane / 4 + 8 (i / 2), and in column
// 8 n + 2 (lane % 4) + i % 2. Halves use the tensor cores, and other dtypes plain arithmetic.

#include "matrix_instructions.cuh"
#include "teams.cuh"

namespace sievegrad::detail::gpu {

inline constexpr int group_rows = 16;

__device__ inline int row_of_item(int i) { return threadIdx.x % warp_size / 4 + i / 2 * 8; }
__device__ inline int column_of_item(int n, int i) { return 8 * n + threadIdx.x % 4 * 2 + i % 2; }

/// Over the four lanes that share a row.
template <class C>
__device__ C over_row(ReduceOp op, C own) {
  return over_team(op, own, 4);
}

/// The gradients of scores may lie far outside the range of float16, to which the tensor cores need
/// them rounded. So each row's are multiplied by a power of two that follows its largest so far.
template <class T>
struct RowScales {
  using C = Computed<T>;
  static constexpr bool is_needed = std::is_same_v<T, __half>;
  static constexpr float first_factor = is_needed ? 0x1p60F : 1;

  /// Scales `weights`, and rescales the `sums` of the earlier ones where a factor falls.
  template <int Parts>
  __device__ __forceinline__ void fit(C (&weights)[2][4], C (&sums)[Parts][4]) {
    if constexpr (is_needed) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float largest = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          largest = std::fmax(largest, std::fabs(weights[i / 2][2 * half + i % 2]));
        }
        largest = over_row(ReduceOp::Max, largest);
        if (largest * factors[half] > 0x1p15F && !std::isinf(largest)) {
          const float lower = std::ldexp(1.0F, 12 - std::ilogb(largest));
          const float shrink = lower / factors[half];
          factors[half] = lower;
#pragma unroll
          for (int i = 0; i < 2 * Parts; ++i) sums[i / 2][2 * half + i % 2] *= shrink;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) weights[i / 2][2 * half + i % 2] *= factors[half];
      }
    }
  }

  C factors[2]{first_factor, first_factor};
};

/// Rows of up to `Width` elements, padded with zeros.
template <class T, int Width>
struct Tiles {
  using C = Computed<T>;
  using Square = C[2][4];
  using Sums = C[Width / 8][4];

  static constexpr bool on_tensor_cores = sizeof(T) == 2;
  /// One more vector spreads a column over the banks.
  static constexpr int pitch = Width + Vector<T>::size;
  static constexpr int group_elements = group_rows * pitch;
  // The most groups that a block holds, so that four tiles fit any GPU's shared memory.
  static constexpr int own_groups = Width * sizeof(T) <= 256 ? 4 : 2;
  static constexpr int other_groups = 512 / (Width * sizeof(T)) < 4 ? 512 / (Width * sizeof(T)) : 4;

  /// The dots of each own row with each other row, over their first `width` elements.
  static __device__ __forceinline__ void multiply(const T* own, const T* other, int width,
                                                  Square& dots) {
    for (int item = 0; item < 8; ++item) dots[item / 4][item % 4] = 0;
    const int lane = threadIdx.x % warp_size;
    if constexpr (on_tensor_cores) {
#pragma unroll
      for (int k = 0; k < Width; k += 16) {
        if (k >= width) break;
        std::uint32_t a[4], b[4];
        ptx::ldmatrix(a, own + lane % 16 * pitch + k + lane / 16 * 8);
        ptx::ldmatrix(b, other + (lane % 8 + lane / 16 * 8) * pitch + k + lane / 8 % 2 * 8);
        ptx::mma<T>(dots[0], a, b);
        ptx::mma<T>(dots[1], a, b + 2);
      }
    } else {
#pragma unroll 1
      for (int k = 0; k < width; k += Vector<T>::size) {
#pragma unroll
        for (int item = 0; item < 8; ++item) {
          const auto a =
              *reinterpret_cast<const Vector<T>*>(own + row_of_item(item % 4) * pitch + k);
          const auto b = *reinterpret_cast<const Vector<T>*>(
              other + column_of_item(item / 4, item % 4) * pitch + k);
          for (int j = 0; j < Vector<T>::size; ++j)
            dots[item / 4][item % 4] += a.items[j] * b.items[j];
        }
      }
    }
  }

  /// sums += weights x other. Bit 4 n + i of `allowed` says whether a weight counts, and one that
  /// does not is 0. The tensor cores multiply that 0 too, which is right only if `is_finite`.
  static __device__ __forceinline__ void accumulate(const Square& weights, unsigned allowed,
                                                    const T* other, int width, bool is_finite,
                                                    Sums& sums) {
    if constexpr (on_tensor_cores) {
      if (is_finite) return accumulate_all(weights, other, width, sums);
    }
#pragma unroll 1
    for (int source = 0; source < 4; ++source) {
      const unsigned bits = __shfl_sync(whole_warp, allowed, source, 4);
#pragma unroll
      for (int item = 0; item < 8; ++item) {
        const C weight = __shfl_sync(whole_warp, weights[item / 4][item % 4], source, 4);
        if ((bits >> item & 1) == 0) continue;
        const T* row = other + (item / 4 * 8 + 2 * source + item % 2) * pitch;
#pragma unroll
        for (int n = 0; n < Width / 8; ++n) {
          const auto pair = *reinterpret_cast<const Vector<T, 2>*>(row + column_of_item(n, 0));
          sums[n][item % 4 / 2 * 2] += weight * widen(pair.items[0]);
          sums[n][item % 4 / 2 * 2 + 1] += weight * widen(pair.items[1]);
        }
      }
    }
  }

 private:
  static __device__ __forceinline__ void accumulate_all(const Square& weights, const T* other,
                                                        int width, Sums& sums) {
    const int lane = threadIdx.x % warp_size;
    std::uint32_t a[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Vector<T, 2> pair{
          {narrow<T>(weights[i / 2][i % 2 * 2]), narrow<T>(weights[i / 2][i % 2 * 2 + 1])}};
      memcpy(a + i, &pair, sizeof(pair));
    }
#pragma unroll
    for (int n = 0; n < Width / 8; n += 2) {
      if (8 * n >= width) break;
      std::uint32_t b[4];
      ptx::ldmatrix_transposed(b, other + lane % 16 * pitch + 8 * n + lane / 16 * 8);
      ptx::mma<T>(sums[n], a, b);
      ptx::mma<T>(sums[n + 1], a, b + 2);
    }
  }
};

}  // namespace sievegrad::detail::gpu
