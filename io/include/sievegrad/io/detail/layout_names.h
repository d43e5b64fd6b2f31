#pragma once

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/layout.h>
#include <sievegrad/io/detail/file_errors.h>

namespace sievegrad::detail {

/// The reverse of `to_string`, for names that files hold.
inline Layout layout_named(std::string_view name) {
  for (std::uint8_t number = 0;; ++number) {
    const std::string known = to_string(static_cast<Layout>(number));
    if (known == "unknown") fail<LayoutError>("there is no layout {}.", in_quotes(name));
    if (known == name) return static_cast<Layout>(number);
  }
}

}  // namespace sievegrad::detail
