#include "train.h"

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include <cmath>

#include "progress.h"

namespace sievegrad::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// The output layer stays dense: it is small, and every class needs its inputs.
nn::Sequential build_mlp(const TrainSettings& settings, const ImageData& data, Device device) {
  nn::Sequential model;
  std::int64_t inputs = data.train.images.size(1);
  for (const std::int64_t width : settings.hidden) {
    if (settings.sparsity == 0) {
      model.append(nn::Linear(inputs, width, {.device = device}));
    } else {
      const nn::SparseLinear layer(inputs, width,
                                   {.sparsity = settings.sparsity,
                                    .layout = settings.layout == "csc" ? sparse_csc : sparse_csr,
                                    .device = device});
      if (layer.weight().nnz() == 0) {
        throw ValueError(
            fmt::format("--sparsity {} leaves no weight in a layer of {} by {}. Lower it.",
                        settings.sparsity, width, inputs));
      }
      model.append(layer);
    }
    model.append(nn::ReLU());
    inputs = width;
  }
  model.append(nn::Linear(inputs, data.classes, {.device = device}));
  return model;
}

/// Patterns settle for the last quarter of the run.
std::unique_ptr<sparsity::Schedule> build_rewiring(const std::string& rule, const nn::Module& model,
                                                   optim::Optimizer& optimizer,
                                                   std::int64_t steps) {
  const std::int64_t end_step = steps - steps / 4;
  const std::int64_t interval = std::clamp<std::int64_t>(end_step / 4, 1, 100);
  if (rule == "set") {
    return std::make_unique<sparsity::SET>(
        model, optimizer, sparsity::SETOptions{.interval = interval, .end_step = end_step});
  }
  if (rule == "rigl") {
    return std::make_unique<sparsity::RigL>(
        model, optimizer, sparsity::RigLOptions{.interval = interval, .end_step = end_step});
  }
  return nullptr;
}

[[noreturn]] void stop_diverged(double value, std::string_view where) {
  throw ValueError(fmt::format("the loss became {} {}, so training stopped. Lower --lr.",
                               std::isnan(value) ? "NaN" : "infinite", where));
}

double accuracy(nn::Module& model, const ImageData& data, std::int64_t batch_size) {
  const NoGradGuard no_grad;
  model.eval();
  double right = 0;
  for (const Tensors& batch :
       data::DataLoader({data.test.images, data.test.labels}, {.batch_size = batch_size})) {
    const Tensor logits = model(data.standardised(batch[0]));
    // The last step of a run has no later loss to show that it diverged.
    const double loss = cross_entropy(logits, batch[1]).item();
    if (!std::isfinite(loss)) stop_diverged(loss, "on the test data");
    right += sum(argmax(logits, 1) == batch[1]).item();
  }
  model.train();
  return right / static_cast<double>(data.test.labels.size(0));
}

void count_memory(const nn::Module& model, optim::Optimizer& optimizer, TrainResult& result) {
  for (const Tensor& parameter : model.parameters()) {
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

}  // namespace

TrainResult train(const TrainSettings& settings, const Console& console) {
  if (settings.sparsity == 0 && settings.rewire != "none") {
    throw ValueError("--rewire needs sparse layers. Give a --sparsity above 0, or drop --rewire.");
  }
  TrainResult result;
  result.device = settings.device;
  manual_seed(settings.seed);
  const ImageData data = read_image_data(settings.data, result.device);
  const data::DataLoader loader({data.train.images, data.train.labels},
                                {.batch_size = settings.batch, .shuffle = true});
  const std::int64_t steps = settings.epochs * loader.size();
  nn::Sequential model = build_mlp(settings, data, result.device);
  optim::Adam optimizer(model.parameters(), {.lr = settings.lr});
  optim::lr_scheduler::CosineAnnealingLR rates(optimizer, steps);
  const auto rewiring = build_rewiring(settings.rewire, model, optimizer, steps);

  Progress progress(console, settings.epochs, loader.size());
  for (std::int64_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    const Clock::time_point start = Clock::now();
    double total_loss = 0;
    std::int64_t step = 0;
    for (const Tensors& batch : loader) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model(data.standardised(batch[0])), batch[1]);
      const double value = loss.item();
      ++step;
      if (!std::isfinite(value))
        stop_diverged(value, fmt::format("at step {} of epoch {}", step, epoch));
      loss.backward();
      optimizer.step();
      rates.step();
      if (rewiring) rewiring->step();
      total_loss += value * static_cast<double>(batch[1].size(0));
      progress.step(epoch, step, value);
    }
    if (!result.device.is_cpu()) cuda::synchronize(result.device);
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    result.train_seconds += elapsed.count();
    result.losses.push_back(total_loss / static_cast<double>(data.train.labels.size(0)));
    result.test_accuracy = accuracy(model, data, std::max<std::int64_t>(settings.batch, 256));
    progress.epoch(epoch, result.losses.back(), result.test_accuracy, elapsed.count());
  }
  count_memory(model, optimizer, result);
  return result;
}

}  // namespace sievegrad::cli
