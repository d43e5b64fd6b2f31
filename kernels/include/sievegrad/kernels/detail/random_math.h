#pragma once

// Counter-based random numbers, written once for every device. One Philox block of 128 bits gives
// four float32 or two 64-bit elements, so any element can be computed without the ones before it.

#include <sievegrad/kernels/detail/backend.h>
#include <sievegrad/kernels/detail/scalar_math.h>

#include <array>

namespace sievegrad::detail::math {

using RandomWords = std::array<std::uint32_t, 4>;

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), keyed by the seed, on the counter
/// (block, stream). Written out because conda-forge does not package Random123.
SIEVEGRAD_SHARED RandomWords philox(RandomKey key, std::uint64_t block) {
  using Word = std::uint32_t;
  RandomWords words{Word(block), Word(block >> 32), Word(key.stream), Word(key.stream >> 32)};
  for (Word round = 0; round < 10; ++round) {
    const std::uint64_t left = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t right = std::uint64_t{0xCD9E8D57} * words[2];
    const Word low_key = Word(key.seed) + round * 0x9E3779B9;
    const Word high_key = Word(key.seed >> 32) + round * 0xBB67AE85;
    words = {Word(right >> 32) ^ words[1] ^ low_key, Word(right),
             Word(left >> 32) ^ words[3] ^ high_key, Word(left)};
  }
  return words;
}

/// Elements of type `T` in one block.
template <class T>
inline constexpr int random_block_size = 16 / sizeof(T);

/// Writes the elements from `block * random_block_size<T>` on. `T` is float, double or int64.
template <class T>
SIEVEGRAD_SHARED void random_block(Distribution distribution, RandomKey key, std::uint64_t block,
                                   T* out) {
  const RandomWords words = philox(key, block);
  for (std::size_t i = 0; i < random_block_size<T>; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      out[i] = static_cast<float>(words[i] >> 8) * 0x1p-24F;
    } else {
      const std::uint64_t bits = std::uint64_t{words[2 * i]} << 32 | words[2 * i + 1];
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

/// What dropout multiplies the kept elements by.
SIEVEGRAD_SHARED double kept_scale(double p) { return p < 1 ? 1 / (1 - p) : 0; }

/// The block that attention on tiles draws for a query and a key. Its four numbers serve the
/// queries and the keys that differ from them by the 8 in their position, the queries' first. One
/// lane of a tensor core holds all four, whichever way round it multiplies.
SIEVEGRAD_SHARED Int attention_draw_block(Int item, Int query, Int key, Int queries, Int keys) {
  const Int rows = (queries + 15) / 16 * 8;
  const Int columns = (keys + 15) / 16 * 8;
  return (item * rows + query / 16 * 8 + query % 8) * columns + key / 16 * 8 + key % 8;
}

}  // namespace sievegrad::detail::math
