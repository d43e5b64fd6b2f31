#pragma once

#include <string>

#include "train.h"

namespace sievegrad::cli {

std::string as_text(const TrainResult& result);
std::string as_json(const TrainResult& result);
/// A page with the curves and each layer's pattern.
std::string as_html(const TrainSettings& settings, const Task& task, const TrainResult& result);

}  // namespace sievegrad::cli
