#pragma once

// Long calls run without the GIL. Two things must not overlap with one: replacing what a tensor's
// handle points to, and the garbage collector's look at who owns a graph.

#include <sievegrad/core/detail/unknown_sizes.h>
#include "casters.h"

namespace sievegrad::python {

/// Python ends a daemon thread that asks for the GIL during exit by unwinding its stack, which
/// would abort the process at our first destructor. Such a thread sleeps here for good instead.
struct ParkAtExit {
  ~ParkAtExit();
};

/// Holds the GIL while it lives.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil();

 private:
  PyGILState_STATE state_;
};

/// Releases the GIL while it lives, if `worthwhile`.
class Unlocked {
 public:
  explicit Unlocked(bool worthwhile = true);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_ = nullptr;
};

/// Holds the GIL while it lives, for a call back into Python from any code.
class Relocked {
 public:
  Relocked();
  Relocked(const Relocked&) = delete;
  Relocked& operator=(const Relocked&) = delete;
  ~Relocked();

 private:
  HeldGil gil_;
  bool was_unlocked_;
};

/// Returns, holding the GIL, once no thread is inside the library without it.
void wait_for_other_threads();
bool any_thread_is_unlocked();
void watch_for_fork_and_exit();

/// A reference that any thread may drop.
std::shared_ptr<py::object> shared_reference(py::object object);

/// Releasing the GIL costs more than a small operation, above all when another thread takes it.
inline constexpr Int long_call_elements = 4096;

inline bool is_long(const Tensor& x) {
  // In a trace, reading the sizes would fix them.
  return x.defined() && detail::active_tracer() == nullptr && detail::unknown_dims(x).none() &&
         x.numel() >= long_call_elements;
}
inline bool is_long(const Operand& x) { return is_long(x.tensor()); }
inline bool is_long(const Tensors& /*several*/) { return true; }
template <class Other>
bool is_long(const Other& /*setting*/) {
  return false;
}

/// `function`, run without the GIL if an argument is large.
template <class Result, class... Arguments>
auto unlocking(Result (*function)(Arguments...)) {
  return [function](Arguments... arguments) -> Result {
    const Unlocked unlocked((is_long(arguments) || ...));
    return function(arguments...);
  };
}

}  // namespace sievegrad::python
