#include "float16_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/float16_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

// Highway's own formulas, for other targets, keep neither infinity nor NaN.
#if (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && !defined(HWY_DISABLE_F16C)
using Halves = hn::Rebind<hwy::float16_t, Tag<float>>;

HWY_INLINE void convert_vector(const hwy::float16_t* in, float* out) {
  store(hn::PromoteTo(Tag<float>(), hn::LoadU(Halves(), in)), out);
}

HWY_INLINE void convert_vector(const float* in, hwy::float16_t* out) {
  hn::StoreU(hn::DemoteTo(Halves(), load(in)), Halves(), out);
}

template <class From, class To>
void convert_all(void* const* operands, Int count) {
  auto* out = static_cast<To*>(operands[0]);
  const auto* in = static_cast<const From*>(operands[1]);
  Int i = 0;
  for (; i + lanes<float> <= count; i += lanes<float>) convert_vector(in + i, out + i);
  if (i == count) return;
  From last_in[lanes<float>]{};
  To last_out[lanes<float>];
  std::memcpy(last_in, in + i, (count - i) * sizeof(From));
  convert_vector(last_in, last_out);
  std::memcpy(out + i, last_out, (count - i) * sizeof(To));
}

MapLoop find_float16(DType from, DType to) {
  if (from == float16 && to == float32) return convert_all<hwy::float16_t, float>;
  return from == float32 && to == float16 ? convert_all<float, hwy::float16_t> : nullptr;
}
#else
MapLoop find_float16(DType, DType) { return nullptr; }
#endif

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

MapLoop float16_loop(DType from, DType to) { return SIEVEGRAD_CHOSEN(find_float16)(from, to); }

}  // namespace sievegrad::detail::tuned
#endif
