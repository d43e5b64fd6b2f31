#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "console.h"
#include "image_data.h"

namespace sievegrad::cli {

struct TrainSettings {
  std::string model = "mlp";
  std::string data = fashion_mnist_folder;
  std::vector<std::int64_t> hidden{1024, 1024};
  double sparsity = 0.9;
  std::string layout = "csr";
  std::string rewire = "none";
  std::int64_t epochs = 10;
  std::int64_t batch = 256;
  double lr = 2e-3;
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

}  // namespace sievegrad::cli
