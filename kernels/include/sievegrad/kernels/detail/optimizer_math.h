#pragma once

// One value's optimizer step, by PyTorch's formulas, written once for every device.

#include <sievegrad/kernels/detail/backend.h>
#include <sievegrad/kernels/detail/scalar_math.h>

#include <cfloat>

namespace sievegrad::detail::math {

/// State decays towards zero where gradients vanish, and denormals are slow on most processors.
template <class T>
SIEVEGRAD_SHARED T flush_denormal(T x) {
  constexpr T smallest = std::is_same_v<T, float> ? FLT_MIN : DBL_MIN;
  return std::fabs(x) < smallest ? T(0) : x;
}

/// Returns the new value. `velocity` is null without momentum.
template <class T>
SIEVEGRAD_SHARED T sgd_update(const SgdStep& step, T value, T grad, T* velocity) {
  if (step.weight_decay != 0) grad += T(step.weight_decay) * value;
  if (velocity != nullptr) {
    *velocity = flush_denormal(
        step.first ? grad : T(step.momentum) * *velocity + T(1 - step.dampening) * grad);
    grad = step.nesterov ? grad + T(step.momentum) * *velocity : *velocity;
  }
  return value - T(step.lr) * grad;
}

/// 1 - beta^age, where a value's age is the step's number less the steps before it was grown.
/// With the optimizer's own count, a regrown weight would jump several times the learning rate.
template <class T>
SIEVEGRAD_SHARED T bias_correction(T log_beta, Int age) {
  return -std::expm1(static_cast<T>(age) * log_beta);
}

/// Returns the new value, given each moment's bias correction.
template <class T>
SIEVEGRAD_SHARED T adam_update(const AdamStep& step, T value, T grad, T& mean, T& square,
                               T mean_correction, T square_correction) {
  if (step.decoupled) {
    value *= T(1 - step.lr * step.weight_decay);
  } else if (step.weight_decay != 0) {
    grad += T(step.weight_decay) * value;
  }
  mean = flush_denormal(T(step.beta1) * mean + T(1 - step.beta1) * grad);
  square = flush_denormal(T(step.beta2) * square + T(1 - step.beta2) * grad * grad);
  const T scale = std::sqrt(square / square_correction) + T(step.eps);
  return value - T(step.lr) * mean / (mean_correction * scale);
}

}  // namespace sievegrad::detail::math
