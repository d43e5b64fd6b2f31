#include "image_models.h"

namespace sievegrad::cli {

/// The output layer stays dense: it is small, and every class needs its inputs.
nn::Sequential build_mlp(const TrainSettings& settings, const ImageData& data, Device device) {
  const double sparsity = settings.sparsity;
  nn::Sequential model{nn::Flatten()};
  std::int64_t inputs = data.train.images[0].numel();
  for (const std::int64_t width : settings.hidden) {
    if (sparsity == 0) {
      model.append(nn::Linear(inputs, width, {.device = device}));
    } else {
      const nn::SparseLinear layer(inputs, width,
                                   {.sparsity = sparsity,
                                    .layout = settings.layout,
                                    .device = device,
                                    .blocksize = settings.blocksize});
      check_stores_something(layer.weight(), sparsity);
      model.append(layer);
    }
    model.append(nn::ReLU());
    inputs = width;
  }
  model.append(nn::Linear(inputs, data.classes, {.device = device}));
  return model;
}

}  // namespace sievegrad::cli
