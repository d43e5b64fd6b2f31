#include "gil.h"

#include <pthread.h>

#include <thread>

namespace sievegrad::python {
namespace {

// Both counts are guarded by the GIL.
int unlocked_threads = 0;
int waiting_threads = 0;
thread_local bool is_unlocked = false;

}  // namespace

Unlocked::Unlocked(bool worthwhile) {
  // Keeping the GIL while a thread waits ensures that its turn comes.
  if (!worthwhile || waiting_threads > 0) return;
  ++unlocked_threads;
  is_unlocked = true;
  state_ = PyEval_SaveThread();
}

// A daemon thread that asks for the GIL while Python exits is ended by unwinding through here.
Unlocked::~Unlocked() noexcept(false) {
  if (state_ == nullptr) return;
  PyEval_RestoreThread(state_);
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
    PyEval_RestoreThread(state);
  }
  --waiting_threads;
}

bool any_thread_is_unlocked() { return unlocked_threads > 0; }

void forget_other_threads_after_fork() {
  pthread_atfork(nullptr, nullptr, [] { unlocked_threads = waiting_threads = 0; });
}

std::shared_ptr<py::object> shared_reference(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

}  // namespace sievegrad::python
