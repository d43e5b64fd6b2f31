#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/generator.h>

#include <atomic>

namespace sievegrad {
namespace {

std::atomic<std::uint64_t> global_seed;
std::atomic<std::uint64_t> global_draws;

}  // namespace

void manual_seed(std::uint64_t seed) {
  detail::refuse_in_trace("manual_seed", detail::Escape::Unrecorded);
  set_rng_state({.seed = seed});
}

RngState get_rng_state() { return {.seed = global_seed, .draws = global_draws}; }

void set_rng_state(const RngState& state) {
  detail::refuse_in_trace("set_rng_state", detail::Escape::Unrecorded);
  global_seed = state.seed;
  global_draws = state.draws;
}

}  // namespace sievegrad

namespace sievegrad::detail::compute {

Array random(Distribution distribution, const Shape& shape, DType dtype, Device device) {
  return random(distribution, {.seed = global_seed, .stream = global_draws++}, shape, dtype,
                device);
}

Array random(Distribution distribution, RandomKey key, const Shape& shape, DType dtype,
             Device device) {
  Array out = empty(shape, accumulation_dtype(dtype), device);
  if (out.numel() > 0) backend(device).random(distribution, key, reshape(out, out.numel()).view());
  if (out.dtype() != dtype && distribution == Distribution::Uniform) {
    // Round down to the half type's grid, since rounding to nearest could give 1.
    const int steps = dtype == float16 ? 1 << 11 : 1 << 8;
    out = binary(BinaryOp::Div, unary(UnaryOp::Floor, binary(BinaryOp::Mul, out, steps)), steps);
  }
  return cast(out, dtype);
}

}  // namespace sievegrad::detail::compute
