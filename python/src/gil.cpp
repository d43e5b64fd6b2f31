#include "gil.h"

#include <pthread.h>
#include <sievegrad/core/detail/interrupt.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace sievegrad::python {
namespace {

// Both counts are guarded by the GIL.
int unlocked_threads = 0;
int waiting_threads = 0;
thread_local bool is_unlocked = false;
std::atomic<std::thread::id> exiting_thread;

// Not inlined, since unwinding runs no destructors in a function that is noexcept.
[[gnu::noinline]] void restore(PyThreadState* state) {
  const ParkAtExit parking;
  PyEval_RestoreThread(state);
}

/// Python only notes a signal when it comes. This runs its handler, which may raise.
void run_signal_handlers() {
  const Relocked locked;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

ParkAtExit::~ParkAtExit() {
  while (Py_IsInitialized() == 0 && std::this_thread::get_id() != exiting_thread) pause();
}

[[gnu::noinline]] HeldGil::HeldGil() {
  const ParkAtExit parking;
  state_ = PyGILState_Ensure();
}

HeldGil::~HeldGil() {
  ParkAtExit{};
  PyGILState_Release(state_);
}

Unlocked::Unlocked(bool worthwhile) {
  // Keeping the GIL while a thread waits ensures that its turn comes.
  if (!worthwhile || waiting_threads > 0) return;
  ++unlocked_threads;
  is_unlocked = true;
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  if (state_ == nullptr) return;
  restore(state_);
  is_unlocked = false;
  --unlocked_threads;
}

Relocked::Relocked() : was_unlocked_(std::exchange(is_unlocked, false)) {
  if (was_unlocked_) --unlocked_threads;
}

Relocked::~Relocked() {
  if (was_unlocked_) ++unlocked_threads;
  is_unlocked = was_unlocked_;
}

void wait_for_other_threads() {
  ++waiting_threads;
  while (unlocked_threads > 0) {
    PyThreadState* state = PyEval_SaveThread();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    restore(state);
  }
  --waiting_threads;
}

bool any_thread_is_unlocked() { return unlocked_threads > 0; }

void watch_for_fork_and_exit() {
  py::module_::import("atexit").attr("register")(
      py::cpp_function([] { exiting_thread = std::this_thread::get_id(); }));
  pthread_atfork(nullptr, nullptr, [] { unlocked_threads = waiting_threads = 0; });
  detail::set_interrupt_check(run_signal_handlers);
}

std::shared_ptr<py::object> shared_reference(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const HeldGil gil;
            delete held;
          }};
}

}  // namespace sievegrad::python
