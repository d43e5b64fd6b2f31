#pragma once

#include <sievegrad/core/detail/view.h>

#include <optional>
#include <string_view>

namespace sievegrad::detail {

struct FailedCheck;

/// A check that every element lies in a range, whose failure the host learns at its next wait. A
/// backend reads only the range, and hands the rest back, so the texts must be literals.
struct RangeCheck {
  Int size = 0;  ///< Integers must be from 0 up to this.
  /// Floating numbers must be from `low` to `high`.
  double low = 0;
  double high = 0;

  void (*raise)(const FailedCheck&) = nullptr;
  std::string_view what{};
  std::string_view advice{};
  std::array<char, 48> operation{};
  Shape shape{};
};

/// The first element that failed, of the first check that did.
struct FailedCheck {
  RangeCheck check;
  Int position = 0;
  Int integer = 0;
  double real = 0;
  std::string_view remark{};  ///< It ends the error's message.
};

}  // namespace sievegrad::detail

// A device that `is_asynchronous` has these. From a failure until it is taken, its optimizer steps
// change nothing.
#define SIEVEGRAD_CHECK_KERNELS(KERNEL)                                                  \
  /* For integers, `out` gets them in int64, with 0 for each that fails. For floating */ \
  /* numbers it has no data. */                                                          \
  KERNEL(void check_range(const RangeCheck& check, const View& in, const View& out))     \
  /* Whether some check was queued after the last `take_failed_check`. */                \
  KERNEL(bool has_open_checks())                                                         \
  /* One bool: whether all of those have passed. */                                      \
  KERNEL(void checks_passed(const View& out))                                            \
  /* Waits for the open checks, if there are any. */                                     \
  KERNEL(std::optional<FailedCheck> take_failed_check())
