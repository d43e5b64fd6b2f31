#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <utility>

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

  void step(std::int64_t epoch, std::int64_t steps_done, double loss) {
    constexpr std::int64_t width = 30;
    const auto now = std::chrono::steady_clock::now();
    if (!console_.err_is_terminal || steps_per_epoch_ == 1) return;
    if (bar_shown_ && now - last_drawn_ < std::chrono::milliseconds(50)) return;
    last_drawn_ = now;
    bar_shown_ = true;
    console_.err << fmt::format("\repoch {}/{}  [{:<{}}] {}/{}  loss {:.4f}\033[K", epoch, epochs_,
                                std::string(width * steps_done / steps_per_epoch_, '#'), width,
                                steps_done, steps_per_epoch_, loss)
                 << std::flush;
  }

  void epoch(std::int64_t epoch, double loss, double accuracy, double seconds) {
    erase_bar();
    console_.err << fmt::format("epoch {:>{}}/{}  loss {:.4f}  test accuracy {:.2f} %  {:.2f} s",
                                epoch, std::to_string(epochs_).size(), epochs_, loss,
                                100 * accuracy, seconds)
                 << std::endl;
  }

 private:
  void erase_bar() {
    if (std::exchange(bar_shown_, false)) console_.err << "\r\033[K";
  }

  const Console& console_;
  std::int64_t epochs_;
  std::int64_t steps_per_epoch_;
  std::chrono::steady_clock::time_point last_drawn_;
  bool bar_shown_ = false;
};

}  // namespace sievegrad::cli
