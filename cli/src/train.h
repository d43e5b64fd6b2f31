#pragma once

#include <sievegrad/data/data_loader.h>
#include <sievegrad/distributed/data_parallel.h>
#include <sievegrad/io/checkpoint.h>
#include <filesystem>

#include <optional>
#include <string>
#include <vector>

#include "command_line.h"
#include "ranks.h"

namespace sievegrad::cli {

/// The flags, with the model's own defaults filled in.
struct TrainSettings {
  std::string model = "mlp";
  std::string data{};
  std::vector<std::int64_t> hidden{};
  double sparsity = 0;
  Layout layout = sparse_csr;
  std::int64_t epochs = 0;
  std::int64_t batch = 0;  ///< 0 where a step takes all the data.
  double lr = 0;
  std::optional<Shape> blocksize{};
  std::string rewire = "none";
  std::uint64_t seed = 0;
  Device device{};
  std::optional<std::string> test_data{};
  std::optional<std::string> checkpoint{};
  double checkpoint_seconds = 60;
  bool resume = false;
  std::optional<std::string> report{};
  Ranks ranks{};
};

/// The flags that decide a run's result, but for --epochs and the data, with their values.
std::vector<std::pair<std::string, std::string>> deciding_flags(const TrainSettings& settings);

struct TestScore {
  std::int64_t epoch;
  double accuracy;
};

struct TrainResult {
  std::vector<double> losses;  ///< The mean of each epoch.
  std::vector<TestScore> tests;
  double train_seconds = 0;  ///< Steps only: no reading, testing or saving.
  std::int64_t stored_parameters = 0;
  std::int64_t dense_parameters = 0;
  /// Of values, indices, gradients and the optimizer's state.
  std::int64_t stored_bytes = 0;
  std::int64_t dense_bytes = 0;
  Device device;
  int ranks = 1;
  /// Of the first rank, over `steps_sent` steps: those since the run was last started.
  distributed::Traffic traffic;
  std::int64_t steps_sent = 0;
};

TrainResult train(const TrainSettings& settings, const Console& console);

using Logits = std::function<Tensor(const Tensor& inputs)>;

/// A classifier with its data, ready to be stepped.
struct Task {
  /// `rows` are the inputs and the labels.
  Task(const Tensors& rows, const data::DataLoaderOptions& options)
      : batches(rows, options), examples(rows[1].size(0)), batch_size(options.batch_size) {}
  io::Training training() const {
    return {model.get(), optimizer.get(), rates.get(), rewiring.get()};
  }

  data::DataLoader batches;  ///< This rank's part of each.
  std::int64_t examples;
  std::int64_t batch_size;
  std::shared_ptr<nn::Module> model;
  std::unique_ptr<optim::Optimizer> optimizer;
  std::unique_ptr<optim::lr_scheduler::LRScheduler> rates;  ///< May be null, as may `rewiring`.
  std::unique_ptr<sparsity::Schedule> rewiring;
  std::optional<distributed::DataParallel> parallel;  ///< Under mpirun.
  Logits logits;
  /// On the test data. It runs in evaluation mode.
  std::function<double()> accuracy;
  std::int64_t epochs_between_tests = 1;
  Tensors data;         ///< What it trains on, as it was read: a checkpoint records its checksum.
  Tensor sparse_input;  ///< For the report: the graph or the features, if there are such.
};

Task image_task(const TrainSettings& settings);
Task graph_task(const TrainSettings& settings);
Task linear_task(const TrainSettings& settings, const Console& console);
/// The test data that goes with a LIBSVM file of training data, if there is any.
std::optional<std::string> test_file_beside(const std::filesystem::path& file);

std::string as_text(const TrainResult& result);
std::string as_json(const TrainResult& result);
/// A page with the curves and each layer's pattern.
std::string as_html(const TrainSettings& settings, const Task& task, const TrainResult& result);

// What tasks share.
/// Stops the run if the loss is not finite, since its last step has no later loss to show that.
double count_right(const Tensor& logits, const Tensor& labels);
std::function<double()> accuracy_on(const Tensor& inputs, const Tensor& labels,
                                    const Logits& logits, std::int64_t batch_size);

}  // namespace sievegrad::cli
