#pragma once

#include <simt.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

namespace cub {

struct DeviceRadixSort {
  static cudaError_t SortPairs(void* scratch, std::size_t& bytes, const std::int64_t* keys,
                               std::int64_t* sorted_keys, const std::int64_t* values,
                               std::int64_t* sorted_values, std::int64_t count, int first_bit,
                               int end_bit, cudaStream_t) {
    bytes = (count + 1) * sizeof(std::int64_t);
    if (scratch == nullptr) return cudaSuccess;
    simt::count_launch(std::array<const void*, 4>{keys, sorted_keys, values, sorted_values});
    const auto digits = [&](std::int64_t i) {
      const std::uint64_t ordered = keys[i] ^ INT64_MIN;
      return ordered >> first_bit << (64 - end_bit + first_bit);
    };
    auto* order = static_cast<std::int64_t*>(scratch);
    std::iota(order, order + count, 0);
    std::stable_sort(order, order + count, [&](auto a, auto b) { return digits(a) < digits(b); });
    for (std::int64_t i = 0; i < count; ++i) {
      sorted_keys[i] = keys[order[i]];
      sorted_values[i] = values[order[i]];
    }
    return cudaSuccess;
  }
};

}  // namespace cub
