#include <sievegrad/sievegrad.h>

#include "image_models.h"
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

}  // namespace

Task image_task(const TrainSettings& settings) {
  const bool is_cnn = settings.model == "cnn";
  const ImageData data = read_image_data(settings.data, settings.device);
  const std::int64_t examples = data.train.labels.size(0);
  // Batch norm has no statistics to take from one example.
  const bool drops_one = is_cnn && examples > settings.batch && examples % settings.batch == 1;
  Task task({data.train.images, data.train.labels},
            {.batch_size = settings.batch,
             .shuffle = true,
             .drop_last = drops_one,
             .communicator = settings.ranks.communicator()});
  const std::int64_t steps = settings.epochs * task.batches.size();
  task.model = std::make_shared<nn::Sequential>(
      (is_cnn ? build_cnn : build_mlp)(settings, data, settings.device));
  task.optimizer = std::make_unique<optim::Adam>(task.model->parameters(),
                                                 optim::AdamOptions{.lr = settings.lr});
  task.rates = std::make_unique<optim::lr_scheduler::CosineAnnealingLR>(*task.optimizer, steps);
  task.rewiring = build_rewiring(settings.rewire, *task.model, *task.optimizer, steps);
  task.logits = [model = task.model, data](const Tensor& images) {
    return model->forward(data.standardised(images));
  };
  task.accuracy = accuracy_on(data.test.images, data.test.labels, task.logits, settings.batch);
  task.data = {data.train.images, data.train.labels};
  return task;
}

}  // namespace sievegrad::cli
