// The arithmetic of each PackedWord. Highway includes this once per target, hence the toggled
// guard.

#if defined(SIEVEGRAD_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SIEVEGRAD_WORDS_INL_H
#undef SIEVEGRAD_WORDS_INL_H
#else
#define SIEVEGRAD_WORDS_INL_H
#endif

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {

template <class T>
struct PlainWords {
  using Lane = T;
  static HWY_INLINE Vec<T> repeat(const char* word) {
    return splat(*reinterpret_cast<const T*>(word));
  }
  static HWY_INLINE Vec<T> load_some(const char* words, Int count) {
    return load_up_to(count, reinterpret_cast<const T*>(words));
  }
  static HWY_INLINE Vec<T> multiply(Vec<T> a, Vec<T> b) { return hn::Mul(a, b); }
  static HWY_INLINE Vec<T> multiply_add(Vec<T> a, Vec<T> b, Vec<T> sum) {
    return hn::MulAdd(a, b, sum);
  }
};

#if HWY_TARGET == HWY_AVX3
struct PairWords {
  using Lane = float;
  static HWY_INLINE Vec<float> repeat(const char* word) {
    float pair = 0;
    std::memcpy(&pair, word, sizeof pair);
    return splat(pair);
  }
  /// Pairs are aligned only as their halves are, so they are never read one by one.
  static HWY_INLINE Vec<float> load_some(const char* words, Int count) {
    const auto present = hn::FirstN(Tag<float>(), std::min(count, Int{lanes<float>}));
    return {_mm512_maskz_loadu_ps(present.raw, words)};
  }
  static HWY_INLINE Vec<float> multiply(Vec<float> a, Vec<float> b) {
    return multiply_add(a, b, splat(0.0F));
  }
  /// Highway 1.0 has no target with this instruction, so it is checked for at run time.
  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
inline bool has_pair_loops() { return __builtin_cpu_supports("avx512bf16"); }
#else
using PairWords = PlainWords<float>;  // Never asked for.
inline bool has_pair_loops() { return false; }
#endif

}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
