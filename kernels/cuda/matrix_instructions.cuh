#pragma once

// The PTX instructions behind the tensor cores. The whole warp makes each call. Counted in bytes,
// they are alike for every element type: A is 16 rows of 32 bytes, and B is 8 columns of 32 bytes,
// or of 64 beside a sparse A. float stands for TF32.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#ifndef __CUDACC__
#include <simt_matrices.h>
#else

// Older assemblers know only the form that takes positions in any order.
#if CUDART_VERSION >= 12050
#define SIEVEGRAD_MMA_SP "mma.sp::ordered_metadata.sync.aligned."
#else
#define SIEVEGRAD_MMA_SP "mma.sp.sync.aligned."
#endif

#define SIEVEGRAD_DENSE_MMA(form)                                           \
  asm volatile("mma.sync.aligned." form                                     \
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "                   \
               "{%0,%1,%2,%3};"                                             \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

#define SIEVEGRAD_SPARSE_MMA(form, sum)                                                       \
  asm volatile(SIEVEGRAD_MMA_SP form                                                          \
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9,%10,%11}, "                             \
               "{%0,%1,%2,%3}, %12, 0x0;"                                                     \
               : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), \
                 "r"(b[3]), "r"(metadata))

namespace ptx {

/// Loads four matrices of 8 rows of 16 bytes from shared memory. Lane l names row l % 8 of matrix
/// l / 8, and gets word l % 4 of row l / 4 of each.
__device__ __forceinline__ void ldmatrix(std::uint32_t* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
}

/// The same for 16-bit elements, with each matrix transposed: lane l gets element l / 4 of rows
/// 2 (l % 4) and 2 (l % 4) + 1.
__device__ __forceinline__ void ldmatrix_transposed(std::uint32_t* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
}

/// Rounds the bits of a float to the nearest TF32.
__device__ __forceinline__ std::uint32_t to_tf32(std::uint32_t bits) {
  std::uint32_t rounded = 0;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  return rounded;
}

/// sums += A B, on a lane's four sums, four words of A and two of B.
template <class T>
__device__ __forceinline__ void mma(float* sums, const std::uint32_t* a, const std::uint32_t* b) {
  if constexpr (std::is_same_v<T, __half>) {
    SIEVEGRAD_DENSE_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    SIEVEGRAD_DENSE_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else {
    SIEVEGRAD_DENSE_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
}

/// The same for a sparse A and four words of B, with a sparsity selector of 0.
template <class T, class Sum>
__device__ __forceinline__ void mma_sp(Sum* sums, const std::uint32_t* a, const std::uint32_t* b,
                                       std::uint32_t metadata) {
  if constexpr (std::is_same_v<T, __half>) {
    SIEVEGRAD_SPARSE_MMA("m16n8k32.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    SIEVEGRAD_SPARSE_MMA("m16n8k32.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (std::is_same_v<T, float>) {
    SIEVEGRAD_SPARSE_MMA("m16n8k16.row.col.f32.tf32.tf32.f32", "+f");
  } else {
    SIEVEGRAD_SPARSE_MMA("m16n8k64.row.col.s32.s8.s8.s32", "+r");
  }
}

}  // namespace ptx

#undef SIEVEGRAD_SPARSE_MMA
#undef SIEVEGRAD_DENSE_MMA
#undef SIEVEGRAD_MMA_SP
#endif
