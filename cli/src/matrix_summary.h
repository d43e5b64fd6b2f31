#pragma once

#include <sievegrad/core/tensor.h>

#include <nlohmann/json.hpp>

namespace sievegrad::cli {

/// Any tensor's type, count and sum. `in_full`, a matrix also gets its rows' lengths, how full its
/// blocks would be, and its bytes in each layout. The cost follows the stored entries.
nlohmann::ordered_json summary_of(const Tensor& x, bool in_full);

std::string summary_text(const nlohmann::ordered_json& summary);
/// The type and the count, on one line.
std::string summary_line(const nlohmann::ordered_json& summary);

}  // namespace sievegrad::cli
