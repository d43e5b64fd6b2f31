#pragma once

#include <string>

#include "train.h"

namespace sievegrad::cli {

std::string as_text(const TrainResult& result);
std::string as_json(const TrainResult& result);

}  // namespace sievegrad::cli
