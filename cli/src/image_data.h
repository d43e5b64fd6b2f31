#pragma once

#include <sievegrad/core/tensor.h>

#include <filesystem>

namespace sievegrad::cli {

inline constexpr const char* fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

struct Examples {
  Tensor images;  ///< [count, channels, height, width] or [count, pixels], in the file's dtype.
  Tensor labels;  ///< int64.
};

struct ImageData {
  Examples train;
  Examples test;
  std::int64_t classes = 0;
  double mean = 0;  ///< Of the training pixels.
  double deviation = 1;

  /// float32 pixels of mean 0 and variance 1. Done per batch, so the data stays a byte per pixel.
  Tensor standardised(const Tensor& images) const;
};

/// The four IDX files of a folder laid out as MNIST is.
ImageData read_image_data(const std::filesystem::path& folder, Device device);
/// The files of the folder that are named as IDX files are. None if it cannot be listed.
std::vector<std::string> image_files(const std::filesystem::path& folder);

}  // namespace sievegrad::cli
