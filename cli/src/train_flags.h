#pragma once

#include "flags.h"
#include "train.h"

namespace sievegrad::cli {

/// Once the command is parsed, `settings` holds its flags and the model's defaults.
void add_train_options(CLI::App& command, TrainSettings& settings);

}  // namespace sievegrad::cli
