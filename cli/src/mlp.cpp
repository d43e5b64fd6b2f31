#include "image_models.h"

namespace sievegrad::cli {

/// The output layer stays dense: it is small, and every class needs its inputs.
nn::Sequential build_mlp(const TrainSettings& settings, const ImageData& data, Device device) {
  const double sparsity = settings.sparsity.value_or(0.9);
  const auto widths =
      settings.hidden.empty() ? std::vector<std::int64_t>{1024, 1024} : settings.hidden;
  nn::Sequential model{nn::Flatten()};
  std::int64_t inputs = data.train.images[0].numel();
  for (const std::int64_t width : widths) {
    if (sparsity == 0) {
      model.append(nn::Linear(inputs, width, {.device = device}));
    } else {
      const nn::SparseLinear layer(
          inputs, width,
          {.sparsity = sparsity, .layout = layout_named(settings.layout), .device = device});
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
