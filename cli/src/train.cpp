#include "train.h"

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include <chrono>
#include <cmath>

namespace sievegrad::cli {

TrainResult train(const TrainSettings& settings, const Console& console) {
  TrainResult result;
  result.device = settings.device;
  manual_seed(settings.seed);
  const bool takes_images = settings.model == "mlp" || settings.model == "cnn";
  (takes_images ? train_images : train_graph)(settings, console, result);
  return result;
}

Layout layout_named(const std::optional<std::string>& name) {
  return name == "coo" ? sparse_coo : name == "csc" ? sparse_csc : sparse_csr;
}

void check_loss(double loss, const std::function<std::string()>& where) {
  if (std::isfinite(loss)) return;
  throw ValueError(fmt::format("the loss became {} {}, so training stopped. Lower --lr.",
                               std::isnan(loss) ? "NaN" : "infinite", where()));
}

void count_memory(const Tensors& parameters, optim::Optimizer& optimizer, TrainResult& result) {
  for (const Tensor& parameter : parameters) {
    const optim::State& state = optimizer.state(parameter);
    const std::int64_t value_size = element_size(parameter.dtype());
    const std::int64_t companions = 1 + std::ssize(state.tensors);  // The gradient, and the state.
    result.stored_parameters += parameter.nnz();
    result.dense_parameters += parameter.numel();
    result.stored_bytes += parameter.nbytes() + companions * parameter.nnz() * value_size;
    if (state.born.defined()) result.stored_bytes += state.born.flat_values().nbytes();
    result.dense_bytes += (1 + companions) * parameter.numel() * value_size;
  }
}

double timed(TrainResult& result, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  if (!result.device.is_cpu()) cuda::synchronize(result.device);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  result.train_seconds += elapsed.count();
  return elapsed.count();
}

}  // namespace sievegrad::cli
