#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include "image_models.h"
#include "progress.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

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

double accuracy(nn::Module& model, const ImageData& data, std::int64_t batch_size) {
  const NoGradGuard no_grad;
  model.eval();
  double right = 0;
  for (const Tensors& batch :
       data::DataLoader({data.test.images, data.test.labels}, {.batch_size = batch_size})) {
    const Tensor logits = model(data.standardised(batch[0]));
    // The last step of a run has no later loss to show that it diverged.
    check_loss(cross_entropy(logits, batch[1]).item(), [] { return "on the test data"; });
    right += sum(argmax(logits, 1) == batch[1]).item();
  }
  model.train();
  return right / static_cast<double>(data.test.labels.size(0));
}

}  // namespace

void train_images(const TrainSettings& settings, const Console& console, TrainResult& result) {
  if (settings.sparsity == 0 && settings.rewire != "none") {
    throw ValueError("--rewire needs sparse layers. Give a --sparsity above 0, or drop --rewire.");
  }
  const bool is_cnn = settings.model == "cnn";
  if (is_cnn && settings.layout.value_or("coo") != "coo") {
    throw ValueError(
        "the weights of --model cnn have four dimensions, and are coo. Drop --layout.");
  }
  const std::int64_t epochs = settings.epochs.value_or(10);
  const std::int64_t batch_size = settings.batch.value_or(is_cnn ? 128 : 256);
  const ImageData data =
      read_image_data(settings.data.value_or(fashion_mnist_folder), result.device);
  const std::int64_t examples = data.train.labels.size(0);
  // Batch norm has no statistics to take from one example.
  const bool drops_one = is_cnn && examples > batch_size && examples % batch_size == 1;
  const data::DataLoader loader(
      {data.train.images, data.train.labels},
      {.batch_size = batch_size, .shuffle = true, .drop_last = drops_one});
  const std::int64_t steps = epochs * loader.size();
  nn::Sequential model = (is_cnn ? build_cnn : build_mlp)(settings, data, result.device);
  optim::Adam optimizer(model.parameters(), {.lr = settings.lr.value_or(is_cnn ? 1e-2 : 2e-3)});
  optim::lr_scheduler::CosineAnnealingLR rates(optimizer, steps);
  const auto rewiring = build_rewiring(settings.rewire, model, optimizer, steps);

  Progress progress(console, epochs, loader.size());
  for (std::int64_t epoch = 1; epoch <= epochs; ++epoch) {
    double total_loss = 0;
    std::int64_t step = 0;
    const double seconds = timed(result, [&] {
      for (const Tensors& batch : loader) {
        optimizer.zero_grad();
        const Tensor loss = cross_entropy(model(data.standardised(batch[0])), batch[1]);
        const double value = loss.item();
        ++step;
        check_loss(value, [&] { return fmt::format("at step {} of epoch {}", step, epoch); });
        loss.backward();
        optimizer.step();
        rates.step();
        if (rewiring) rewiring->step();
        total_loss += value * static_cast<double>(batch[1].size(0));
        progress.step(epoch, step, value);
      }
    });
    result.losses.push_back(total_loss / static_cast<double>(examples - (drops_one ? 1 : 0)));
    result.test_accuracy = accuracy(model, data, std::max<std::int64_t>(batch_size, 256));
    progress.epoch(epoch, result.losses.back(), result.test_accuracy, seconds);
  }
  count_memory(model.parameters(), optimizer, result);
}

}  // namespace sievegrad::cli
