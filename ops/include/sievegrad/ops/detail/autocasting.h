#pragma once

// How operations follow `autocast`.

#include <sievegrad/core/detail/tracing.h>

namespace sievegrad::detail {

/// What autocast does with an operation's floating inputs, and whether halves suffice without it.
enum class Precision : std::uint8_t {
  Given,    ///< They stay as they are.
  Lowered,  ///< They become the half type.
  Float32,  ///< Halves become float32.
  /// The operation takes several steps, between which halves must not round. So a half input always
  /// becomes float32, and outside autocast the result is rounded once.
  Widened,
};

bool is_autocasting();

/// `x`, which may be undefined, as this thread's autocast hands it to an operation of that class.
Tensor autocast_input(const Tensor& x, Precision precision);

/// The half type for each DeviceType on which autocast is enabled.
using AutocastState = std::array<std::optional<DType>, 3>;
AutocastState autocast_state();

/// Suspends this thread's autocast while it lives.
class WithoutAutocast {
 public:
  WithoutAutocast();
  WithoutAutocast(const WithoutAutocast&) = delete;
  WithoutAutocast& operator=(const WithoutAutocast&) = delete;
  ~WithoutAutocast();

 private:
  AutocastState outer_;
};

/// Puts an earlier state in its place.
class AutocastAs : WithoutAutocast {
 public:
  explicit AutocastAs(const AutocastState& state);
  ~AutocastAs();
};

}  // namespace sievegrad::detail
