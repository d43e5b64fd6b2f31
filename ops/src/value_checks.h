#pragma once

#include <sievegrad/core/tensor.h>

#include <string_view>

namespace sievegrad::detail {

/// Refuses a stored, present entry that is NaN or outside the closed range. A GPU raises the error
/// at its next wait, so the texts must be literals. `rule` says what the entries must be.
void check_values(const Tensor& x, double low, double high, std::string_view rule,
                  std::string_view advice = {});

}  // namespace sievegrad::detail
