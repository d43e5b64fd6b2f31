#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/scalar_math.h>

#include <bit>
#include <cstring>
#include <functional>

#include "cpu_backend.h"

namespace sievegrad::detail::tuned {
namespace {

template <class T>
using Rank = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// An unsigned number that orders as `top_k` orders scores.
template <class T>
Rank<T> rank_of(T score) {
  constexpr int top_bit = 8 * sizeof(T) - 1;
  constexpr Rank<T> sign = Rank<T>{1} << top_bit;
  const auto bits = std::bit_cast<Rank<T>>(score);
  if constexpr (std::is_integral_v<T>) return bits ^ sign;
  const Rank<T> negative = 0 - (bits >> top_bit);
  return math::is_nan(score) ? ~Rank<T>{0} : sign + (((bits & ~sign) ^ negative) - negative);
}

/// The k-th largest rank, and how many scores of just that rank are among the top k.
template <class T>
struct Threshold {
  Rank<T> rank;
  Int ties;
};

/// A histogram of the leading bits finds the bucket that holds it, so only that one is searched.
template <class T>
Threshold<T> find_threshold(const T* scores, Int count, Int k) {
  const int bits = std::clamp<int>(std::bit_width(static_cast<std::uint64_t>(count)) - 4, 1, 14);
  const int shift = 8 * static_cast<int>(sizeof(T)) - bits;
  const HostBuffer<Int> tallies(Int{1} << bits);
  std::fill(tallies.begin(), tallies.end(), 0);
  for (Int i = 0; i < count; ++i) ++tallies[rank_of(scores[i]) >> shift];
  Rank<T> bucket = tallies.size() - 1;
  for (; tallies[bucket] < k; --bucket) k -= tallies[bucket];

  const HostBuffer<Rank<T>> ranks(tallies[bucket]);
  for (Int i = 0, found = 0; found < ranks.size(); ++i) {
    ranks[found] = rank_of(scores[i]);
    found += ranks[found] >> shift == bucket ? 1 : 0;
  }
  std::nth_element(ranks.begin(), ranks.begin() + k - 1, ranks.end(), std::greater());
  return {ranks[k - 1], std::count(ranks.begin(), ranks.begin() + k, ranks[k - 1])};
}

template <class T>
void select_top(const T* scores, Int count, Int k, Int* out) {
  auto [threshold, ties] = find_threshold(scores, count, k);
  for (Int i = 0, found = 0; found < k; ++i) {
    const Rank<T> rank = rank_of(scores[i]);
    out[found] = i;
    found += rank > threshold ? 1 : 0;
    if (rank == threshold && ties-- > 0) ++found;
  }
}

}  // namespace

void CpuBackend::top_k(const View& scores, const View& out) {
  const auto select = [&](const auto* typed) {
    select_top(typed, scores.numel(), out.numel(), out.as<Int>());
  };
  if (scores.dtype == float32) return select(scores.as<float>());
  if (scores.dtype == float64) return select(scores.as<double>());
  select(scores.as<Int>());
}

void CpuBackend::nonzero(const View& mask, const View& out) {
  const auto* flags = mask.as<std::uint8_t>();
  const Int count = mask.numel();
  Int* next = out.as<Int>();
  const Int* const last = next + out.numel();
  constexpr Int group = sizeof(std::uint64_t);
  for (Int first = 0; next != last; first += group) {
    std::uint64_t any = 1;
    if (first + group <= count) std::memcpy(&any, flags + first, group);
    if (any == 0) continue;
    for (Int i = first; i < first + group && next != last; ++i) {
      *next = i;  // Always written and sometimes kept, which needs no branch on the flag.
      next += flags[i];
    }
  }
}

}  // namespace sievegrad::detail::tuned
