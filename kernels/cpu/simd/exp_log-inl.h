// Exponentials and logarithms. Highway includes this once per target, hence the toggled guard.

#if defined(SIEVEGRAD_EXP_LOG_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SIEVEGRAD_EXP_LOG_INL_H
#undef SIEVEGRAD_EXP_LOG_INL_H
#else
#define SIEVEGRAD_EXP_LOG_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {

// Highway's functions hold on finite ranges. These extend them to every input.

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();
/// exp gives 0 below the first and overflows above the second.
template <class T>
constexpr T exp_lowest = sizeof(T) == 4 ? -104 : -746;
template <class T>
constexpr T exp_highest = sizeof(T) == 4 ? 89 : 710;

template <class T>
HWY_INLINE Vec<T> exp_of(Vec<T> x) {
  const auto inside = hn::Gt(x, splat(exp_lowest<T>));
  const Vec<T> safe = hn::IfThenElseZero(inside, hn::Min(x, splat(exp_highest<T>)));
  return hn::IfThenElse(inside, hn::Exp(Tag<T>(), safe), hn::IfThenElseZero(hn::IsNaN(x), x));
}

template <class T>
HWY_INLINE Vec<T> expm1_of(Vec<T> x) {
  const auto as_is = hn::Or(hn::IsNaN(x), hn::Eq(x, splat(T(0))));
  const Vec<T> safe = hn::Clamp(hn::IfThenZeroElse(as_is, x), splat(T(-40)), splat(exp_highest<T>));
  return hn::IfThenElse(as_is, x, hn::Expm1(Tag<T>(), safe));
}

template <class T>
HWY_INLINE Vec<T> log_of(Vec<T> x) {
  const Vec<T> zero = splat(T(0));
  const auto inside = hn::And(hn::Gt(x, zero), hn::Lt(x, splat(infinity<T>)));
  Vec<T> outside = hn::IfThenElse(hn::Lt(x, zero), splat(T(NAN)), x);
  outside = hn::IfThenElse(hn::Eq(x, zero), splat(-infinity<T>), outside);
  return hn::IfThenElse(inside, hn::Log(Tag<T>(), hn::IfThenElse(inside, x, splat(T(1)))), outside);
}

}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
