#pragma once

#include <functional>
#include <numeric>
#include <span>

namespace sievegrad::detail {

/// The first half of a stable counting sort, such as the one that transposes compressed rows.
///
/// `offsets` holds a zero for each key, and one more. The caller takes each item's place in turn,
/// as `cursors[key]++`. After that, `offsets` tells where each key starts, and the last one ends.
template <class Offset, class Items, class KeyOf = std::identity>
Offset* counting_sort_cursors(std::span<Offset> offsets, const Items& items, KeyOf key_of = {}) {
  Offset* const cursors = offsets.data() + 1;
  for (const auto& item : items) ++cursors[key_of(item)];
  std::exclusive_scan(cursors, offsets.data() + offsets.size(), cursors, Offset{0});
  return cursors;
}

}  // namespace sievegrad::detail
