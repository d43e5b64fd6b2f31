#include <fmt/core.h>
#include <sievegrad/core/detail/metric_prefix.h>
#include <sievegrad/kernels/detail/timing.h>
#include <sievegrad/kernels/runtime.h>

#include <nlohmann/json.hpp>

#include "train.h"

namespace sievegrad::cli {
namespace {

using detail::readable_bytes;

std::int64_t bytes_per_step(const TrainResult& result) {
  return result.traffic.steps / std::max<std::int64_t>(result.steps_sent, 1);
}

std::string traffic_line(const TrainResult& result) {
  if (result.ranks == 1 || result.steps_sent == 0) return "";
  return fmt::format(
      "\nranks          {}, each sending {} in a step, and {} to rewire since the launch",
      result.ranks, readable_bytes(bytes_per_step(result)),
      readable_bytes(result.traffic.rewiring));
}

}  // namespace

std::string as_text(const TrainResult& result) {
  return fmt::format(
      "test accuracy  {:.2f} %\n"
      "training time  {:.2f} s on {}\n"
      "parameters     {} stored; dense would store {}\n"
      "memory         {} of weights, gradients and optimizer state; dense would take {}{}",
      100 * result.tests.back().accuracy, result.train_seconds,
      detail::describe_device(result.device), result.stored_parameters, result.dense_parameters,
      readable_bytes(result.stored_bytes), readable_bytes(result.dense_bytes),
      traffic_line(result));
}

std::string as_json(const TrainResult& result) {
  return nlohmann::json{{"test_accuracy", result.tests.back().accuracy},
                        {"loss", result.losses},
                        {"train_seconds", result.train_seconds},
                        {"stored_parameters", result.stored_parameters},
                        {"dense_parameters", result.dense_parameters},
                        {"stored_bytes", result.stored_bytes},
                        {"dense_bytes", result.dense_bytes},
                        {"device", to_string(result.device)},
                        {"ranks", result.ranks},
                        {"bytes_per_step", bytes_per_step(result)},
                        {"rewiring_bytes", result.traffic.rewiring},
                        {"threads", get_num_threads()},
                        {"simd", simd_target()}}
      .dump();
}

}  // namespace sievegrad::cli
