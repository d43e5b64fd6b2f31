#include "screening_loops.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/screening_loops.cpp"
#include <hwy/foreach_target.h>

#include "gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// With `Fused`, one instruction of AVX512-VNNI multiplies and adds.
template <bool Fused>
struct ShortWords {
  using Lane = std::int32_t;
  static HWY_INLINE Vec<Lane> repeat(const char* word) {
    Lane pair = 0;
    std::memcpy(&pair, word, sizeof pair);
    return splat(pair);
  }
  static HWY_INLINE Vec<Lane> multiply_add(Vec<Lane> a, Vec<Lane> b, Vec<Lane> sum) {
    if constexpr (Fused) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    } else {
      // As two statements, GCC would multiply far ahead of the additions, and run out of registers.
      Vec<Lane> products;
      asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sum.raw), "=&v"(products.raw)
          : "v"(a.raw), "v"(b.raw));
    }
    return sum;
  }
};

float squared_norm(const float* row, Int count) {
  constexpr Int chains = 4;
  Vec<float> sums[chains]{splat(0.0F), splat(0.0F), splat(0.0F), splat(0.0F)};
  Int i = 0;
  for (; i + chains * lanes<float> <= count; i += chains * lanes<float>) {
    SIEVEGRAD_UNROLL
    for (Int c = 0; c < chains; ++c) {
      const Vec<float> x = load(row + i + c * lanes<float>);
      sums[c] = hn::MulAdd(x, x, sums[c]);
    }
  }
  Vec<float> total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; i < count; i += lanes<float>) {
    const Vec<float> x = load_up_to(count - i, row + i);
    total = hn::MulAdd(x, x, total);
  }
  return hn::GetLane(hn::SumOfLanes(Tag<float>(), total));
}

void round_rows(Panel in, Int rows, Int columns, Panel out, float* units) {
  using Shorts = hn::Rebind<std::int16_t, Tag<float>>;
  for (Int r = 0; r < rows; ++r) {
    const float* row = row_of<float>(in, r);
    // A norm may be overstated, which makes up for rounding and for squares that underflow.
    const float norm = std::sqrt(squared_norm(row, columns)) * 1.001F + 1e-12F;
    units[r] = std::isfinite(norm) ? norm / static_cast<float>(screened_norm) : NAN;
    const Vec<float> scale = splat(1 / units[r]);
    auto* shorts = row_of<std::int16_t>(out, r);
    for (Int i = 0; i < columns; i += lanes<float>) {
      const auto rounded =
          hn::DemoteTo(Shorts(), hn::NearestInt(hn::Mul(load_up_to(columns - i, row + i), scale)));
      if (HWY_LIKELY(i + lanes<float> <= columns)) {
        hn::StoreU(rounded, Shorts(), shorts + i);
      } else {
        std::int16_t last[lanes<float>];
        hn::StoreU(rounded, Shorts(), last);
        std::memcpy(shorts + i, last, (columns - i + 1) / 2 * 4);
      }
    }
  }
}

void bound_sums(void* sums, Int count, float margin, float unit, const float* units) {
  for (Int i = 0; i < count; i += lanes<float>) {
    const auto whole = load_up_to(count - i, static_cast<const std::int32_t*>(sums) + i);
    const Vec<float> highest = hn::Add(hn::ConvertTo(Tag<float>(), whole), splat(margin));
    const Vec<float> worth = hn::Mul(load_up_to(count - i, units + i), splat(unit));
    store_up_to(count - i, hn::Mul(highest, worth), static_cast<float*>(sums) + i);
  }
}

ScreeningLoops find_screening() {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) {
    return {round_rows, multiply_any_tile<ShortWords<true>>, bound_sums};
  }
#endif
  return {round_rows, multiply_any_tile<ShortWords<false>>, bound_sums};
}
#else
ScreeningLoops find_screening() { return {}; }
#endif

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

ScreeningLoops screening_loops() { return SIEVEGRAD_CHOSEN(find_screening)(); }

}  // namespace sievegrad::detail::tuned
#endif
