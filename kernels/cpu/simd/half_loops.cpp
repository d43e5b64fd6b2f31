#include "half_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/half_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// A bfloat16 is the upper half of a float32.
struct Bfloat16Vectors {
  using Half = std::uint16_t;
  using Words = Tag<std::uint32_t>;
  using Halves = hn::Rebind<Half, Words>;

  static HWY_INLINE void convert(const Half* in, float* out) {
    store(hn::BitCast(Tag<float>(),
                      hn::ShiftLeft<16>(hn::PromoteTo(Words(), hn::LoadU(Halves(), in)))),
          out);
  }

  /// Rounds to nearest even. The processor's own instruction would flush subnormal numbers.
  static HWY_INLINE void convert(const float* in, Half* out) {
    const Vec<float> x = load(in);
    const auto bits = hn::BitCast(Words(), x);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), splat(1U));
    const auto rounded = hn::Add(bits, hn::Add(is_odd, splat(0x7FFFU)));
    const auto quiet = hn::Or(bits, splat(0x400000U));
    const auto upper =
        hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(x)), quiet, rounded));
    hn::StoreU(hn::TruncateTo(Halves(), upper), Halves(), out);
  }
};

struct Float16Vectors {
  using Half = hwy::float16_t;
  using Halves = hn::Rebind<Half, Tag<float>>;

  static HWY_INLINE void convert(const Half* in, float* out) {
    store(hn::PromoteTo(Tag<float>(), hn::LoadU(Halves(), in)), out);
  }

  static HWY_INLINE void convert(const float* in, Half* out) {
    hn::StoreU(hn::DemoteTo(Halves(), load(in)), Halves(), out);
  }
};

/// Callers work on each stretch before they widen the next, which leaves the hardware no steady
/// stream to follow. So halves are fetched `ahead` bytes early.
template <class Vectors, class From, class To>
HWY_INLINE void convert_row(const From* in, Int count, Int ahead, To* out) {
  Int i = 0;
#pragma GCC unroll 2
  for (; i + lanes<float> <= count; i += lanes<float>) {
    if (sizeof(From) == 2) __builtin_prefetch(reinterpret_cast<const char*>(in + i) + ahead, 0, 2);
    Vectors::convert(in + i, out + i);
  }
  if (i == count) return;
  From last_in[lanes<float>]{};
  To last_out[lanes<float>];
  std::memcpy(last_in, in + i, (count - i) * sizeof(From));
  Vectors::convert(last_in, last_out);
  std::memcpy(out + i, last_out, (count - i) * sizeof(To));
}

template <class Vectors, class From, class To>
void convert_elements(void* const* operands, Int count) {
  convert_row<Vectors>(static_cast<const From*>(operands[1]), count, 4096,
                       static_cast<To*>(operands[0]));
}

template <class Vectors, class From, class To>
void convert_rows(Panel in, Int rows, Int columns, Panel out) {
  const Int ahead = std::max(2 * gemm_tile_rows, 1024 / columns) * in.pitch;
  for (Int i = 0; i < rows; ++i) {
    convert_row<Vectors>(row_of<From>(in, i), columns, ahead, row_of<To>(out, i));
  }
}

template <class Vectors>
HalfLoops conversion(bool widens) {
  using Half = typename Vectors::Half;
  if (widens) return {convert_elements<Vectors, Half, float>, convert_rows<Vectors, Half, float>};
  return {convert_elements<Vectors, float, Half>, convert_rows<Vectors, float, Half>};
}

HalfLoops find_half(DType from, DType to) {
  if (from != float32 && to != float32) return {};
  const DType other = from == float32 ? to : from;
  if (other == bfloat16) return conversion<Bfloat16Vectors>(to == float32);
#ifndef HWY_DISABLE_F16C
  if (other == float16) return conversion<Float16Vectors>(to == float32);
#endif
  return {};
}
#else
// Highway's formulas for float16 on other targets keep neither infinity nor NaN.
HalfLoops find_half(DType, DType) { return {}; }
#endif

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

HalfLoops half_loops(DType from, DType to) { return SIEVEGRAD_CHOSEN(find_half)(from, to); }

}  // namespace sievegrad::detail::tuned
#endif
