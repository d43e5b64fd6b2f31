#include <sievegrad/kernels/detail/checksum.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "parallel.h"

namespace sievegrad::detail {
namespace {

std::uint64_t mixed(std::uint64_t state, std::uint64_t word) {
  return std::rotl((state ^ word) * 0x9E3779B97F4A7C15, 29);
}

/// Its lanes are independent, so that their multiplications overlap.
std::uint64_t checksum_of_piece(const char* bytes, Int count, std::uint64_t seed) {
  std::array<std::uint64_t, 8> lanes{};
  constexpr Int step = sizeof lanes;
  const auto absorb = [&](const char* block) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, block + i * sizeof word, sizeof word);
      lanes[i] = mixed(lanes[i], word);
    }
  };
  Int done = 0;
  for (; done + step <= count; done += step) absorb(bytes + done);
  std::array<char, step> tail{};
  std::copy(bytes + done, bytes + count, tail.begin());
  absorb(tail.data());
  for (const std::uint64_t lane : lanes) seed = mixed(seed, lane);
  return mixed(seed, 0);
}

}  // namespace

std::uint64_t checksum_of_bytes(const char* bytes, Int count) {
  constexpr Int piece = 256 << 10;
  std::atomic<std::uint64_t> total = 0;
  // Each piece is seeded with its place, so that the sum notices two that were swapped.
  tuned::parallel_for(
      tuned::threads_for(count / 8), tuned::ceil_div(count, piece), [&](Int i, int) {
        total += checksum_of_piece(bytes + i * piece, std::min(piece, count - i * piece), i);
      });
  return total;
}

}  // namespace sievegrad::detail
