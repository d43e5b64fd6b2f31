#pragma once

#include <sievegrad/kernels/generator.h>

namespace sievegrad::detail {

/// An `RngState` that threads may share.
struct SharedRngState {
  std::atomic<std::uint64_t> seed;
  std::atomic<std::uint64_t> draws;
};

/// While it lives, this thread has a global generator of its own, which starts at `state`. Saving
/// and restoring the shared one would make other threads draw the same numbers twice.
class PrivateDraws {
 public:
  explicit PrivateDraws(const RngState& state = get_rng_state());
  PrivateDraws(const PrivateDraws&) = delete;
  PrivateDraws& operator=(const PrivateDraws&) = delete;
  ~PrivateDraws();

 private:
  SharedRngState own_;
  SharedRngState* outer_;
};

/// Moves this thread's global generator on, as that many draws would.
void skip_draws(std::uint64_t count);

}  // namespace sievegrad::detail
