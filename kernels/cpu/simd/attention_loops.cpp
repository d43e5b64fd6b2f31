#include "attention_loops.h"

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/attention_loops.cpp"
#include <hwy/foreach_target.h>

#include "exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// e^x for x up to 0. In float32 it takes half the steps of `exp_of`, and gives 0 below 2^-125.
template <class T>
HWY_INLINE Vec<T> weight_of(Vec<T> x) {
  if constexpr (std::is_same_v<T, double>) {
    return exp_of<T>(x);
  } else {
    // Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    const Vec<T> rounder = splat(0x1.8p23F + 127);
    const Vec<T> power = hn::Mul(x, splat(std::numbers::log2e_v<T>));
    const Vec<T> biased = hn::Add(power, rounder);
    const Vec<T> rest = hn::Sub(power, hn::Sub(biased, rounder));
    // The series of 2^rest, whose coefficients are ln(2)^n / n!.
    Vec<T> series = splat(1.5403530e-4F);
    for (const T term :
         {1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 0.24022651F, 0.69314718F, 1.F}) {
      series = hn::MulAdd(series, rest, splat(term));
    }
    const Vec<T> whole =
        hn::BitCast(Tag<T>(), hn::ShiftLeft<23>(hn::BitCast(Tag<std::uint32_t>(), biased)));
    return hn::IfThenZeroElse(hn::Lt(power, splat(T(-125))), hn::Mul(series, whole));
  }
}

template <class T>
HWY_INLINE Vec<T> largest_in_column(const ScoreTile& tile, Int column, Vec<T> top) {
  Vec<T> other = top;  // A second chain hides the latency of the first.
  for (Int key = 0; key < tile.keys; key += 2) {
    top = hn::Max(top, load(row_of<T>(tile.scores, key) + column));
    other = hn::Max(other, load(row_of<T>(tile.scores, std::min(key + 1, tile.keys - 1)) + column));
  }
  return hn::Max(top, other);
}

template <class T>
void weigh(const ScoreTile& given) {
  const ScoreTile tile = given;  // A copy, which the stores cannot change.
  for (Int column = 0; column < tile.queries; column += lanes<T>) {
    T* tops = static_cast<T*>(tile.tops) + column;
    T* totals = static_cast<T*>(tile.totals) + column;
    const Vec<T> top = largest_in_column<T>(tile, column, load(tops));
    const Vec<T> origin = hn::IfThenZeroElse(hn::Eq(top, splat(-infinity<T>)), top);
    Vec<T> total = splat(T(0));
    for (Int key = 0; key < tile.keys; ++key) {
      T* scores = row_of<T>(tile.scores, key) + column;
      Vec<T> weight = weight_of<T>(hn::Sub(load(scores), origin));
      total = hn::Add(total, weight);
      if (tile.kept.data != nullptr)
        weight = hn::Mul(weight, load(row_of<T>(tile.kept, key) + column));
      store(weight, scores);
    }
    T shrinks[lanes<T>];
    store(weight_of<T>(hn::Sub(load(tops), origin)), shrinks);
    store(hn::MulAdd(load(totals), load(shrinks), total), totals);
    store(top, tops);
    for (Int i = 0; i < std::min(lanes<T>, tile.queries - column); ++i) {
      if (shrinks[i] == 1) continue;
      T* sums = row_of<T>(tile.sums, column + i);
      for (Int at = 0; at < tile.value_width; at += lanes<T>) {
        store(hn::Mul(load(sums + at), splat(shrinks[i])), sums + at);
      }
    }
  }
}

template <class T>
void weigh_backward(const ScoreTile& given) {
  const ScoreTile tile = given;
  const Vec<T> scale = splat(static_cast<T>(tile.scale));
  for (Int column = 0; column < tile.queries; column += lanes<T>) {
    const Vec<T> top = load(static_cast<const T*>(tile.tops) + column);
    const Vec<T> inverse = load(static_cast<const T*>(tile.totals) + column);
    const Vec<T> centre = load(static_cast<const T*>(tile.centres) + column);
    for (Int key = 0; key < tile.keys; ++key) {
      T* scores = row_of<T>(tile.scores, key) + column;
      T* slopes = row_of<T>(tile.slopes, key) + column;
      const Vec<T> weight = hn::Mul(weight_of<T>(hn::Sub(load(scores), top)), inverse);
      const Vec<T> kept =
          tile.kept.data != nullptr ? load(row_of<T>(tile.kept, key) + column) : splat(T(1));
      store(hn::Mul(hn::Mul(weight, scale), hn::MulSub(load(slopes), kept, centre)), slopes);
      store(hn::Mul(weight, kept), scores);
    }
  }
}

ScoreLoop find_score_loop(DType dtype, bool gradient) {
  if (gradient) return dtype == float32 ? weigh_backward<float> : weigh_backward<double>;
  return dtype == float32 ? weigh<float> : weigh<double>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

ScoreLoop score_loop(DType dtype, bool gradient) {
  return SIEVEGRAD_CHOSEN(find_score_loop)(dtype, gradient);
}

}  // namespace sievegrad::detail::tuned
#endif
