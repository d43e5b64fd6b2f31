#include <sievegrad/core/detail/host_buffer.h>

#include <cstring>

#include "cpu_backend.h"
#include "leaders.h"
#include "parallel.h"
#include "simd/contender_loops.h"

namespace sievegrad::detail::tuned {
namespace {

/// The k-th largest rank, and how many scores of just that rank are among the top k.
template <class T>
struct Threshold {
  Rank<T> rank;
  Int ties;
};

/// A histogram of the leading bits finds the bucket that holds it, so only that one is searched.
template <class T>
Threshold<T> find_threshold(const T* scores, Int count, bool largest, Int k) {
  const int bits = std::clamp<int>(std::bit_width(static_cast<std::uint64_t>(count)) - 4, 1, 14);
  const int shift = 8 * static_cast<int>(sizeof(T)) - bits;
  const HostBuffer<Int> tallies(Int{1} << bits);
  std::fill(tallies.begin(), tallies.end(), 0);
  for (Int i = 0; i < count; ++i) ++tallies[rank_of(scores[i], largest) >> shift];
  Rank<T> bucket = tallies.size() - 1;
  for (; tallies[bucket] < k; --bucket) k -= tallies[bucket];

  const HostBuffer<Rank<T>> ranks(tallies[bucket]);
  for (Int i = 0, found = 0; found < ranks.size(); ++i) {
    ranks[found] = rank_of(scores[i], largest);
    found += ranks[found] >> shift == bucket ? 1 : 0;
  }
  std::nth_element(ranks.begin(), ranks.begin() + k - 1, ranks.end(), std::greater());
  return {ranks[k - 1], std::count(ranks.begin(), ranks.begin() + k, ranks[k - 1])};
}

template <class T>
void select_by_threshold(const T* scores, Int count, bool largest, Int k, Int* out) {
  auto [threshold, ties] = find_threshold(scores, count, largest, k);
  for (Int i = 0, found = 0; found < k; ++i) {
    const Rank<T> rank = rank_of(scores[i], largest);
    out[found] = i;
    found += rank > threshold ? 1 : 0;
    if (rank == threshold && ties-- > 0) ++found;
  }
}

template <class T>
void select_by_bar(const T* scores, Int count, bool largest, Leaders<T> leaders, Int* out) {
  const ContenderLoop loop = contender_loop(dtype_of<T>);
  std::uint8_t found[most_contenders];
  for (Int first = 0; first < count; first += most_contenders) {
    const T bar = leaders.bar();
    const Int listed =
        loop({scores + first, std::min(most_contenders, count - first), largest, &bar}, found);
    for (Int i = 0; i < listed; ++i) leaders.offer(scores[first + found[i]], first + found[i]);
  }
  leaders.finish(out);
}

template <class T>
void select_in_rows(const View& scores, bool largest, const View& out) {
  const Int count = scores.shape[1];
  const Int k = out.shape[1];
  // A bar stops few scores if a large share of them is wanted.
  const bool by_bar =
      count <= most_contenders || (k <= count / 32 && count <= Leaders<T>::most_positions);
  parallel_ranges(out.shape[0], count + 64 * k, [&](Int begin, Int end) {
    const HostBuffer<typename Leaders<T>::Key> space(by_bar ? Leaders<T>::room_for(k) : 0);
    for (Int i = begin; i < end; ++i) {
      const T* row = scores.as<T>() + i * count;
      Int* positions = out.as<Int>() + i * k;
      by_bar ? select_by_bar(row, count, largest, {space.data(), k, largest}, positions)
             : select_by_threshold(row, count, largest, k, positions);
    }
  });
}

}  // namespace

void CpuBackend::top_k(const View& scores, bool largest, const View& out) {
  if (scores.dtype == float32) return select_in_rows<float>(scores, largest, out);
  if (scores.dtype == float64) return select_in_rows<double>(scores, largest, out);
  select_in_rows<Int>(scores, largest, out);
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
