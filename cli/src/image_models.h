#pragma once

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include "image_data.h"
#include "train.h"

namespace sievegrad::cli {

nn::Sequential build_mlp(const TrainSettings& settings, const ImageData& data, Device device);
nn::Sequential build_cnn(const TrainSettings& settings, const ImageData& data, Device device);

inline void check_stores_something(const Tensor& weight, double sparsity) {
  if (weight.nnz() > 0) return;
  throw ValueError(fmt::format("--sparsity {} leaves no weight in a layer of {} by {}. Lower it.",
                               sparsity, weight.size(0), weight.size(1)));
}

}  // namespace sievegrad::cli
