#pragma once

// Top-k selection in one pass. The k-th best score so far is a threshold, called the *bar*. Nearly
// all later scores fall short of it, so vector code discards them before they are offered here.

#include <sievegrad/kernels/detail/scalar_math.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

namespace sievegrad::detail::tuned {

template <class T>
using Rank = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// An unsigned number that is the larger, the better `top_k` finds the score.
template <class T>
Rank<T> rank_of(T score, bool largest) {
  constexpr int top_bit = 8 * sizeof(T) - 1;
  constexpr Rank<T> sign = Rank<T>{1} << top_bit;
  const auto bits = std::bit_cast<Rank<T>>(score);
  const Rank<T> flip = largest ? 0 : ~Rank<T>{0};
  if constexpr (std::is_integral_v<T>) return bits ^ sign ^ flip;
  const Rank<T> negative = 0 - (bits >> top_bit);
  return flip ^
         (math::is_nan(score) ? ~Rank<T>{0} : sign + (((bits & ~sign) ^ negative) - negative));
}

template <class T>
T score_of(Rank<T> rank, bool largest) {
  constexpr Rank<T> sign = Rank<T>{1} << (8 * sizeof(T) - 1);
  if (!largest) rank = ~rank;
  return std::bit_cast<T>(std::is_integral_v<T> || rank >= sign ? rank ^ sign
                                                                : (sign - rank) | sign);
}

/// `nth_element` of distinct keys, in descending order. Its partitions have no branches, which
/// would be mispredicted half the time.
template <class Key>
void place_nth_largest(Key* first, Key* nth, Key* last) {
  for (int rounds = 0; last - first > 2; ++rounds) {
    if (rounds == 24) return std::nth_element(first, nth, last, std::greater());
    const Key a = *first;
    const Key b = first[(last - first) / 2];
    const Key pivot = std::max(std::min(a, b), std::min(std::max(a, b), last[-1]));
    Key* smaller = first;
    for (Key* at = first; at != last; ++at) {
      const Key key = *at;
      *at = *smaller;
      *smaller = key;
      smaller += key >= pivot ? 1 : 0;
    }
    (nth < smaller ? last : first) = smaller;
  }
  if (last - first == 2 && first[0] < first[1]) std::swap(first[0], first[1]);
}

/// The k best of the scores that it is offered, in any order of their positions.
template <class T>
class Leaders {
 public:
  /// The rank in the high half and the inverted position in the low, so that earlier ties win.
  using Key = std::conditional_t<sizeof(T) == 4, std::uint64_t, __uint128_t>;

  static constexpr Int most_positions = UINT32_MAX;
  /// How many keys `space` must hold.
  static Int room_for(Int k) { return std::max<Int>(2 * k, 16); }

  Leaders(Key* space, Int k, bool largest) : keys_(space), k_(k), largest_(largest) {}

  /// No score that is worse than this can be among the best.
  T bar() const {
    using Limits = std::numeric_limits<T>;
    if (least_ != 0) return score_of<T>(static_cast<Rank<T>>(least_ >> rank_bits), largest_);
    if constexpr (Limits::has_infinity) return largest_ ? -Limits::infinity() : Limits::infinity();
    return largest_ ? Limits::min() : Limits::max();
  }

  /// Returns whether the bar has moved.
  bool offer(T score, Int position) {
    return take(Key{rank_of(score, largest_)} << rank_bits | ~static_cast<Rank<T>>(position));
  }

  void absorb(const Leaders& other) {
    for (Int i = 0; i < other.count_; ++i) take(other.keys_[i]);
  }

  /// Drops all but the best k. The worst of those comes last, and becomes the bar.
  void settle() {
    place_nth_largest(keys_, keys_ + k_ - 1, keys_ + count_);
    least_ = keys_[k_ - 1];
    count_ = k_;
  }
  T score(Int i) const {
    return score_of<T>(static_cast<Rank<T>>(keys_[i] >> rank_bits), largest_);
  }
  Int position(Int i) const { return static_cast<std::uint32_t>(~keys_[i]); }

  /// Writes the k positions in ascending order.
  void finish(Int* out) {
    settle();
    for (Int i = 0; i < k_; ++i) out[i] = position(i);
    std::sort(out, out + k_);
  }

 private:
  static constexpr int rank_bits = 8 * sizeof(T);

  bool take(Key key) {
    keys_[count_] = key;
    count_ += key > least_ ? 1 : 0;
    if (count_ < room_for(k_)) return false;
    settle();
    return true;
  }

  Key* keys_;
  Key least_ = 0;  ///< No key is 0, since no position has all its bits set.
  Int count_ = 0;
  Int k_;
  bool largest_;
};

}  // namespace sievegrad::detail::tuned
