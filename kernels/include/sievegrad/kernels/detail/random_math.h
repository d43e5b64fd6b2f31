#pragma once

// Counter-based random numbers, written once for every device. One Philox block of 128 bits gives
// four float32 or two 64-bit elements, so any element can be computed without the ones before it.

#include <Random123/philox.h>
#include <sievegrad/kernels/detail/backend.h>
#include <sievegrad/kernels/detail/scalar_math.h>

namespace sievegrad::detail::math {

/// Elements of type `T` in one block.
template <class T>
inline constexpr int random_block_size = 16 / sizeof(T);

/// Writes the elements from `block * random_block_size<T>` on. `T` is float, double or int64.
template <class T>
SIEVEGRAD_SHARED void random_block(Distribution distribution, RandomKey key, std::uint64_t block,
                                   T* out) {
  using Word = std::uint32_t;
  const philox4x32_ctr_t counter{
      {Word(block), Word(block >> 32), Word(key.stream), Word(key.stream >> 32)}};
  const philox4x32_key_t seed{{Word(key.seed), Word(key.seed >> 32)}};
  const philox4x32_ctr_t words = philox4x32_R(10, counter, seed);
  for (std::size_t i = 0; i < random_block_size<T>; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      out[i] = static_cast<float>(words.v[i] >> 8) * 0x1p-24F;
    } else {
      const std::uint64_t bits = std::uint64_t{words.v[2 * i]} << 32 | words.v[2 * i + 1];
      if constexpr (std::is_same_v<T, double>) {
        out[i] = static_cast<double>(bits >> 11) * 0x1p-53;
      } else {
        out[i] = static_cast<T>(bits >> 1);
      }
    }
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (distribution != Distribution::Normal) return;
    for (int i = 0; i < random_block_size<T>; i += 2) {  // Box-Muller.
      const T radius = std::sqrt(T(-2) * std::log(T(1) - out[i]));
      const T angle = T(6.28318530717958647693) * out[i + 1];
      out[i] = radius * std::cos(angle);
      out[i + 1] = radius * std::sin(angle);
    }
  }
}

}  // namespace sievegrad::detail::math
