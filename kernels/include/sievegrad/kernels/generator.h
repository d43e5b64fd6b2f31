#pragma once

// Seeds and generators of random numbers.

#include <atomic>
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

/// Save and restore the state of the global generator.
RngState get_rng_state();
void set_rng_state(const RngState& state);

/// A source of random numbers apart from the global one. It serves every device, and with one seed
/// gives the numbers that the global one would. See GeneratorGuard.
class Generator {
 public:
  /// Without a seed, it starts from a fixed one that differs from the global generator's.
  Generator() = default;
  explicit Generator(std::uint64_t seed) : seed_(seed) {}

  /// Restarts the numbers from `seed`.
  Generator& manual_seed(std::uint64_t seed) {
    set_state({.seed = seed});
    return *this;
  }
  /// The seed that was last set.
  std::uint64_t initial_seed() const { return seed_; }
  /// Save and restore the whole state.
  RngState get_state() const { return {seed_, draws_}; }
  void set_state(const RngState& state);
  /// The present state, after which the count of draws has risen by one.
  RngState advance() { return {seed_, draws_++}; }

 private:
  /// It is not 0, so that an unseeded generator does not repeat the global numbers.
  std::atomic<std::uint64_t> seed_ = 67280421310721;
  std::atomic<std::uint64_t> draws_ = 0;
};

/// While it lives, whatever this thread draws comes from `generator`, which must outlive it. A
/// program cannot hold a generator, so an export refuses it.
class GeneratorGuard {
 public:
  [[nodiscard]] explicit GeneratorGuard(Generator& generator);
  GeneratorGuard(const GeneratorGuard&) = delete;
  GeneratorGuard& operator=(const GeneratorGuard&) = delete;
  ~GeneratorGuard();

 private:
  Generator* outer_;
};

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
