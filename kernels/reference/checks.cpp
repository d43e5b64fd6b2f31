#include <utility>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {

void ReferenceBackend::check_range(const RangeCheck& check, const View& in, const View& out) {
  has_open_checks_ = true;
  with_type(in.dtype, [&]<class T>(T) {
    for (Int i = 0; i < in.numel(); ++i) {
      const auto value = +widen(in.as<T>()[i]);
      using Number = decltype(value);
      FailedCheck found{check, i};
      bool passes = true;
      if constexpr (std::is_integral_v<Number>) {
        found.integer = value;
        passes = found.integer >= 0 && found.integer < check.size;
        out.as<Int>()[i] = passes ? found.integer : 0;
      } else {
        found.real = value;
        passes = value >= Number(check.low) && value <= Number(check.high);
      }
      if (!passes && !failed_check_) failed_check_ = found;
    }
  });
}

bool ReferenceBackend::has_open_checks() { return has_open_checks_; }

void ReferenceBackend::checks_passed(const View& out) { *out.as<bool>() = !failed_check_; }

std::optional<FailedCheck> ReferenceBackend::take_failed_check() {
  has_open_checks_ = false;
  return std::exchange(failed_check_, std::nullopt);
}

}  // namespace sievegrad::detail
