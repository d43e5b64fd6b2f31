#pragma once

// The special functions that the C library lacks, written once for every device. They compute in
// double, since their sums cancel too much for float32.

#include <sievegrad/kernels/detail/scalar_math.h>

#include <numbers>

// These are long, and every kernel that chooses its function as it runs would hold copies of them.
#ifdef __CUDACC__
#define SIEVEGRAD_SHARED_CALL __host__ __device__ __noinline__ inline
#else
#define SIEVEGRAD_SHARED_CALL [[gnu::noinline]] inline
#endif

namespace sievegrad::detail::math {

/// ln |gamma(x)|. On the host, std::lgamma also writes a global, on which threads would race.
SIEVEGRAD_SHARED_CALL double log_gamma(double x) {
#ifdef __CUDA_ARCH__
  return std::lgamma(x);
#else
  int sign = 0;
  return lgamma_r(x, &sign);
#endif
}

/// For x > 0, this is (-1)^(n + 1) n! times the sum of (x + k)^-(n + 1) over all k from 0 on. The
/// first terms are added one by one, and the Euler-Maclaurin formula gives the rest.
SIEVEGRAD_SHARED_CALL double polygamma_of_positive(int n, double x) {
  const auto term = [n](double at) { return n == 0 ? 1 / at : std::pow(at, -(n + 1.0)); };
  double sum = 0;
  while (x < 12 + n) {
    sum += term(x);
    x += 1;
  }
  sum += (n == 0 ? -std::log(x) : std::pow(x, -1.0 * n) / n) + term(x) / 2;
  const double bernoulli[]{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                           5.0 / 66, -691.0 / 2730, 7.0 / 6};
  double factor = term(x) * (n + 1) / (2 * x);
  for (int k = 1; k <= 7; ++k) {
    sum += bernoulli[k - 1] * factor;
    factor *= (n + 2.0 * k) * (n + 2 * k + 1) / ((2.0 * k + 1) * (2 * k + 2) * x * x);
  }
  for (int k = 2; k <= n; ++k) sum *= k;
  return n % 2 == 0 ? -sum : sum;
}

/// The derivative of ln |gamma(x)| of order n + 1. Its poles have PyTorch's values.
SIEVEGRAD_SHARED_CALL double polygamma(int n, double x) {
  if (!(x <= 0)) return polygamma_of_positive(n, x);
  if (x == std::floor(x)) {
    if (n == 0) return x == 0 ? std::copysign(HUGE_VAL, -x) : NAN;
    return n % 2 == 0 ? -HUGE_VAL : HUGE_VAL;
  }
  // By the reflection formula, f(x) - (-1)^n f(1 - x) has period 1.
  const double mirrored =
      polygamma_of_positive(n, 1 - x) - polygamma_of_positive(n, std::ceil(x) - x);
  return polygamma_of_positive(n, x - std::floor(x)) + (n % 2 == 0 ? mirrored : -mirrored);
}

/// Winitzki's estimate has two digits, and each of Halley's steps triples them.
SIEVEGRAD_SHARED_CALL double inverse_erf(double y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * HUGE_VAL : NAN;
  const double tail = std::log((1 - size) * (1 + size));
  const double middle = 2 / (std::numbers::pi * 0.147) + tail / 2;
  double x = std::sqrt(std::abs(std::sqrt(middle * middle - tail / 0.147) - middle));
  for (int step = 0; step < 3; ++step) {
    // Near 1, erf has no digits left, but erfc does.
    const double error = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    x -= error / (2 * std::numbers::inv_sqrtpi * std::exp(-x * x) + x * error);
  }
  return std::copysign(x, y);
}

/// The derivative of order n of sin(pi x) / (pi x), whose limit it takes at 0.
SIEVEGRAD_SHARED_CALL double sinc_derivative(int n, double x) {
  const double t = std::numbers::pi * x;
  double result = 0;
  if (n > 0 && std::abs(t) < 2) {
    // The recurrence below would cancel here, so this sums Taylor's series.
    double term = (n % 2 == 0 ? 1 : t) * ((n + 1) / 2 % 2 == 0 ? 1 : -1);
    for (int j = n % 2; j < 28; j += 2) {
      result += term / (j + n + 1);
      term *= -t * t / ((j + 1) * (j + 2));
    }
  } else {
    // For g = sin(t) / t, Leibniz's rule gives t g^(k) + k g^(k - 1) = sin^(k)(t).
    result = t == 0 ? 1 : std::sin(t) / t;
    for (int k = 1; k <= n; ++k) {
      const double wave = k % 2 == 0 ? std::sin(t) : std::cos(t);
      result = ((k % 4 < 2 ? wave : -wave) - k * result) / t;
    }
  }
  for (int k = 0; k < n; ++k) result *= std::numbers::pi;
  return result;
}

}  // namespace sievegrad::detail::math
