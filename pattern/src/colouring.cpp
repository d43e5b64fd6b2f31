#include <sievegrad/core/detail/counting_sort.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/pattern/detail/colouring.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace sievegrad::detail {
namespace {

using LineList = PooledVector<std::int32_t>;

/// A set of colours is one word, so the lines that fit none of them wait for the next round.
using ColourBits = std::uint64_t;
constexpr int colours_per_round = 64;

Int length_of(const SparseRows& pattern, Int row) { return std::ssize(pattern.row(row)); }

SparseRows transposed_rows(const SparseRows& pattern) {
  SparseRows flipped{pattern.rows(), PooledVector<Int>(pattern.columns + 1),
                     LineList(pattern.indices.size())};
  Int* cursors = counting_sort_cursors(std::span(flipped.offsets), pattern.indices);
  for (std::int32_t i = 0; i < pattern.rows(); ++i) {
    for (const std::int32_t j : pattern.row(i)) flipped.indices[cursors[j]++] = i;
  }
  return flipped;
}

/// Greedy colouring: each line in `waiting` gets the lowest colour that it may have. A round hands
/// out the 64 colours from `first` on, and `taken(line, used, first)` has a bit for each that
/// clashes. `used` has, for each crossing line, the bits of the coloured lines that it meets.
template <class Taken>
void colour_greedily(const SparseRows& lines, LineList waiting, Colours& colours,
                     const Taken& taken) {
  PooledVector<ColourBits> used;
  for (int first = 0; !waiting.empty(); first += colours_per_round) {
    check_interrupt();
    used.assign(lines.columns, 0);
    std::size_t left = 0;
    for (const std::int32_t line : waiting) {
      const int colour = std::countr_one(taken(line, used, first));
      if (colour == colours_per_round) {
        waiting[left++] = line;
        continue;
      }
      for (const std::int32_t crossing : lines.row(line)) used[crossing] |= ColourBits{1} << colour;
      colours.of[line] = first + colour;
      colours.count = std::max<Int>(colours.count, first + colour + 1);
    }
    waiting.resize(left);
  }
}

/// Colours next the line at which the most colours clash (Brélaz, 1979), and of those the latest to
/// get there. That finds the five colours of a five-point stencil, where the lines' own order takes
/// seven. It gives up, with no colours, where it would need more than `most`, which fit in one
/// word.
template <class Counts>
Colours colours_by_saturation(const SparseRows& lines, const SparseRows& crossings,
                              const LineList& wanted, Int most, const Counts& counts) {
  constexpr ColourBits is_done = ~ColourBits{0};
  Colours colours{LineList(lines.rows(), -1)};
  PooledVector<ColourBits> clashes(lines.rows(), is_done);
  for (const std::int32_t line : wanted) clashes[line] = 0;
  PooledVector<std::uint8_t> saturations(lines.rows());
  // A line stays in the stacks that it has left, and is skipped there.
  std::vector<LineList> by_saturation(most + 1);
  by_saturation[0].assign(wanted.rbegin(), wanted.rend());
  for (int top = 0; top >= 0;) {
    if (by_saturation[top].empty()) {
      --top;
      continue;
    }
    const std::int32_t line = by_saturation[top].back();
    by_saturation[top].pop_back();
    if (clashes[line] == is_done) continue;
    const int colour = std::countr_one(std::exchange(clashes[line], is_done));
    if (colour >= most) return {};
    colours.of[line] = colour;
    colours.count = std::max<Int>(colours.count, colour + 1);
    const ColourBits own = ColourBits{1} << colour;
    for (const std::int32_t crossing : lines.row(line)) {
      if (!counts(line, crossing)) continue;
      for (const std::int32_t other : crossings.row(crossing)) {
        if ((clashes[other] & own) != 0) continue;
        clashes[other] |= own;
        const int saturation = ++saturations[other];
        by_saturation[saturation].push_back(other);
        top = std::max(top, saturation);
      }
    }
  }
  return colours;
}

/// Colours the lines so that no two of one colour meet, among the entries that `counts`.
/// `crossings` is their transpose.
template <class Counts>
Colours orthogonal_colours(const SparseRows& lines, const SparseRows& crossings,
                           const Counts& counts) {
  LineList wanted;
  for (std::int32_t line = 0; line < lines.rows(); ++line) {
    const auto is_counted = [&](std::int32_t crossing) { return counts(line, crossing); };
    if (std::ranges::any_of(lines.row(line), is_counted)) wanted.push_back(line);
  }
  Colours colours{LineList(lines.rows(), -1)};
  colour_greedily(lines, wanted, colours,
                  [&](std::int32_t line, const PooledVector<ColourBits>& used, int /*first*/) {
                    ColourBits clashes = 0;
                    for (const std::int32_t crossing : lines.row(line)) {
                      if (counts(line, crossing)) clashes |= used[crossing];
                    }
                    return clashes;
                  });
  // Colouring by saturation takes time for each pair of lines that meet, so it needs few colours.
  if (colours.count > colours_per_round || colours.count <= 1) return colours;
  Int fewest = 0;
  for (Int crossing = 0; crossing < crossings.rows(); ++crossing) {
    const Int meeting = std::ranges::count_if(
        crossings.row(crossing), [&](std::int32_t line) { return counts(line, crossing); });
    fewest = std::max(fewest, meeting);
  }
  if (colours.count == fewest) return colours;
  Colours fewer = colours_by_saturation(lines, crossings, wanted, colours.count - 1, counts);
  return fewer.count > 0 ? std::move(fewer) : std::move(colours);
}

/// The rows that are longer than `limit` get colours of their own, and the rest go by column.
struct Split {
  bool is_transposed = false;
  Int limit = 0;
  Int fewest_colours = 0;  ///< No colouring of it takes fewer.
};

Int longest_row(const SparseRows& pattern) {
  Int longest = 0;
  for (Int i = 0; i < pattern.rows(); ++i) longest = std::max(longest, length_of(pattern, i));
  return longest;
}

/// Adds the splits of `pattern` that may take fewer colours than columns alone, and that one.
void add_splits(const SparseRows& pattern, bool is_transposed, std::vector<Split>& splits) {
  const Int longest = longest_row(pattern);
  splits.push_back({is_transposed, longest, longest});
  // Each length has a chain of its rows.
  LineList first_of(longest + 1, -1);
  LineList next(pattern.rows());
  for (std::int32_t i = 0; i < pattern.rows(); ++i) {
    next[i] = std::exchange(first_of[length_of(pattern, i)], i);
  }
  LineList meeting(pattern.columns);
  Int most_meeting = 0;
  Split best = splits.back();
  for (Int length = longest; length > 0 && most_meeting < best.fewest_colours; --length) {
    if (first_of[length] >= 0 && most_meeting + length < best.fewest_colours) {
      best = {is_transposed, length, most_meeting + length};
    }
    for (Int i = first_of[length]; i >= 0 && most_meeting < best.fewest_colours; i = next[i]) {
      for (const std::int32_t j : pattern.row(i)) {
        most_meeting = std::max<Int>(most_meeting, ++meeting[j]);
      }
    }
  }
  if (best.limit < longest) splits.push_back(best);
}

Colouring coloured(const SparseRows& by_row, const SparseRows& by_column, const Split& split) {
  const SparseRows& lines = split.is_transposed ? by_column : by_row;
  const SparseRows& crossing = split.is_transposed ? by_row : by_column;
  Colours of_long = orthogonal_colours(lines, crossing, [&](Int line, Int /*other*/) {
    return length_of(lines, line) > split.limit;
  });
  Colours of_rest = orthogonal_colours(crossing, lines, [&](Int /*other*/, Int line) {
    return of_long.count == 0 || of_long.of[line] < 0;
  });
  if (split.is_transposed) {
    return {Colouring::Kind::LongColumnsApart, std::move(of_long), std::move(of_rest)};
  }
  return {Colouring::Kind::LongRowsApart, std::move(of_rest), std::move(of_long)};
}

}  // namespace

SparseRows symmetric_part(const SparseRows& pattern) {
  const SparseRows flipped = transposed_rows(pattern);
  if (flipped == pattern) return pattern;
  SparseRows both{pattern.columns};
  for (Int i = 0; i < pattern.rows(); ++i) {
    std::ranges::set_intersection(pattern.row(i), flipped.row(i), std::back_inserter(both.indices));
    both.offsets.push_back(std::ssize(both.indices));
  }
  return both;
}

Colouring colour_jacobian(const SparseRows& pattern, bool prefers_rows) {
  const SparseRows flipped = transposed_rows(pattern);
  std::vector<Split> splits;
  add_splits(pattern, false, splits);
  if (flipped != pattern) add_splits(flipped, true, splits);
  std::ranges::stable_sort(splits, {}, &Split::fewest_colours);
  Colouring best = coloured(pattern, flipped, splits[0]);
  for (const Split& split : std::span(splits).subspan(1)) {
    if (split.fewest_colours >= best.count()) break;
    Colouring found = coloured(pattern, flipped, split);
    if (found.count() < best.count()) best = std::move(found);
  }
  if (const Int longest = prefers_rows ? longest_row(flipped) : 0;
      prefers_rows && longest <= 2 * best.count()) {
    Colouring by_rows = coloured(pattern, flipped, {true, longest});
    if (by_rows.count() <= 2 * best.count()) return by_rows;
  }
  return best;
}

// Neighbours differ in colour, and two neighbours of a vertex may share one only if that vertex has
// a lower one. The entry between two vertices is then alone in the column of the lower (Powell and
// Toint, 1979).
Colouring colour_hessian(const SparseRows& pattern) {
  LineList waiting;
  for (std::int32_t i = 0; i < pattern.rows(); ++i) {
    if (length_of(pattern, i) > 0) waiting.push_back(i);
  }
  // Vertices with far more neighbours than most come first. The rest keep their order, which suits
  // grids.
  const Int usual = 2 * std::ssize(pattern.indices) / std::max<Int>(std::ssize(waiting), 1) + 1;
  const auto is_hub = [&](std::int32_t i) { return length_of(pattern, i) > usual; };
  const auto rest = std::ranges::stable_partition(waiting, is_hub).begin();
  std::ranges::stable_sort(waiting.begin(), rest, std::greater(),
                           [&](std::int32_t i) { return length_of(pattern, i); });
  Colours colours{LineList(pattern.rows(), -1)};
  colour_greedily(pattern, std::move(waiting), colours,
                  [&](std::int32_t vertex, const PooledVector<ColourBits>& used, int first) {
                    ColourBits clashes = 0;
                    for (const std::int32_t neighbour : pattern.row(vertex)) {
                      const int colour = colours.of[neighbour];
                      if (colour < 0) {
                        clashes |= used[neighbour];
                      } else if (colour >= first) {
                        const ColourBits own = ColourBits{1} << (colour - first);
                        clashes |= own | (used[neighbour] & (own - 1));
                      }
                    }
                    return clashes;
                  });
  return {Colouring::Kind::Symmetric, std::move(colours)};
}

}  // namespace sievegrad::detail
