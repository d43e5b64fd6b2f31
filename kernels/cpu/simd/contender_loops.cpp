#include "contender_loops.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/contender_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Tests 64 scores between branches, whose outcome is hard to predict.
template <class T, bool Largest, bool Shifted>
Int list_contenders(const Contest& job, std::uint8_t* found) {
  constexpr Int group = 64;
  const auto* scores = static_cast<const T*>(job.scores);
  const auto* bars = static_cast<const T*>(job.bars);
  const T shift = Shifted ? *static_cast<const T*>(job.shift) : 0;
  const Int count = job.count;
  Int listed = 0;
  Int first = 0;
  for (; first + group <= count; first += group) {
    std::uint64_t beaten = 0;
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < group; i += lanes<T>) {
      const Vec<T> raw = load(scores + first + i);
      const Vec<T> score = Shifted ? hn::Add(raw, splat(shift)) : raw;
      const Vec<T> bar = Shifted ? load(bars + first + i) : splat(*bars);
      std::uint8_t bits[8]{};
      hn::StoreMaskBits(Tag<T>(), Largest ? hn::Lt(score, bar) : hn::Lt(bar, score), bits);
      beaten |= (std::uint64_t{bits[0]} | std::uint64_t{bits[1]} << 8) << i;
    }
    for (std::uint64_t left = ~beaten; left != 0; left &= left - 1) {
      found[listed++] = static_cast<std::uint8_t>(first + std::countr_zero(left));
    }
  }
  for (; first < count; ++first) {
    const T score = scores[first] + shift;
    const T bar = bars[Shifted ? first : 0];
    found[listed] = static_cast<std::uint8_t>(first);
    listed += (Largest ? score < bar : bar < score) ? 0 : 1;
  }
  return listed;
}

template <class T>
Int hold_contest(const Contest& job, std::uint8_t* found) {
  if (job.shift != nullptr) return list_contenders<T, true, true>(job, found);
  return job.largest ? list_contenders<T, true, false>(job, found)
                     : list_contenders<T, false, false>(job, found);
}

ContenderLoop find_contenders(DType dtype) {
  if (dtype == int64) return hold_contest<Int>;
  return dtype == float32 ? hold_contest<float> : hold_contest<double>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

ContenderLoop contender_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_contenders)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
