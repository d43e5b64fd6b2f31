// Helpers for vector code. Highway includes this once per target, hence the toggled guard.

#if defined(SIEVEGRAD_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SIEVEGRAD_LANES_INL_H
#undef SIEVEGRAD_LANES_INL_H
#else
#define SIEVEGRAD_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "loops.h"

/// Arrays of vectors stay in registers only if the loops over them are unrolled early.
#define SIEVEGRAD_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr Int lanes = hn::MaxLanes(Tag<T>());

inline constexpr bool has_32_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
inline constexpr int gemm_vectors = has_32_registers ? 4 : 2;
/// A sparse product's panels are 256 bytes wide where the registers allow: wider ones leave too few
/// rows in the first-level cache, and narrower ones read the entries too often.
inline constexpr int strip_vectors = HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64 ? 8 : 4;

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vec<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void store(Vec<T> v, T* to) {
  hn::StoreU(v, Tag<T>(), to);
}

/// GCC would load a vector again for each instruction that uses it, and loads are what is scarce.
template <class V>
HWY_INLINE void keep_in_register([[maybe_unused]] V& v) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(v.raw));
#endif
}

template <class T>
HWY_INLINE T* row_of(const Panel& panel, Int i) {
  return reinterpret_cast<T*>(panel.data + i * panel.pitch);
}

/// Reads at most `count` elements; the other lanes hold `padding`.
template <class T>
HWY_INLINE Vec<T> load_up_to(Int count, const T* from, T padding = 0) {
  if (HWY_LIKELY(count >= lanes<T>)) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  T padded[lanes<T>];
  for (Int i = 0; i < lanes<T>; ++i) padded[i] = i < count ? from[i] : padding;
  return load(padded);
#else
  const auto present = hn::FirstN(Tag<T>(), count);
  return hn::IfThenElse(present, hn::MaskedLoad(present, Tag<T>(), from), splat(padding));
#endif
}

template <class T>
HWY_INLINE void store_up_to(Int count, Vec<T> v, T* to) {
  if (HWY_LIKELY(count >= lanes<T>)) return store(v, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  T whole[lanes<T>];
  store(v, whole);
  std::memcpy(to, whole, count * sizeof(T));
#else
  hn::BlendedStore(v, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
#endif
}

template <class T>
struct VecPair {
  Vec<T> low;
  Vec<T> high;
};

inline constexpr bool mixes_by_blocks = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

/// One round of transposing: `a` and `b` each stand for `Span` vectors already mixed, and each
/// result takes half the lanes of both. x86 moves lanes fastest within blocks of 16 bytes, so the
/// first rounds stay inside those and the last move them whole.
template <class T, Int Span>
HWY_INLINE VecPair<T> mix(Vec<T> a, Vec<T> b) {
  [[maybe_unused]] const Tag<T> d;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const Tag<std::conditional_t<Span * sizeof(T) == 8, double, float>> units;
  const auto x = hn::BitCast(units, a);
  const auto y = hn::BitCast(units, b);
  if constexpr (Span * sizeof(T) < 16) {
    return {hn::BitCast(d, hn::InterleaveLower(units, x, y)),
            hn::BitCast(d, hn::InterleaveUpper(units, x, y))};
  } else {
#if HWY_TARGET == HWY_AVX3  // Highway has no name for the even and the odd blocks.
    return {hn::BitCast(d, Vec<float>{_mm512_shuffle_f32x4(x.raw, y.raw, 0x88)}),
            hn::BitCast(d, Vec<float>{_mm512_shuffle_f32x4(x.raw, y.raw, 0xdd)})};
#else
    return {hn::ConcatLowerLower(d, b, a), hn::ConcatUpperUpper(d, b, a)};
#endif
  }
#elif HWY_TARGET == HWY_SCALAR
  return {a, b};  // One lane needs no rounds.
#else
  return {hn::ConcatEven(d, b, a), hn::ConcatOdd(d, b, a)};
#endif
}

/// Lane i of the result is the sum of the i-th of `Count` consecutive vectors, each by one tree.
template <class T, Int Count = lanes<T>>
HWY_INLINE Vec<T> sum_each(const T* vectors) {
  if constexpr (Count == 1) {
    Vec<T> v = load(vectors);
    keep_in_register(v);
    return v;
  } else {
    const VecPair<T> halves = mix<T, Count / 2>(
        sum_each<T, Count / 2>(vectors), sum_each<T, Count / 2>(vectors + Count / 2 * lanes<T>));
    return hn::Add(halves.low, halves.high);
  }
}

}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
