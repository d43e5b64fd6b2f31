#include "progress.h"

#include <fmt/core.h>

#include <utility>

namespace sievegrad::cli {

void Progress::step(std::int64_t epoch, std::int64_t steps_done, double loss) {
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

void Progress::epoch(std::int64_t epoch, double loss, double accuracy, double seconds) {
  erase_bar();
  console_.err << fmt::format("epoch {:>{}}/{}  loss {:.4f}  test accuracy {:.2f} %  {:.2f} s",
                              epoch, std::to_string(epochs_).size(), epochs_, loss, 100 * accuracy,
                              seconds)
               << std::endl;
}

void Progress::erase_bar() {
  if (std::exchange(bar_shown_, false)) console_.err << "\r\033[K";
}

}  // namespace sievegrad::cli
