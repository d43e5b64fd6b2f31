// The classifiers of images, and how they are trained.

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include "image_data.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;

void check_stores_something(const Tensor& weight, double sparsity) {
  if (weight.nnz() > 0) return;
  throw ValueError(fmt::format("--sparsity {} leaves no weight in a layer of {} by {}. Lower it.",
                               sparsity, weight.size(0), weight.size(1)));
}

/// The output layer stays dense: it is small, and every class needs its inputs.
nn::Sequential build_mlp(const TrainSettings& settings, const ImageData& data) {
  const double sparsity = settings.sparsity;
  nn::Sequential model{nn::Flatten()};
  Int inputs = data.train.images[0].numel();
  for (const Int width : settings.hidden) {
    if (sparsity == 0) {
      model.append(nn::Linear(inputs, width, {.device = settings.device}));
    } else {
      const nn::SparseLinear layer(inputs, width,
                                   {.sparsity = sparsity,
                                    .layout = settings.layout,
                                    .device = settings.device,
                                    .blocksize = settings.blocksize});
      check_stores_something(layer.weight(), sparsity);
      model.append(layer);
    }
    model.append(nn::ReLU());
    inputs = width;
  }
  model.append(nn::Linear(inputs, data.classes, {.device = settings.device}));
  return model;
}

nn::Sequential normalised_convolution(Int in, Int out, Int kernel, Int stride) {
  return {nn::Conv2d(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}),
          nn::BatchNorm(out)};
}

class Block : public nn::Module {
 public:
  Block(Int in, Int out, Int stride)
      : branch_(register_module(
            "branch", nn::Sequential{normalised_convolution(in, out, 3, stride), nn::ReLU(),
                                     normalised_convolution(out, out, 3, 1)})),
        shortcut_(register_module("shortcut", in == out && stride == 1
                                                  ? nn::Sequential()
                                                  : normalised_convolution(in, out, 1, stride))) {}

  Tensor forward(const Tensor& x) override {
    return relu(branch_->forward(x) + shortcut_->forward(x));
  }

 private:
  std::shared_ptr<nn::Sequential> branch_;
  std::shared_ptr<nn::Sequential> shortcut_;
};

/// A small residual network. Its first convolution and its last layer are small, and stay dense.
nn::Sequential build_cnn(const TrainSettings& settings, const ImageData& data) {
  if (data.train.images.dim() != 4) {
    throw IoError(
        "--model cnn needs images of [count, height, width], with or without channels "
        "last. For flat examples, use --model mlp.");
  }
  const std::vector<Int>& widths = settings.hidden;
  nn::Sequential blocks;
  for (std::size_t i = 0; i < widths.size(); ++i) {
    blocks.append(Block(widths[i == 0 ? 0 : i - 1], widths[i], i == 0 ? 1 : 2));
  }
  if (const double share = settings.sparsity; share > 0) {
    for (const Tensor& weight :
         sparsity::sparsify(blocks, share, {sparsity::Distribution::ErdosRenyiKernel})) {
      check_stores_something(weight, share);
    }
  }
  nn::Sequential model{normalised_convolution(data.train.images.size(1), widths[0], 5, 2),
                       nn::ReLU(),
                       blocks,
                       nn::AdaptiveAvgPool2d(1),
                       nn::Flatten(),
                       nn::Linear(widths.back(), data.classes)};
  model.to(settings.device);
  return model;
}

/// Patterns settle for the last quarter of the run.
std::unique_ptr<sparsity::Schedule> build_rewiring(const std::string& rule, const nn::Module& model,
                                                   optim::Optimizer& optimizer, Int steps) {
  const Int end_step = steps - steps / 4;
  const Int interval = std::clamp<Int>(end_step / 4, 1, 100);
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
  const Int examples = data.train.labels.size(0);
  // Batch norm has no statistics to take from one example.
  const bool drops_one = is_cnn && examples > settings.batch && examples % settings.batch == 1;
  Task task({data.train.images, data.train.labels}, {.batch_size = settings.batch,
                                                     .shuffle = true,
                                                     .drop_last = drops_one,
                                                     .communicator = settings.ranks.communicator});
  const Int steps = settings.epochs * task.batches.size();
  task.model = std::make_shared<nn::Sequential>((is_cnn ? build_cnn : build_mlp)(settings, data));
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
