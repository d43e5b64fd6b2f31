#pragma once

#include <sievegrad/kernels/generator.h>

#include <array>
#include <chrono>
#include <csignal>

#include "train.h"

namespace sievegrad::cli {

/// How far a run has come.
struct RunState {
  /// The one that is running, from 1.
  std::int64_t epoch() const { return std::ssize(result.losses) + 1; }

  TrainResult result;
  // Within that epoch.
  std::int64_t steps = 0;
  std::int64_t examples = 0;
  double loss_sum = 0;
  RngState epoch_start;
};

/// A signal stopped the run, which was saved.
struct Interrupted : std::runtime_error {
  Interrupted(const std::string& message, int number) : runtime_error(message), signal(number) {}
  int signal;
};

/// While it lives, Ctrl-C, SIGTERM and SIGHUP are only noted, however often they come: `timeout`
/// sends its signal twice.
class DeferredStops {
 public:
  DeferredStops();
  DeferredStops(const DeferredStops&) = delete;
  DeferredStops& operator=(const DeferredStops&) = delete;
  ~DeferredStops();

 private:
  std::array<struct sigaction, 3> outer_handlers_{};
};

/// Keeps the file that --checkpoint names, and without that flag does nothing.
class Checkpoints {
 public:
  /// With --resume, brings `task` and `run` to where the file has them.
  Checkpoints(const TrainSettings& settings, const Task& task, RunState& run,
              const Console& console);

  void save();
  /// Saves if it is time to, or if a signal has come, and then throws Interrupted.
  void after_step();

 private:
  void resume(const io::Value& saved, const Console& console);

  const TrainSettings& settings_;
  const Task& task_;
  RunState& run_;
  std::string path_;
  std::string data_;
  std::chrono::steady_clock::time_point last_saved_ = std::chrono::steady_clock::now();
  std::optional<DeferredStops> stops_;
};

}  // namespace sievegrad::cli
