#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/unknown_sizes.h>

namespace sievegrad::detail {
namespace {

thread_local std::string_view current_operation;

}  // namespace

ErrorScope::ErrorScope(std::string_view name) : outer_(current_operation) {
  if (outer_.empty() || name.empty()) current_operation = name;
}

ErrorScope::~ErrorScope() { current_operation = outer_; }

std::string_view ErrorScope::current() { return current_operation; }

std::string error_message(std::string_view format, fmt::format_args arguments) {
  std::string text = fmt::vformat(format, arguments);
  if (uses_placeholders()) {
    text += " An operand has a size that the meta device cannot know, which counts as 0 here.";
  }
  return current_operation.empty() ? text : fmt::format("{}: {}", current_operation, text);
}

}  // namespace sievegrad::detail
