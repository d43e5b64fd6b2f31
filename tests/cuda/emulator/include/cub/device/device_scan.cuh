#pragma once

#include <simt.h>

#include <array>
#include <cstdint>
#include <numeric>

namespace cub {

struct DeviceScan {
  template <class Combine>
  static cudaError_t InclusiveScan(void* scratch, std::size_t& bytes, const std::int64_t* in,
                                   std::int64_t* out, Combine combine, std::int64_t count,
                                   cudaStream_t) {
    bytes = 1;
    if (scratch == nullptr) return cudaSuccess;
    simt::count_launch(std::array<const void*, 2>{in, out});
    std::partial_sum(in, in + count, out, combine);
    return cudaSuccess;
  }
};

}  // namespace cub
