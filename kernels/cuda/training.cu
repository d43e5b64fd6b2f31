// Random numbers and optimizer steps, by the formulas that every device shares.

#include <sievegrad/kernels/detail/optimizer_math.h>
#include <sievegrad/kernels/detail/random_math.h>

#include "elements.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <class T>
__global__ void random_kernel(Distribution distribution, RandomKey key, T* out, Int count) {
  constexpr int size = math::random_block_size<T>;
  const Int block = thread_number();
  if (block * size >= count) return;
  T drawn[size];
  math::random_block(distribution, key, block, drawn);
  for (int i = 0; i < size; ++i) {
    if (block * size + i < count) out[block * size + i] = drawn[i];
  }
}

template <class C>
__global__ void sgd_kernel(SgdStep step, Elements values, Elements grad, C* velocity, Int count) {
  const Int i = thread_number();
  if (i >= count) return;
  values.store(i, math::sgd_update(step, values.load<C>(i), grad.load<C>(i),
                                   velocity == nullptr ? nullptr : velocity + i));
}

template <class C>
__global__ void adam_kernel(AdamStep step, C log_beta1, C log_beta2, Elements values, Elements grad,
                            C* mean, C* square, const std::int32_t* growth_steps, Int count) {
  const Int i = thread_number();
  if (i >= count) return;
  const Int age = step.step - (growth_steps == nullptr ? 0 : growth_steps[i]);
  values.store(i, math::adam_update(step, values.load<C>(i), grad.load<C>(i), mean[i], square[i],
                                    math::bias_correction(log_beta1, age),
                                    math::bias_correction(log_beta2, age)));
}

}  // namespace

void Gpu::random(Distribution distribution, RandomKey key, const View& out) {
  with_computed_type(out.dtype, [&]<class T>(T) {
    launch(*this, random_kernel<T>, threads_for(ceil_div(out.numel(), math::random_block_size<T>)),
           distribution, key, out.as<T>(), out.numel());
  });
}

void Gpu::sgd_step(const SgdStep& step, const View& values, const void* grad, void* velocity) {
  with_computed_floating_type(values.dtype, [&]<class C>(C) {
    launch(*this, sgd_kernel<C>, threads_for(values.numel()), step, values,
           Elements(grad, values.dtype), static_cast<C*>(velocity), values.numel());
  });
}

void Gpu::adam_step(const AdamStep& step, const View& values, const void* grad, void* mean,
                    void* square, const std::int32_t* growth_steps) {
  with_computed_floating_type(values.dtype, [&]<class C>(C) {
    launch(*this, adam_kernel<C>, threads_for(values.numel()), step, C(std::log(step.beta1)),
           C(std::log(step.beta2)), values, Elements(grad, values.dtype), static_cast<C*>(mean),
           static_cast<C*>(square), growth_steps, values.numel());
  });
}

}  // namespace sievegrad::detail::gpu
