#pragma once

// Stands in for the PTX of kernels/cuda/matrix_instructions.cuh.
//
// SIEVEGRAD_WRONG_LAYOUT makes the tensor cores differ from what the kernels expect, as a GPU
// would if the manual had been misread: "fragments" swaps two registers of A in every product, and
// "metadata" swaps the lanes that give a sparse one's positions.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace simt {

enum class Element { Half, Bfloat, Tf32, Byte };

template <class T>
inline constexpr Element element_of = std::is_same_v<T, __half>          ? Element::Half
                                      : std::is_same_v<T, __nv_bfloat16> ? Element::Bfloat
                                      : std::is_same_v<T, float>         ? Element::Tf32
                                                                         : Element::Byte;

/// One lane's registers.
struct Fragments {
  void* sums;
  const std::uint32_t* a;
  const std::uint32_t* b;
  std::uint32_t metadata = 0;
};

void multiply_fragments(Element element, bool is_sparse, const Fragments& own);

}  // namespace simt

namespace ptx {

void ldmatrix(std::uint32_t* words, const void* row);
void ldmatrix_transposed(std::uint32_t* words, const void* row);
std::uint32_t to_tf32(std::uint32_t bits);

template <class T>
void mma(float* sums, const std::uint32_t* a, const std::uint32_t* b) {
  simt::multiply_fragments(simt::element_of<T>, false, {sums, a, b});
}

template <class T, class Sum>
void mma_sp(Sum* sums, const std::uint32_t* a, const std::uint32_t* b, std::uint32_t metadata) {
  simt::multiply_fragments(simt::element_of<T>, true, {sums, a, b, metadata});
}

}  // namespace ptx
