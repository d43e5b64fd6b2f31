#include <sievegrad/kernels/detail/optimizer_math.h>

#include <cstring>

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

template <class T>
void adam_range(const AdamStep& step, const std::array<const void*, 4>& arrays,
                const std::int32_t* born, Int begin, Int end) {
  const AdamLoop loop = adam_loop(sievegrad::dtype_of<T>);
  const CorrectionLoop correct = correction_loop(sievegrad::dtype_of<T>);
  const std::array log_betas{std::log(step.beta1), std::log(step.beta2)};
  alignas(64) T corrections[2][piece];
  for (Int first = begin; first < end; first += piece) {
    const Int count = std::min(piece, end - first);
    for (std::size_t m = 0; m < log_betas.size(); ++m) {
      if (born != nullptr) {
        correct(log_betas[m], step.step, born + first, count, corrections[m]);
      } else if (first == begin) {
        std::fill_n(corrections[m], count, T(math::bias_correction(log_betas[m], step.step)));
      }
    }
    std::array<void*, 6> operands{nullptr, nullptr,        nullptr,
                                  nullptr, corrections[0], corrections[1]};
    for (std::size_t i = 0; i < arrays.size(); ++i)
      operands[i] = advanced(arrays[i], first * sizeof(T));
    loop(step, operands.data(), count);
  }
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
                           void* square, const std::int32_t* born) {
  if (is_half(values.dtype)) {
    return through_float32([&](Widening& wide) {
      adam_step(step, wide.updated(values), wide.input(grad, values.dtype, values.numel()), mean,
                square, born);
    });
  }
  const auto range = values.dtype == float32 ? adam_range<float> : adam_range<double>;
  parallel_ranges(values.numel(), 4, [&](Int begin, Int end) {
    range(step, {values.data, grad, mean, square}, born, begin, end);
  });
}

}  // namespace sievegrad::detail::tuned
