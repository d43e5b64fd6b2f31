#pragma once

#include <fmt/core.h>
#include <sievegrad/core/error.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace sievegrad::detail {

/// Names the errors thrown while it lives. The outermost scope wins, because that is the operation
/// which the user called. An empty name suspends naming, for calls back into the user's code.
class ErrorScope {
 public:
  explicit ErrorScope(std::string_view name);
  ErrorScope(const ErrorScope&) = delete;
  ErrorScope& operator=(const ErrorScope&) = delete;
  ~ErrorScope();

  /// The name that an error would get now.
  static std::string_view current();

 private:
  std::string_view outer_;
};

std::string error_message(std::string_view format, fmt::format_args arguments);

/// Shapes, dtypes, layouts and devices print through their own `to_string`.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_convertible_v<const T&, std::string_view>) {
    return (value);
  } else {
    return to_string(value);
  }
}

/// Throws `Kind` with the message "operation: text". Say what was received, and the way out.
template <class Kind, class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view format,
                                                 const Arguments&... arguments) {
  throw Kind([format](const auto&... printed) {
    return error_message(format, fmt::make_format_args(printed...));
  }(printable(arguments)...));
}

}  // namespace sievegrad::detail
