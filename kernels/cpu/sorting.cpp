#include <sievegrad/core/detail/host_buffer.h>

#include <bit>
#include <utility>

#include "cpu_backend.h"
#include "parallel.h"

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

}  // namespace

void CpuBackend::sort(const View& keys, const View& sorted, const View& order) {
  const Int count = keys.numel();
  const Int* key = keys.as<Int>();
  if (std::is_sorted(key, key + count)) {
    copy(keys, sorted);
    iota(order);
  } else if (count < fewest_for_radix) {
    ReferenceBackend::sort(keys, sorted, order);
  } else {
    radix_sort(key, count, sorted.as<Int>(), order.as<Int>());
  }
}

void CpuBackend::lower_bound(const View& sorted, const View& needles, const View& out) {
  const Int* haystack = sorted.as<Int>();
  const Int* needle = needles.as<Int>();
  Int* counts = out.as<Int>();
  parallel_ranges(out.numel(), 16, [=, size = sorted.numel()](Int begin, Int end) {
    const bool ascending = std::is_sorted(needle + begin, needle + end);
    for (Int i = begin; i < end; ++i) {
      counts[i] = ascending && i > begin
                      ? count_below_from(counts[i - 1], haystack, size, needle[i])
                      : count_below(haystack, size, needle[i]);
    }
  });
}

}  // namespace sievegrad::detail::tuned
