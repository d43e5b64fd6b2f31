#pragma once

#include <sievegrad/nn/module.h>
#include <sievegrad/nn/optimizer.h>

#include <optional>
#include <string>
#include <vector>

#include "console.h"

namespace sievegrad::cli {

/// What is unset or empty takes the model's own default.
struct TrainSettings {
  std::string model = "mlp";
  std::optional<std::string> data;
  std::vector<std::int64_t> hidden;
  std::optional<double> sparsity;
  std::optional<std::string> layout;
  std::string rewire = "none";
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> batch;
  std::optional<double> lr;
  std::uint64_t seed = 0;
  std::string device = "cpu";
};

struct TrainResult {
  double test_accuracy = 0;
  std::vector<double> losses;  ///< The mean of each epoch.
  double train_seconds = 0;    ///< Steps only: no reading or testing.
  std::int64_t stored_parameters = 0;
  std::int64_t dense_parameters = 0;
  /// Of values, indices, gradients and the optimizer's state.
  std::int64_t stored_bytes = 0;
  std::int64_t dense_bytes = 0;
  Device device;
};

TrainResult train(const TrainSettings& settings, const Console& console);

// The models, which train on `result.device` and fill in the rest.
void train_images(const TrainSettings& settings, const Console& console, TrainResult& result);
void train_graph(const TrainSettings& settings, const Console& console, TrainResult& result);

// What they share.
/// CSR if it is unset.
Layout layout_named(const std::optional<std::string>& name);
/// Stops the run if the loss is NaN or infinite.
void check_loss(double loss, const std::function<std::string()>& where);
void count_memory(const Tensors& parameters, optim::Optimizer& optimizer, TrainResult& result);
/// Runs `work`, and adds the time that it took on the device to the result's.
double timed(TrainResult& result, const std::function<void()>& work);

}  // namespace sievegrad::cli
