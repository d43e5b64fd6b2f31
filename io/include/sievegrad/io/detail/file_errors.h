#pragma once

// Errors about what a file holds.

#include <functional>
#include <string>
#include <string_view>

namespace sievegrad::detail {

/// Runs `build` on what the file `name` holds, and blames any refusal on that file.
void blaming_file(const std::string& name, const std::function<void()>& build);

/// A field in quotes, cut short, with control characters and bytes that are not UTF-8 replaced.
std::string in_quotes(std::string_view field, std::size_t longest = 40);

}  // namespace sievegrad::detail
