// A small residual network. Its first convolution and its last layer are small, and stay dense.

#include "image_models.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;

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

}  // namespace

nn::Sequential build_cnn(const TrainSettings& settings, const ImageData& data, Device device) {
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
  model.to(device);
  return model;
}

}  // namespace sievegrad::cli
