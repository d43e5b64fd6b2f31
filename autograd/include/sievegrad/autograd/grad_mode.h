#pragma once

// Grad mode, which decides whether operations are recorded for backward. Each thread has its own.

#pragma GCC visibility push(default)
namespace sievegrad {

/// Whether operations on this thread are recorded for backward.
bool is_grad_enabled();
/// Turns recording on or off for this thread.
void set_grad_enabled(bool enabled);

/// Sets this thread's grad mode while it lives.
class GradModeGuard {
 public:
  [[nodiscard]] explicit GradModeGuard(bool enabled) { set_grad_enabled(enabled); }
  GradModeGuard(const GradModeGuard&) = delete;
  GradModeGuard& operator=(const GradModeGuard&) = delete;
  ~GradModeGuard() { set_grad_enabled(outer_); }

 private:
  bool outer_ = is_grad_enabled();
};

/// Records nothing on this thread while it lives.
class NoGradGuard : public GradModeGuard {
 public:
  [[nodiscard]] NoGradGuard() : GradModeGuard(false) {}
};

}  // namespace sievegrad
#pragma GCC visibility pop
