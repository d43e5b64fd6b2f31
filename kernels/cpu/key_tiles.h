#pragma once

// Which keys a tile of queries meets under the masks of AttentionTiles, and which of those meetings
// the masks or dropout leave out.

#include <functional>
#include <vector>

#include "simd/loops.h"

namespace sievegrad::detail::tuned {

inline constexpr Int queries_per_tile = 96;
inline constexpr Int keys_per_tile = 96;

/// Consecutive queries of one head of one sequence. They lie in one row of a mask's blocks.
struct QueryTile {
  Int sequence;
  Int head;
  Int first;
  Int count;  ///< 0 past the end of a short sequence.
};

/// How many tiles the longest sequence has.
Int query_tiles_in(const AttentionTiles& job);
/// An item is one head of one sequence.
QueryTile query_tile(const AttentionTiles& job, Int item, Int number);

/// Consecutive keys, and where they lie in their tile.
struct KeyRun {
  Int first;
  Int count;
  Int row;
  /// Null, or the block mask's flags from the first query and key on, of which some are false.
  const bool* flags;
};

/// Up to `keys_per_tile` keys that some query of a tile may see. Its functions take a matrix with a
/// row for each of those keys and a column for each query.
class KeyTile {
 public:
  KeyTile(const AttentionTiles& job, const QueryTile& queries) : job_(job), queries_(queries) {}

  /// Calls `visit` each time that this holds further keys. With several `groups`, it takes just the
  /// keys of one, and every key belongs to the same group for all queries.
  void walk(Int group, Int groups, const std::function<void()>& visit);

  Int count() const { return count_; }
  const std::vector<KeyRun>& runs() const { return runs_; }
  /// Whether some query does not see some key.
  bool has_holes() const;
  /// Writes `value` wherever a query does not see a key.
  template <class T>
  void fill_holes(Panel matrix, T value) const;
  /// Writes dropout's factors.
  template <class T>
  void draw(RandomKey key, Panel matrix) const;

 private:
  void take(Int begin, Int end, const bool* flags, const std::function<void()>& visit);
  void take_blocks(Int group, Int groups, const std::function<void()>& visit);
  void flush(const std::function<void()>& visit);

  const AttentionTiles& job_;
  QueryTile queries_;
  std::vector<KeyRun> runs_;
  Int count_ = 0;
};

}  // namespace sievegrad::detail::tuned
