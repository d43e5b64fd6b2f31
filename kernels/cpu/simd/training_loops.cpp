#include <sievegrad/kernels/detail/optimizer_math.h>
#include <sievegrad/kernels/detail/random_math.h>

#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/training_loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void draw(RandomKey key, Int first_block, Int count, void* out) {
  for (Int i = 0; i < count; ++i) {
    math::random_block(Distribution::Uniform, key, first_block + i,
                       static_cast<T*>(out) + i * math::random_block_size<T>);
  }
}

// Each takes a copy of its step, which the stores cannot change, so that the loop vectorises.

template <class T>
HWY_FLATTEN void sgd(const SgdStep& shared_step, void* const* operands, Int count) {
  const SgdStep step = shared_step;
  auto* values = static_cast<T*>(operands[0]);
  const auto* grad = static_cast<const T*>(operands[1]);
  auto* velocity = static_cast<T*>(operands[2]);
  if (velocity == nullptr) {
    for (Int i = 0; i < count; ++i) {
      values[i] = math::sgd_update<T>(step, values[i], grad[i], nullptr);
    }
    return;
  }
  for (Int i = 0; i < count; ++i) {
    T speed = velocity[i];
    values[i] = math::sgd_update(step, values[i], grad[i], &speed);
    velocity[i] = speed;
  }
}

template <class T>
HWY_FLATTEN void adam(const AdamStep& shared_step, void* const* operands, Int count) {
  const AdamStep step = shared_step;
  std::array<T*, 6> arrays;
  for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i] = static_cast<T*>(operands[i]);
  const auto [values, grad, mean, square, mean_correction, square_correction] = arrays;
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (Int i = 0; i < count; ++i) {
    values[i] = math::adam_update(step, values[i], grad[i], mean[i], square[i], mean_correction[i],
                                  square_correction[i]);
  }
}

RandomLoop find_random(DType dtype) {
  if (dtype == int64) return draw<Int>;
  return dtype == float32 ? draw<float> : draw<double>;
}

SgdLoop find_sgd(DType dtype) { return dtype == float32 ? sgd<float> : sgd<double>; }

AdamLoop find_adam(DType dtype) { return dtype == float32 ? adam<float> : adam<double>; }

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

RandomLoop random_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_random)(dtype); }

SgdLoop sgd_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_sgd)(dtype); }

AdamLoop adam_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_adam)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
