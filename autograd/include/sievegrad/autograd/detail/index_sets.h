#pragma once

#include <sievegrad/pattern/detail/colouring.h>

namespace sievegrad::detail {

/// Immutable sets of the indices below a bound, each known by a number: 0 for the empty set, and
/// i + 1 for the set of i alone.
///
/// A set is a short list of *members*, each of which is one index or a *chunk* of many. A union
/// copies members and not chunks, so x - mean(x) costs its length, and not the square of it.
class IndexSets {
 public:
  using Id = std::int32_t;

  explicit IndexSets(Int bound);

  /// Adds a set to the union that is being built.
  void add(Id set) {
    if (set <= bound_) {
      if (set != 0) add_member(set);
    } else {
      add_list(set);
    }
  }
  /// Ends that union, and begins the next.
  Id finish();

  /// Whether the sets have grown enough since `keep_only` for another call to pay.
  bool has_grown() const { return std::ssize(items_) > next_collection_; }
  /// Frees the sets that are in none of these lists. The others keep their numbers.
  void keep_only(const std::vector<std::span<const Id>>& lists);

  /// A row of indices for each set. Refuses a count of them that would not fit in memory.
  SparseRows rows_of(std::span<const Id> sets);

 private:
  struct Set {
    Int start = 0;
    std::int32_t count = 0;
    bool is_chunk = false;  ///< Its items are then single indices.
  };

  const Set& set_of(Id id) const { return sets_[id - bound_ - 1]; }
  std::span<const Id> items_of(Id id) const {
    return {items_.data() + set_of(id).start, static_cast<std::size_t>(set_of(id).count)};
  }
  Int member_size(Id member) const { return member <= bound_ ? 1 : set_of(member).count; }
  void add_member(Id member) {
    if (marks_[member] == mark_) return;
    marks_[member] = mark_;
    members_.push_back(member);
  }
  void add_list(Id set);
  /// Adds the indices of a member one by one.
  void add_indices(Id member);
  void begin_union();
  /// Makes one chunk of the smaller members.
  void merge_members();
  Id stored(bool is_chunk);

  Id bound_;
  PooledVector<Set> sets_;
  PooledVector<Id> items_;
  PooledVector<Id> free_ids_;
  Int next_collection_;
  // The union that is being built. A member is in it if its mark is the present one.
  std::vector<Id> members_;
  PooledVector<std::uint32_t> marks_;
  std::uint32_t mark_ = 1;
  Id longest_list_ = 0;
};

}  // namespace sievegrad::detail
