#include <sievegrad/core/detail/host_buffer.h>

#include <bit>
#include <utility>

#include "cpu_backend.h"
#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

using Word = std::uint64_t;

constexpr int widest_digit = 11;
constexpr Int fewest_for_radix = 128;

/// Stable. Each thread counts and then places its own share of the words.
void sort_by_digit(const Word* in, Int count, int shift, int bits, Word* out) {
  const int shares = threads_for(4 * count);
  const Int buckets = Int{1} << bits;
  const HostBuffer<Int> table(shares * buckets);
  std::fill(table.begin(), table.end(), 0);
  const auto for_each_word = [&](const auto& visit) {
    parallel_for(shares, shares, [&](Int share, int) {
      Int* own = table.data() + share * buckets;
      const Word mask = buckets - 1;
      const Word* last = in + count * (share + 1) / shares;
      for (const Word* word = in + count * share / shares; word != last; ++word) {
        visit(*word, own[*word >> shift & mask]);
      }
    });
  };
  for_each_word([](Word, Int& tally) { ++tally; });
  for (Int bucket = 0, place = 0; bucket < buckets; ++bucket) {
    for (Int share = 0; share < shares; ++share) {
      place += std::exchange(table[share * buckets + bucket], place);
    }
  }
  for_each_word([out](Word word, Int& place) { out[place++] = word; });
}

/// Sorts words that hold a part of a key above its position, so that one array moves and the two
/// outputs are all the memory it takes. Keys too wide for one word go part by part, lowest first.
void radix_sort(const Int* keys, Int count, Int* sorted, Int* order) {
  Int lowest = keys[0];
  Int highest = keys[0];
  for (Int i = 1; i < count; ++i) {
    lowest = std::min(lowest, keys[i]);
    highest = std::max(highest, keys[i]);
  }
  const auto base = static_cast<Word>(lowest);
  const int key_bits = std::bit_width(static_cast<Word>(highest) - base);
  const int position_bits = std::bit_width(static_cast<Word>(count - 1));
  const int part_bits = 64 - position_bits;
  const Word position_mask = (Word{1} << position_bits) - 1;
  auto* words = reinterpret_cast<Word*>(sorted);
  auto* spare = reinterpret_cast<Word*>(order);
  for (int done = 0; done < key_bits; done += part_bits) {
    parallel_ranges(count, 2, [&](Int begin, Int end) {
      for (Int i = begin; i < end; ++i) {
        const Word position = done == 0 ? i : words[i] & position_mask;
        words[i] = (static_cast<Word>(keys[position]) - base) >> done << position_bits | position;
      }
    });
    const int bits = std::min(part_bits, key_bits - done);
    const int digit = static_cast<int>(ceil_div(bits, ceil_div(bits, widest_digit)));
    for (int low = 0; low < bits; low += digit) {
      sort_by_digit(words, count, position_bits + low, digit, spare);
      std::swap(words, spare);
    }
  }
  parallel_ranges(count, 2, [&, whole = key_bits <= part_bits](Int begin, Int end) {
    for (Int i = begin; i < end; ++i) {
      const Word word = words[i];
      order[i] = static_cast<Int>(word & position_mask);
      sorted[i] = whole ? static_cast<Int>((word >> position_bits) + base) : keys[order[i]];
    }
  });
}

/// For the two ascending runs before and from `split`, which is what a union of patterns sorts.
void merge_runs(const Int* keys, Int split, Int count, Int* sorted, Int* order) {
  for (Int left = 0, right = split, i = 0; i < count; ++i) {
    const bool both_remain = left < split && right < count;
    const Int takes_right = both_remain ? Int{keys[right] < keys[left]} : Int{left == split};
    order[i] = left + ((right - left) & -takes_right);
    sorted[i] = keys[order[i]];
    right += takes_right;
    left += 1 - takes_right;
  }
}

/// Without branches, which shuffled needles would make unpredictable.
Int count_below(const Int* sorted, Int size, Int needle) {
  if (size == 0) return 0;
  Int first = 0;
  for (; size > 1; size -= size / 2) {
    first += size / 2 & -static_cast<Int>(sorted[first + size / 2 - 1] < needle);
  }
  return first + (sorted[first] < needle ? 1 : 0);
}

/// The same, in steps that double from a count that is known not to be too high.
Int count_below_from(Int known, const Int* sorted, Int size, Int needle) {
  Int step = 1;
  for (; known + step <= size && sorted[known + step - 1] < needle; step *= 2) known += step;
  return known + count_below(sorted + known, std::min(step - 1, size - known), needle);
}

void count_for_ascending(const Int* sorted, Int size, const Int* needles, Int count, Int* out) {
  Int below = out[0] = count_below(sorted, size, needles[0]);
  const Int last = count_below(sorted, size, needles[count - 1]);
  if (last - below > 8 * count) {
    for (Int i = 1; i < count; ++i) out[i] = count_below_from(out[i - 1], sorted, size, needles[i]);
    return;
  }
  // About as many keys as needles: a merge, whose steps need no guess.
  Int i = 0;
  while (below < last) {
    const Int passes{sorted[below] < needles[i]};
    out[i] = below;
    below += passes;
    i += 1 - passes;
  }
  std::fill(out + i, out + count, last);
}

/// Searches in step, so that their waits for memory overlap.
void count_for_shuffled(const Int* sorted, Int size, const Int* needles, Int count, Int* out) {
  constexpr Int group = 32;
  for (Int first = 0; first < count; first += group) {
    const Int last = std::min(count, first + group);
    std::fill(out + first, out + last, 0);
    for (Int span = size; span > 1; span -= span / 2) {
      for (Int i = first; i < last; ++i) {
        out[i] += span / 2 & -Int{sorted[out[i] + span / 2 - 1] < needles[i]};
      }
    }
    for (Int i = first; i < last && size > 0; ++i) out[i] += Int{sorted[out[i]] < needles[i]};
  }
}

}  // namespace

void CpuBackend::sort(const View& keys, const View& sorted, const View& order) {
  const Int count = keys.numel();
  const Int* key = keys.as<Int>();
  const Int split = std::is_sorted_until(key, key + count) - key;
  if (split == count) {
    copy(keys, sorted);
    iota(order);
  } else if (std::is_sorted(key + split, key + count)) {
    merge_runs(key, split, count, sorted.as<Int>(), order.as<Int>());
  } else if (count < fewest_for_radix) {
    ReferenceBackend::sort(keys, sorted, order);
  } else {
    radix_sort(key, count, sorted.as<Int>(), order.as<Int>());
  }
}

void CpuBackend::lower_bound(const View& sorted, const View& needles, const View& out) {
  const Int size = sorted.numel();
  const Int count = out.numel();
  const auto search = [&](const Int* needle, Int* counts) {
    parallel_ranges(count, 8, [&](Int begin, Int end) {
      const bool ascending = std::is_sorted(needle + begin, needle + end);
      (ascending ? count_for_ascending : count_for_shuffled)(sorted.as<Int>(), size, needle + begin,
                                                             end - begin, counts + begin);
    });
  };
  const Int* needle = needles.as<Int>();
  const bool misses_cache = std::min(size, 8 * count) * Int{sizeof(Int)} > 2 * cache_sizes().level2;
  if (!misses_cache || std::is_sorted(needle, needle + count)) return search(needle, out.as<Int>());
  // Sorting the needles takes linear time, where searches would slow down as the keys grow.
  const HostBuffer<Int> order(count);
  const HostBuffer<Int> counts(count);
  radix_sort(needle, count, out.as<Int>(), order.data());
  search(out.as<Int>(), counts.data());
  parallel_ranges(count, 4, [&, to = out.as<Int>()](Int begin, Int end) {
    for (Int i = begin; i < end; ++i) to[order[i]] = counts[i];
  });
}

}  // namespace sievegrad::detail::tuned
