// ldmatrix, mma and mma.sp. Layouts are in the terms of the PTX ISA, element by element, where the
// kernels count in bytes: a lane is thread `t` of group `g`, and holds elements 0, 1, ... of each
// operand from the low bits of its first register up.
//
// The layouts come from these sources. None has been confirmed on a GPU.
// - All of mma and ldmatrix, and A, the sums and the position codes of mma.sp: the text of NVIDIA's
//   PTX ISA.
// - B of mma.sp for int8: NVIDIA's own test of the FP8 form, to which the ISA gives the same
//   layout.
// - B of mma.sp for the other dtypes: inferred as the continuation of the layout of mma. The ISA
//   gives it only in figures, against which it is unchecked.
// - The lane and bits that hold each position: inferred, for the same reason, from CUTLASS's
//   layouts for the sparse wgmma of the same depth. A third party's transcription of the figures
//   agrees.
//
// SIEVEGRAD_WRONG_LAYOUT plants a wrong layout, to check that the kernels then step aside.

#include <simt.h>
#include <simt_matrices.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace simt {
namespace {

struct Place {
  int row;
  int column;
};

/// Of element i of A: for a sparse A, the first column of the chunks that its register draws on.
Place place_in_a(Element element, bool is_sparse, int g, int t, int i) {
  if (element == Element::Tf32) {
    const int row = i == 0 || i == 2 ? g : g + 8;
    return {row, is_sparse ? t * 2 + (i < 2 ? 0 : 8) : t + (i < 2 ? 0 : 4)};
  }
  if (element == Element::Byte) {
    return {i < 4 || (i >= 8 && i < 12) ? g : g + 8, t * 8 + (i < 8 ? 0 : 32)};
  }
  const int row = i < 2 || (i >= 4 && i < 6) ? g : g + 8;
  return {row, is_sparse ? t * 4 + (i < 4 ? 0 : 16) : t * 2 + (i & 1) + (i < 4 ? 0 : 8)};
}

/// Of element i of B, whose column is the group's number.
int row_in_b(Element element, int t, int i) {
  if (element == Element::Tf32) return t + 4 * i;
  if (element == Element::Byte) return t * 4 + (i & 3) + i / 4 * 16;
  return t * 2 + (i & 1) + i / 2 * 8;
}

int elements_per_register(Element element) {
  return element == Element::Tf32 ? 1 : element == Element::Byte ? 4 : 2;
}

float element_at(Element element, const std::uint32_t* registers, int i) {
  const int count = elements_per_register(element);
  const std::uint32_t bits = registers[i / count] >> i % count * (32 / count);
  switch (element) {
    case Element::Half: return __half(__half_raw{static_cast<unsigned short>(bits)});
    case Element::Bfloat: return std::bit_cast<float>(bits << 16);
    case Element::Tf32: return std::bit_cast<float>(bits & ~0x1fffU);
    case Element::Byte: break;
  }
  return static_cast<std::int8_t>(bits);
}

bool is_wrong(const char* layout) {
  static const char* const chosen = std::getenv("SIEVEGRAD_WRONG_LAYOUT");
  return chosen != nullptr && std::strcmp(chosen, layout) == 0;
}

using Warp = std::array<const Fragments*, 32>;

/// The four bits for one chunk of a row of A, under a sparsity selector of 0.
unsigned chunk_code(const Warp& warp, Element element, int row, int chunk) {
  const bool is_byte = element == Element::Byte;
  const int t = is_byte ? row / 8 + chunk / 8 * 2 : chunk / 4;
  const int bit = is_byte ? chunk % 8 * 4 : row / 8 * 16 + chunk % 4 * 4;
  return warp[row % 8 * 4 + (is_wrong("metadata") ? t ^ 1 : t)]->metadata >> bit & 0xf;
}

/// The column of element i of a sparse A.
int chosen_column(const Warp& warp, Element element, Place first, int i) {
  if (element == Element::Tf32) {
    const unsigned code = chunk_code(warp, element, first.row, first.column / 2);
    if (code != 0b0100 && code != 0b1110) report_fault("a 1:2 position has no meaning");
    return first.column + (code == 0b0100 ? 0 : 1);
  }
  const int chunk = first.column / 4 + i % elements_per_register(element) / 2;
  const unsigned code = chunk_code(warp, element, first.row, chunk);
  if ((code & 3) >= code >> 2) report_fault("2:4 positions do not ascend");
  return 4 * chunk + (code >> i % 2 * 2 & 3);
}

void multiply_for_warp(const Warp& warp, Element element, bool is_sparse) {
  const int per_register = elements_per_register(element);
  float b[64][8];
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < (is_sparse ? 4 : 2) * per_register; ++i) {
      b[row_in_b(element, lane % 4, i)][lane / 4] = element_at(element, warp[lane]->b, i);
    }
  }
  float product[16][8] = {};  // Exact for bytes.
  for (int lane = 0; lane < 32; ++lane) {
    std::array<std::uint32_t, 4> a{};
    std::memcpy(a.data(), warp[lane]->a, sizeof(a));
    if (is_wrong("fragments")) std::swap(a[1], a[2]);
    for (int i = 0; i < 4 * per_register; ++i) {
      const Place place = place_in_a(element, is_sparse, lane / 4, lane % 4, i);
      const int k = is_sparse ? chosen_column(warp, element, place, i) : place.column;
      const float value = element_at(element, a.data(), i);
      for (int n = 0; n < 8; ++n) product[place.row][n] += value * b[k][n];
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const float term = product[i < 2 ? lane / 4 : lane / 4 + 8][lane % 4 * 2 + (i & 1)];
      if (element == Element::Byte) {
        static_cast<std::uint32_t*>(warp[lane]->sums)[i] += static_cast<std::int32_t>(term);
      } else {
        static_cast<float*>(warp[lane]->sums)[i] += term;
      }
    }
  }
}

}  // namespace

void multiply_fragments(Element element, bool is_sparse, const Fragments& own) {
  const std::uint64_t* offered = exchange(~0U, std::bit_cast<std::uint64_t>(&own));
  if (threadIdx.x % 32 == 0) {
    Warp warp{};
    std::memcpy(static_cast<void*>(warp.data()), offered, sizeof(warp));
    multiply_for_warp(warp, element, is_sparse);
  }
  exchange(~0U, 0);  // No lane's registers may change until then.
}

}  // namespace simt

namespace {

/// The offsets in shared memory of the rows that the warp's lanes name.
const std::uint64_t* matrix_rows(const void* row) {
  const std::size_t address = static_cast<const unsigned char*>(row) - dynamic_shared_memory;
  if (address % 16 != 0) simt::report_fault("a matrix row is not aligned");
  return simt::exchange(~0U, address);
}

}  // namespace

void ptx::ldmatrix(std::uint32_t* words, const void* row) {
  const std::uint64_t* rows = matrix_rows(row);
  const std::size_t lane = threadIdx.x % 32;
  for (std::size_t matrix = 0; matrix < 4; ++matrix) {
    std::memcpy(words + matrix, dynamic_shared_memory + rows[8 * matrix + lane / 4] + lane % 4 * 4,
                sizeof(*words));
  }
}

void ptx::ldmatrix_transposed(std::uint32_t* words, const void* row) {
  const std::uint64_t* rows = matrix_rows(row);
  const std::size_t lane = threadIdx.x % 32;
  for (std::size_t half = 0; half < 8; ++half) {
    std::memcpy(reinterpret_cast<char*>(words) + 2 * half,
                dynamic_shared_memory + rows[half / 2 * 8 + lane % 4 * 2 + half % 2] + lane / 4 * 2,
                2);
  }
}

/// Ties go away from zero.
std::uint32_t ptx::to_tf32(std::uint32_t bits) {
  return std::isnan(std::bit_cast<float>(bits)) ? 0x7fffe000U : (bits + 0x1000U) & ~0x1fffU;
}
