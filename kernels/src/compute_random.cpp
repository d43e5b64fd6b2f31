#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/private_draws.h>
#include <sievegrad/kernels/detail/random_math.h>
#include <sievegrad/kernels/detail/random_rank.h>
#include <sievegrad/kernels/detail/repeated_draws.h>
#include <sievegrad/kernels/generator.h>

#include <atomic>
#include <utility>

#include "folded.h"

namespace sievegrad {
namespace {

constinit detail::SharedRngState process_state{};
thread_local detail::SharedRngState* global_state = &process_state;

std::atomic<int> latest_rank;
std::atomic<int> living_ranks;
thread_local bool draws_per_rank = false;
thread_local Generator* chosen_generator = nullptr;
thread_local detail::RepeatedDraws* innermost_repeat = nullptr;

/// A seed that is unrelated to those of any other arguments. It fits an int64.
std::uint64_t derived_seed(std::uint64_t seed, std::uint64_t a, std::uint64_t b) {
  // The complement keeps it from being a number that `seed` itself draws.
  const detail::math::RandomWords words = detail::math::philox({seed, ~a}, b);
  return std::uint64_t{words[0]} << 31 ^ words[1];
}

/// Rank 0 draws what a single process would.
std::uint64_t seed_of_this_rank() {
  const int rank = living_ranks > 0 ? latest_rank.load() : 0;
  return rank == 0 ? global_state->seed.load()
                   : derived_seed(global_state->seed, ~std::uint64_t{0} >> 1, rank);
}

/// Children are numbered among those forked from one state, so the parent's numbers stay as they
/// would be without them, and a resumed run forks the same children.
detail::RandomKey fresh_key() {
  if (chosen_generator != nullptr) {
    const RngState state = chosen_generator->advance();
    return {.seed = state.seed, .stream = state.draws};
  }
  return {.seed = draws_per_rank ? seed_of_this_rank() : global_state->seed.load(),
          .stream = global_state->draws++};
}

struct Forks {
  detail::Mutex mutex;
  RngState state;
  std::uint64_t count = 0;
};
constinit Forks forks;
thread_local std::uint64_t seed_of_child = 0;

void choose_seed_of_child() {
  const std::lock_guard lock(forks.mutex);
  const RngState now{seed_of_this_rank(), global_state->draws};
  if (now.seed != forks.state.seed || now.draws != forks.state.draws) forks.count = 0;
  forks.state = now;
  seed_of_child = derived_seed(now.seed, now.draws, forks.count++);
}

[[maybe_unused]] const int generator_watch = pthread_atfork(choose_seed_of_child, nullptr, [] {
  for (detail::SharedRngState* state : {global_state, &process_state}) {
    state->seed = seed_of_child;
    state->draws = 0;
  }
});

}  // namespace

void manual_seed(std::uint64_t seed) {
  detail::refuse_in_trace("manual_seed", detail::Escape::Unrecorded);
  set_rng_state({.seed = seed});
  const std::lock_guard lock(forks.mutex);
  forks.count = 0;
}

RngState get_rng_state() { return {.seed = global_state->seed, .draws = global_state->draws}; }

void set_rng_state(const RngState& state) {
  detail::refuse_in_trace("set_rng_state", detail::Escape::Unrecorded);
  global_state->seed = state.seed;
  global_state->draws = state.draws;
}

void Generator::set_state(const RngState& state) {
  seed_ = state.seed;
  draws_ = state.draws;
}

GeneratorGuard::GeneratorGuard(Generator& generator) : outer_(chosen_generator) {
  detail::refuse_in_trace("generator", detail::Escape::Unrecorded);
  chosen_generator = &generator;
}

GeneratorGuard::~GeneratorGuard() { chosen_generator = outer_; }

PerRankRandomGuard::PerRankRandomGuard(bool enabled)
    : outer_(std::exchange(draws_per_rank, enabled)) {}

PerRankRandomGuard::~PerRankRandomGuard() { draws_per_rank = outer_; }

detail::PrivateDraws::PrivateDraws(const RngState& state)
    : own_{state.seed, state.draws}, outer_(std::exchange(global_state, &own_)) {}

detail::PrivateDraws::~PrivateDraws() { global_state = outer_; }

void detail::skip_draws(std::uint64_t count) { global_state->draws += count; }

detail::RandomRank::RandomRank(int rank) {
  latest_rank = rank;
  ++living_ranks;
}

detail::RandomRank::~RandomRank() { --living_ranks; }

detail::RepeatedDraws::RepeatedDraws(std::vector<RandomKey>& keys)
    : keys_(keys), outer_(std::exchange(innermost_repeat, this)) {}

detail::RepeatedDraws::~RepeatedDraws() { innermost_repeat = outer_; }

detail::RandomKey detail::RepeatedDraws::next() {
  if (drawn_ == keys_.size()) keys_.push_back(outer_ != nullptr ? outer_->next() : fresh_key());
  return keys_[drawn_++];
}

}  // namespace sievegrad

namespace sievegrad::detail::compute {

RandomKey next_random_key() {
  return innermost_repeat != nullptr ? innermost_repeat->next() : fresh_key();
}

std::array<Array, 2> dropout(const Dropout& job, const Array& x, const Array& kept) {
  const Array y = empty(x.shape(), x.dtype(), x.device());
  const Array flags = job.key ? empty(x.shape(), boolean, x.device()) : kept;
  if (has_values(y))
    backend(x.device()).dropout(job, contiguous(x).view(), data_of<bool>(flags), y.view());
  return {y, flags};
}

Array random(Distribution distribution, const Shape& shape, DType dtype, Device device) {
  return random(distribution, next_random_key(), shape, dtype, device);
}

Array random(Distribution distribution, RandomKey key, const Shape& shape, DType dtype,
             Device device) {
  Array out = empty(shape, accumulation_dtype(dtype), device);
  if (has_values(out)) backend(device).random(distribution, key, reshape(out, out.numel()).view());
  if (out.dtype() != dtype && distribution == Distribution::Uniform) {
    // Round down to the half type's grid, since rounding to nearest could give 1.
    const int steps = 1 << info_of(dtype).digits;
    out = binary(BinaryOp::Div, unary(UnaryOp::Floor, binary(BinaryOp::Mul, out, steps)), steps);
  }
  return cast(out, dtype);
}

}  // namespace sievegrad::detail::compute
