#include <sievegrad/autograd/detail/index_sets.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/interrupt.h>

#include <algorithm>
#include <utility>

namespace sievegrad::detail {
namespace {

constexpr Int most_sets = INT32_MAX;
constexpr std::size_t most_members = 64;
/// What an entry of a Jacobian takes in its pattern, the transpose of that, its plan and its
/// values.
constexpr Int bytes_per_jacobian_entry = 48;

void check_jacobian_fits(Int entries) {
  try {
    check_result_fits(entries, bytes_per_jacobian_entry);
  } catch (const OutOfMemoryError&) {
    fail<OutOfMemoryError>(
        "the matrix takes at least {} entries, too many for this machine's memory. Where a sum "
        "over many inputs reaches many outputs, make that sum an unknown with an equation of its "
        "own, or multiply by the matrix with jvp or hvp.",
        entries);
  }
}

}  // namespace

IndexSets::IndexSets(Int bound) : bound_(static_cast<Id>(bound)), next_collection_(16 * bound) {
  if (bound > most_sets / 2) {
    fail<ValueError>("takes at most {} unknowns, not {}.", most_sets / 2, bound);
  }
  // Most functions need at least this much, and a vector that grows is copied.
  sets_.reserve(2 * bound);
  items_.reserve(8 * bound);
  marks_.reserve(3 * bound + 1);
  marks_.resize(bound + 1);
}

void IndexSets::add_list(Id set) {
  if (set_of(set).is_chunk) {
    add_member(set);
    return;
  }
  if (longest_list_ == 0 || set_of(set).count > set_of(longest_list_).count) longest_list_ = set;
  for (const Id member : items_of(set)) add_member(member);
}

void IndexSets::add_indices(Id member) {
  if (member <= bound_) {
    add_member(member);
    return;
  }
  for (const Id index : items_of(member)) add_member(index);
}

void IndexSets::begin_union() {
  members_.clear();
  longest_list_ = 0;
  if (++mark_ != 0) return;
  std::ranges::fill(marks_, 0);
  mark_ = 1;
}

IndexSets::Id IndexSets::stored(bool is_chunk) {
  if (items_.size() + members_.size() > items_.capacity()) {
    check_jacobian_fits(std::ssize(items_));
  }
  const Set set{std::ssize(items_), static_cast<std::int32_t>(members_.size()), is_chunk};
  for (const Id member : members_) items_.push_back(member);
  if (!free_ids_.empty()) {
    const Id id = free_ids_.back();
    free_ids_.pop_back();
    sets_[id - bound_ - 1] = set;
    return id;
  }
  if (std::ssize(marks_) == most_sets) {
    fail<OutOfMemoryError>("the function holds over {} values at once. Split it.", most_sets);
  }
  sets_.push_back(set);
  marks_.push_back(0);
  return static_cast<Id>(marks_.size() - 1);
}

// A chunk is normally copied only into one of at least 1.5 times its size, so a growing set copies
// each index a logarithmic number of times.
void IndexSets::merge_members() {
  std::vector<Id> all = members_;
  const auto chunks = std::ranges::partition(all, [&](Id member) { return member <= bound_; });
  std::ranges::sort(chunks, {}, [&](Id chunk) { return std::pair(member_size(chunk), chunk); });
  begin_union();
  auto next = all.begin();
  for (; next != all.end(); ++next) {
    const bool may_stay =
        all.end() - next <= Int{most_members / 4} && member_size(*next) > 2 * std::ssize(members_);
    if (may_stay) break;
    add_indices(*next);
  }
  const Id merged = stored(true);
  members_.assign(next, all.end());
  members_.push_back(merged);
}

IndexSets::Id IndexSets::finish() {
  Id id = longest_list_;
  if (id == 0 || std::ssize(members_) > set_of(id).count) {
    if (members_.size() > most_members) merge_members();
    id = members_.empty() ? 0 : members_.size() == 1 ? members_[0] : stored(false);
  }
  begin_union();
  return id;
}

void IndexSets::keep_only(const std::vector<std::span<const Id>>& lists) {
  Int visited = std::ssize(sets_);
  for (const std::span<const Id> list : lists) {
    visited += std::ssize(list);
    for (const Id id : list) {
      if (id <= bound_ || std::exchange(marks_[id], mark_) == mark_ || set_of(id).is_chunk)
        continue;
      for (const Id member : items_of(id)) marks_[member] = mark_;
    }
  }
  // Sets do not lie in the order of their numbers, so they cannot be moved up in place.
  PooledVector<Id> kept;
  free_ids_.clear();
  for (Id id = static_cast<Id>(marks_.size() - 1); id > bound_; --id) {
    if (marks_[id] != mark_) {
      free_ids_.push_back(id);
      continue;
    }
    const std::span<const Id> items = items_of(id);
    sets_[id - bound_ - 1].start = std::ssize(kept);
    kept.insert(kept.end(), items.begin(), items.end());
  }
  items_ = std::move(kept);
  next_collection_ = std::max(next_collection_, 2 * (std::ssize(items_) + visited));
  begin_union();
}

SparseRows IndexSets::rows_of(std::span<const Id> sets) {
  const auto members_of = [&](const Id& id) {
    return id > bound_ && !set_of(id).is_chunk ? items_of(id) : std::span(&id, id == 0 ? 0 : 1);
  };
  // Chunks may overlap, so only the largest of a set is sure to count in full.
  Int at_least = 0;
  for (const Id& id : sets) {
    Int singles = 0;
    Int largest = 0;
    for (const Id member : members_of(id)) {
      singles += member <= bound_ ? 1 : 0;
      largest = std::max(largest, member_size(member));
    }
    at_least += std::max(singles, largest);
  }
  check_jacobian_fits(at_least);
  SparseRows rows{bound_};
  rows.offsets.reserve(sets.size() + 1);
  rows.indices.reserve(at_least);
  for (const Id& id : sets) {
    for (const Id member : members_of(id)) add_indices(member);
    if (rows.indices.size() + members_.size() > rows.indices.capacity()) {
      check_jacobian_fits(std::ssize(rows.indices));
    }
    if (members_.size() > most_members) check_interrupt();
    std::ranges::sort(members_);
    for (const Id index : members_) rows.indices.push_back(index - 1);
    rows.offsets.push_back(std::ssize(rows.indices));
    begin_union();
  }
  return rows;
}

}  // namespace sievegrad::detail
