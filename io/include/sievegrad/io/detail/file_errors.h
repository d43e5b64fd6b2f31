#pragma once

// Errors about what a file holds.

#include <sievegrad/core/error.h>

#include <string>
#include <string_view>

namespace sievegrad::detail {

[[noreturn]] void blame_file(const std::string& name, const Error& error);

/// Returns what `build` makes of what the file `name` holds, and blames any refusal on that file.
auto blaming_file(const std::string& name, const auto& build) {
  try {
    return build();
  } catch (const IoError&) {
    throw;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    blame_file(name, error);
  }
}

/// A field in quotes, cut short, with control characters and bytes that are not UTF-8 replaced.
std::string in_quotes(std::string_view field, std::size_t longest = 40);

}  // namespace sievegrad::detail
