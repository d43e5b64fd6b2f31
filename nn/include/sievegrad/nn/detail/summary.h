#pragma once

// `summary` for any tree of named tensors, such as a Python module.

#include <sievegrad/nn/summary.h>

namespace sievegrad::detail {

struct SummarisedModel {
  std::vector<std::string> layers;  ///< In the order of the rows.
  nn::NamedTensors parameters;
  nn::NamedTensors buffers;
  std::function<void()> forward;
  /// The innermost layer that is running.
  std::function<std::string()> running_layer;
};

Summary summarise(const SummarisedModel& model);

/// `outputs` adds a column, with a text for each layer that it names.
std::string summary_table(const Summary& summary,
                          const std::map<std::string, std::string>& outputs);

}  // namespace sievegrad::detail
