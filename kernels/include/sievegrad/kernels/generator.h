#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Restarts the random numbers. They depend on the seed and on the order of the calls that draw
/// them, never on the thread count. The seed is 0 until this is called.
void manual_seed(std::uint64_t seed);

/// The generator's whole state.
struct RngState {
  std::uint64_t seed = 0;
  std::uint64_t draws = 0;  ///< Tensors drawn since the seed was set.
};

RngState get_rng_state();
void set_rng_state(const RngState& state);

}  // namespace sievegrad
#pragma GCC visibility pop
