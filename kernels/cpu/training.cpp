#include <sievegrad/kernels/detail/optimizer_math.h>

#include <cstring>
#include <numeric>
#include <vector>

#include "cpu_backend.h"
#include "parallel.h"
#include "simd/loops.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

/// Elements that pass through a buffer on the stack at a time.
constexpr Int piece = 512;

void* advanced(const void* data, Int bytes) {
  return data == nullptr ? nullptr : const_cast<char*>(static_cast<const char*>(data)) + bytes;
}

/// The bias corrections of one moment, for values that were grown at different steps.
template <class T>
class Corrections {
 public:
  /// While `values` far outnumber the steps so far, a table by step is cheaper than a power each.
  Corrections(double beta, Int step, Int values) : log_beta_(std::log(beta)), step_(step) {
    if (step < 1 || step > values / 4) return;
    std::vector<std::int32_t> births(step);
    std::iota(births.begin(), births.end(), 0);
    by_birth_.resize(step);
    loop_(log_beta_, step, births.data(), step, by_birth_.data());
  }

  T from_the_start() const { return T(math::bias_correction(log_beta_, step_)); }

  void write(const std::int32_t* growth_steps, Int count, T* out) const {
    const T* table = by_birth_.data();
    const std::size_t known = by_birth_.size();
    Int i = 0;
#pragma GCC unroll 8
    for (; i < count; ++i) {
      if (static_cast<std::size_t>(growth_steps[i]) >= known) break;
      out[i] = table[growth_steps[i]];
    }
    if (i < count) loop_(log_beta_, step_, growth_steps + i, count - i, out + i);
  }

 private:
  CorrectionLoop loop_ = correction_loop(dtype_of<T>);
  double log_beta_;
  Int step_;
  std::vector<T> by_birth_;
};

template <class T>
void adam_range(const AdamStep& step, const std::array<const void*, 4>& arrays,
                const std::int32_t* growth_steps, const std::array<Corrections<T>, 2>& moments,
                Int begin, Int end) {
  const AdamLoop loop = adam_loop(dtype_of<T>);
  alignas(64) T corrections[2][piece];
  for (Int first = begin; first < end; first += piece) {
    const Int count = std::min(piece, end - first);
    for (std::size_t m = 0; m < moments.size(); ++m) {
      if (growth_steps != nullptr) {
        moments[m].write(growth_steps + first, count, corrections[m]);
      } else if (first == begin) {
        std::fill_n(corrections[m], count, moments[m].from_the_start());
      }
    }
    std::array<void*, 6> operands{nullptr, nullptr,        nullptr,
                                  nullptr, corrections[0], corrections[1]};
    for (std::size_t i = 0; i < arrays.size(); ++i)
      operands[i] = advanced(arrays[i], first * sizeof(T));
    loop(step, operands.data(), count);
  }
}

template <class T>
void adam_all(const AdamStep& step, const std::array<const void*, 4>& arrays,
              const std::int32_t* growth_steps, Int count) {
  const Int grown = growth_steps == nullptr ? 0 : count;
  const std::array moments{Corrections<T>(step.beta1, step.step, grown),
                           Corrections<T>(step.beta2, step.step, grown)};
  parallel_ranges(count, 4, [&](Int begin, Int end) {
    adam_range(step, arrays, growth_steps, moments, begin, end);
  });
}

}  // namespace

void CpuBackend::random(Distribution distribution, RandomKey key, const View& out) {
  constexpr Int block_bytes = 16;
  constexpr Int piece_blocks = 256;
  constexpr Int piece_bytes = piece_blocks * block_bytes;
  const Int size = element_size(out.dtype);
  const Int bytes = out.numel() * size;
  const RandomLoop draw = random_loop(out.dtype);
  parallel_ranges(ceil_div(bytes, piece_bytes), 2 * piece_bytes, [&](Int begin, Int end) {
    alignas(64) char numbers[piece_bytes];
    for (Int index = begin; index < end; ++index) {
      const Int wanted = std::min(piece_bytes, bytes - index * piece_bytes);
      // Box-Muller reads pairs of whole vectors.
      draw(key, index * piece_blocks, round_up(wanted, Int{2} * 64) / block_bytes, numbers);
      void* const operand = numbers;
      if (distribution == Distribution::Normal) box_muller_loop(out.dtype)(&operand, wanted / size);
      std::memcpy(out.as<char>() + index * piece_bytes, numbers, wanted);
    }
  });
}

void CpuBackend::sgd_step(const SgdStep& step, const View& values, const void* grad,
                          void* velocity) {
  if (is_half(values.dtype)) {
    return through_float32([&](Widening& wide) {
      sgd_step(step, wide.updated(values), wide.input(grad, values.dtype, values.numel()),
               velocity);
    });
  }
  const SgdLoop loop = sgd_loop(values.dtype);
  parallel_ranges(values.numel(), 2, [&](Int begin, Int end) {
    const Int skip = begin * element_size(values.dtype);
    const std::array operands{advanced(values.data, skip), advanced(grad, skip),
                              advanced(velocity, skip)};
    loop(step, operands.data(), end - begin);
  });
}

void CpuBackend::adam_step(const AdamStep& step, const View& values, const void* grad, void* mean,
                           void* square, const std::int32_t* growth_steps) {
  if (is_half(values.dtype)) {
    return through_float32([&](Widening& wide) {
      adam_step(step, wide.updated(values), wide.input(grad, values.dtype, values.numel()), mean,
                square, growth_steps);
    });
  }
  const auto update = values.dtype == float32 ? adam_all<float> : adam_all<double>;
  update(step, {values.data, grad, mean, square}, growth_steps, values.numel());
}

}  // namespace sievegrad::detail::tuned
