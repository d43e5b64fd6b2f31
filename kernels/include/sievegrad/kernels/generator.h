#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Restarts the random numbers. They depend on the seed and on the order of the calls that draw
/// them, never on the thread count. The seed is 0 until this is called. A forked child gets a
/// seed of its own, which follows from its parent's state and its place among the children.
void manual_seed(std::uint64_t seed);

/// The generator's whole state.
struct RngState {
  std::uint64_t seed = 0;
  std::uint64_t draws = 0;  ///< Tensors drawn since the seed was set.
};

RngState get_rng_state();
void set_rng_state(const RngState& state);

/// While it lives, the numbers that this thread draws differ between the ranks of a DataParallel,
/// even from one seed. Dropout and the call of a module draw so. With false, they are alike again.
class PerRankRandomGuard {
 public:
  explicit PerRankRandomGuard(bool enabled = true);
  PerRankRandomGuard(const PerRankRandomGuard&) = delete;
  PerRankRandomGuard& operator=(const PerRankRandomGuard&) = delete;
  ~PerRankRandomGuard();

 private:
  bool outer_;
};

}  // namespace sievegrad
#pragma GCC visibility pop
