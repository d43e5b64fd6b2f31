#include "conformance.h"

namespace sievegrad::test {
namespace {

using detail::accumulation_dtype;
using detail::Distribution;

constexpr Tolerance step_tolerance{.ulps = 16, .floor = 4};

void check_random(Distribution distribution, DType dtype, Tolerance tolerance) {
  for (const Int n : {1, 3, 17, 64, 2001}) {
    TRACE_CASE(distribution, dtype, n);
    const detail::RandomKey key{.seed = 0x123456789abcdef, .stream = 0xfedcba9876543210 + n};
    expect_conforms(
        {output(dtype, n)},
        [&](Backend& kernels, const Views& v) { kernels.random(distribution, key, v[0]); },
        tolerance);
  }
}

TEST(Random, DrawsTheSameNumbers) {
  check_random(Distribution::Bits, int64, same_bits);
  for (const DType dtype : {float32, float64}) {
    check_random(Distribution::Uniform, dtype, same_bits);
    check_random(Distribution::Normal, dtype, {.ulps = 16, .floor = 1});
  }
}

TEST(Sgd, TakesEveryOption) {
  const std::array<detail::SgdStep, 4> steps{{
      {.lr = 0.1},
      {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01, .first = true},
      {.lr = 0.1, .momentum = 0.9, .dampening = 0.25},
      {.lr = 0.1, .momentum = 0.5, .weight_decay = 0.1, .nesterov = true},
  }};
  for (const DType dtype : floating_dtypes) {
    for (const detail::SgdStep& step : steps) {
      for (const Int n : {3, 257}) {
        TRACE_CASE(dtype, &step - steps.data(), n);
        expect_conforms(
            {input(dtype, n, Fill::Real), input(dtype, n, Fill::Real),
             input(accumulation_dtype(dtype), n, Fill::Real)},
            [&](Backend& kernels, const Views& v) {
              kernels.sgd_step(step, v[0], v[1].data, step.momentum == 0 ? nullptr : v[2].data);
            },
            step_tolerance);
      }
    }
  }
}

void check_adam(const detail::AdamStep& step, DType dtype, Int n, bool regrown) {
  std::vector<double> squares(n);
  std::vector<Int> growth_steps(n);
  for (Int i = 0; i < n; ++i) {
    squares[i] = 0.5 + static_cast<double>(random_below(100)) / 8;
    growth_steps[i] = random_below(2) * random_below(step.step);
  }
  const DType state = accumulation_dtype(dtype);
  expect_conforms(
      {input(dtype, n, Fill::Real), input(dtype, n, Fill::Real), input(state, n, Fill::Real),
       numbers(state, n, squares), integers(growth_steps, int32)},
      [&](Backend& kernels, const Views& v) {
        kernels.adam_step(step, v[0], v[1].data, v[2].data, v[3].data,
                          regrown ? v[4].as<std::int32_t>() : nullptr);
      },
      step_tolerance);
}

TEST(Adam, TakesEveryOption) {
  // lr, beta1, beta2, eps, weight_decay, decoupled, step.
  const std::array<detail::AdamStep, 4> steps{{{0.5, 0.9, 0.999, 1e-8, 0, false, 1},
                                               {0.5, 0.9, 0.999, 1e-3, 0.1, false, 7},
                                               {0.5, 0.8, 0.9999, 1e-8, 0.1, true, 50000},
                                               {0.5, 0, 0, 0.5, 0, false, 3}}};
  for (const DType dtype : floating_dtypes) {
    for (const detail::AdamStep& step : steps) {
      for (const bool regrown : {false, true}) {
        TRACE_CASE(dtype, step.step, regrown);
        check_adam(step, dtype, 3, regrown);
        check_adam(step, dtype, 257, regrown);
      }
    }
  }
}

TEST(Optimizers, FlushDenormalState) {
  const Operand zeros = numbers(float32, 20, std::vector<double>(20, 0));
  const Operand tiny = numbers(float32, 20, std::vector<double>(20, 1.3e-38));
  expect_conforms({zeros, zeros, tiny, tiny, tiny}, [](Backend& kernels, const Views& v) {
    kernels.sgd_step({.lr = 1, .momentum = 0.5}, v[0], v[1].data, v[2].data);
    kernels.adam_step({.lr = 1, .beta1 = 0.5, .beta2 = 0.5, .eps = 1}, v[0], v[1].data, v[3].data,
                      v[4].data, nullptr);
  });
}

}  // namespace
}  // namespace sievegrad::test
