#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/compute_optimizer.h>

#include <cstdio>
#include <cstdlib>
#include <map>

#include "folded.h"

namespace sievegrad::detail {

/// The checks that a device runs between two waits.
struct CheckRound {
  std::atomic<bool> has_failed = false;
  FailedCheck failure{};  ///< It is written before `has_failed`.
};

namespace compute {
namespace {

using SharedRound = std::shared_ptr<CheckRound>;

struct OpenRounds {
  static OpenRounds& instance();

  /// Waits, and returns the round that has ended, if one was open.
  SharedRound close(Device device) {
    const std::lock_guard lock(mutex);
    SharedRound round = std::exchange(by_gpu[device.index()], nullptr);
    if (!round) return round;
    if (const std::optional<FailedCheck> failed = backend(device).take_failed_check()) {
      round->failure = *failed;
      round->has_failed = true;
    }
    return round;
  }

  Mutex mutex;
  std::map<int, SharedRound> by_gpu;
  pid_t process = getpid();
};

thread_local int harmless_scopes = 0;
/// By GPU, the latest round in which this thread queued a check, until it has raised its error.
thread_local std::map<int, SharedRound> own_rounds;
thread_local Int raised_count = 0;
thread_local SharedRound latest_raised;

[[noreturn]] void raise(FailedCheck failed) {
  failed.remark =
      " A GPU reports this late: optimizer steps since that call were skipped, and gradients must "
      "be cleared.";
  const ErrorScope not_the_waiting_operation("");
  const ErrorScope scope(failed.check.operation.data());
  failed.check.raise(failed);
  fail<ValueError>("a check has failed.");
}

[[noreturn]] void raise_here(const SharedRound& round) {
  ++raised_count;
  latest_raised = round;
  raise(round->failure);
}

/// For a failure that another thread's wait has found.
void raise_own_failure(Device device) {
  SharedRound& own = own_rounds[device.index()];
  if (own && own->has_failed) raise_here(std::exchange(own, nullptr));
}

void warn_of_unraised_failures() {
  OpenRounds& rounds = OpenRounds::instance();
  if (rounds.process != getpid()) return;
  for (const auto& entry : std::map(rounds.by_gpu)) {
    try {
      const SharedRound round = rounds.close(Device(DeviceType::Cuda, entry.first));
      if (round && round->has_failed) raise(round->failure);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "sievegrad: warning: nothing waited for this error: %s\n", error.what());
    }
  }
}

OpenRounds& OpenRounds::instance() {
  static constinit Once<OpenRounds> only;  // Outlives every tensor.
  return only.get([] {
    // CUDA has started by now, so this runs before it shuts down.
    std::atexit(warn_of_unraised_failures);
    return new OpenRounds;
  });
}

bool may_have_checks(Device device) { return !device.is_cpu() && defers_checks(device); }

}  // namespace

RangeCheck of_this_operation(RangeCheck check, const Shape& shape) {
  ErrorScope::current().copy(check.operation.data(), check.operation.size() - 1);
  check.shape = shape;
  return check;
}

void queue_check(Device device, const std::function<void()>& launch) {
  OpenRounds& rounds = OpenRounds::instance();
  const std::lock_guard lock(rounds.mutex);
  raise_own_failure(device);
  launch();
  SharedRound& open = rounds.by_gpu[device.index()];
  if (!open) open = std::make_shared<CheckRound>();
  own_rounds[device.index()] = open;
}

Array check_later(const RangeCheck& check, const Array& x) {
  const Array in = contiguous(x);
  Array out = is_floating_point(x.dtype()) ? Array() : empty(x.shape(), int64, x.device());
  queue_check(x.device(), [&] {
    backend(x.device()).check_range(of_this_operation(check, x.shape()), in.view(), view_of(out));
  });
  return out;
}

void raise_failed_check(Device device) {
  if (!may_have_checks(device)) return;
  raise_own_failure(device);
  if (!backend(device).has_open_checks()) return;
  // Steps that were asked for until now must see the failure.
  StepQueue::flush_open();
  const SharedRound round = OpenRounds::instance().close(device);
  raise_own_failure(device);
  if (round && round->has_failed) raise_here(round);
}

Int count_raised_checks() { return raised_count; }

void raise_latest_check() { raise(latest_raised->failure); }

Array unless_failed(const Array& x, ArrayOrNumber otherwise) {
  if (!may_have_checks(x.device()) || !backend(x.device()).has_open_checks()) return x;
  const Array passed = empty({}, boolean, x.device());
  backend(x.device()).checks_passed(passed.view());
  return where(passed.broadcast(x.shape()), x, otherwise);
}

void note_open_checks(const Array& gradient, const std::shared_ptr<const CheckRound>& earlier) {
  const Device device = gradient.device();
  if (!may_have_checks(device)) return;
  std::shared_ptr<const CheckRound>& noted = gradient.storage().unchecked_round;
  if (earlier && earlier->has_failed) {
    noted = earlier;
  } else if (const SharedRound& own = own_rounds[device.index()]; own && own->has_failed) {
    noted = own;
  } else {
    OpenRounds& rounds = OpenRounds::instance();
    const std::lock_guard lock(rounds.mutex);
    noted = rounds.by_gpu[device.index()];
  }
}

void refuse_spoiled_gradient(const Array& gradient) {
  if (!may_have_checks(gradient.device())) return;
  raise_own_failure(gradient.device());
  const std::shared_ptr<const CheckRound>& round = gradient.storage().unchecked_round;
  if (!round || !round->has_failed) return;
  fail<AutogradError>(
      "a gradient was computed before the GPU reported a bad {} in {}, and may follow from it. "
      "Call "
      "zero_grad() after that error.",
      round->failure.check.what, round->failure.check.operation.data());
}

void check_before_write(Device device) {
  if (!device.is_cpu() && harmless_scopes == 0) raise_failed_check(device);
}

HarmlessWrites::HarmlessWrites() { ++harmless_scopes; }

HarmlessWrites::~HarmlessWrites() { --harmless_scopes; }

}  // namespace compute
}  // namespace sievegrad::detail
