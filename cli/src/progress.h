#pragma once

#include <chrono>
#include <cstdint>

#include "command_line.h"

namespace sievegrad::cli {

/// A line for each epoch and, on a terminal, a bar for the one that is running.
class Progress {
 public:
  Progress(const Console& console, std::int64_t epochs, std::int64_t steps_per_epoch)
      : console_(console), epochs_(epochs), steps_per_epoch_(steps_per_epoch) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases the bar, so that an error starts on a clean line.
  ~Progress() { erase_bar(); }

  void step(std::int64_t epoch, std::int64_t steps_done, double loss);
  void epoch(std::int64_t epoch, double loss, double accuracy, double seconds);

 private:
  void erase_bar();

  const Console& console_;
  std::int64_t epochs_;
  std::int64_t steps_per_epoch_;
  std::chrono::steady_clock::time_point last_drawn_;
  bool bar_shown_ = false;
};

}  // namespace sievegrad::cli
