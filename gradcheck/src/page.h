#pragma once

#include <sievegrad/gradcheck/gradcheck.h>

namespace sievegrad::detail {

/// The first input's pattern and those with failures, and a table of the failures.
std::string html_pictures(const autograd::GradcheckReport& report);

}  // namespace sievegrad::detail
