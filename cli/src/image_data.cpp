#include "image_data.h"

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include <cmath>

namespace sievegrad::cli {
namespace {

namespace fs = std::filesystem;

/// Above this, a label is far likelier to be damage than a class.
constexpr std::int64_t most_classes = 1'000'000;

bool is_idx_name(const std::string& name) {
  return name.ends_with("ubyte") || name.ends_with("ubyte.gz");
}

/// Such as train-images-idx3-ubyte.gz. Some unpackers leave a dot before "idx", and EMNIST puts a
/// prefix first and says "test" for "t10k".
fs::path find_file(const fs::path& folder, const std::vector<std::string>& parts,
                   const std::string& kind) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    for (const std::string& part : parts) {
      const auto has = [&](char joint) {
        return name.find(fmt::format("{}-{}{}idx", part, kind, joint)) != std::string::npos;
      };
      if (is_idx_name(name) && !name.starts_with('.') && (has('-') || has('.')) &&
          !entry.is_directory()) {
        found.push_back(entry.path());
      }
    }
  }
  if (found.empty()) {
    throw IoError(fmt::format("{} holds no {}-{}-idx{}-ubyte, with or without .gz.",
                              folder.string(), parts[0], kind, kind == "images" ? 3 : 1));
  }
  std::sort(found.begin(), found.end());
  for (const fs::path& other : found) {
    if (other != found[0] && other.string() != found[0].string() + ".gz") {
      throw IoError(fmt::format("both {} and {} could be the {} {}. Keep one set in the folder.",
                                found[0].string(), other.string(), parts[0], kind));
    }
  }
  return found[0];
}

Examples read_examples(const fs::path& folder, const std::vector<std::string>& parts) {
  const std::string images_path = find_file(folder, parts, "images");
  const std::string labels_path = find_file(folder, parts, "labels");
  const Tensor images = io::read_idx(images_path);
  const Tensor labels = io::read_idx(labels_path);
  if (images.dim() < 2 || images.numel() == 0) {
    throw IoError(fmt::format("{} has shape {}, which holds no images.", images_path,
                              to_string(images.shape())));
  }
  if (labels.shape() != Shape{images.size(0)} || is_floating_point(labels.dtype())) {
    throw IoError(fmt::format("{} holds {} {}, but the {} images need one integer each.",
                              labels_path, to_string(labels.dtype()), to_string(labels.shape()),
                              images.size(0)));
  }
  if (amin(labels).item() < 0 || amax(labels).item() >= most_classes) {
    throw IoError(fmt::format("{} holds labels from {} to {}, but they must be from 0 to {}.",
                              labels_path, amin(labels).item(), amax(labels).item(),
                              most_classes - 1));
  }
  if (is_floating_point(images.dtype()) && !all(isfinite(images.to(float32))).item<bool>()) {
    throw IoError(
        fmt::format("{} holds a pixel that is NaN, or beyond the range of float32.", images_path));
  }
  const Tensor arranged = images.dim() == 3   ? unsqueeze(images, 1)
                          : images.dim() == 4 ? permute(images, {0, 3, 1, 2}).contiguous()
                                              : flatten(images, 1);
  return {arranged, labels.to(int64)};
}

void measure_pixels(ImageData& data) {
  constexpr std::int64_t piece = 1 << 18;
  const Tensor pixels = flatten(data.train.images);
  const auto average = [&](const auto& term) {
    double total = 0;
    for (std::int64_t start = 0; start < pixels.numel(); start += piece) {
      total += sum(term(slice(pixels, 0, {start, start + piece}).to(float64))).item();
    }
    return total / static_cast<double>(pixels.numel());
  };
  data.mean = average([](const Tensor& x) { return x; });
  const double variance = average([&](const Tensor& x) { return square(x - data.mean); });
  data.deviation = variance > 0 ? std::sqrt(variance) : 1;
}

}  // namespace

Tensor ImageData::standardised(const Tensor& images) const {
  return (images.to(float32) - mean) *= 1 / deviation;
}

std::vector<std::string> image_files(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (is_idx_name(entry.path().string())) files.push_back(entry.path());
  }
  return files;
}

ImageData read_image_data(const fs::path& folder, Device device) {
  if (!fs::is_directory(folder)) {
    throw IoError(folder == fashion_mnist_folder
                      ? fmt::format("{} is missing. Install the dataset-fashion-mnist package, or "
                                    "name a folder of IDX files with --data.",
                                    folder.string())
                      : fmt::format("{} is not a folder. --data takes the folder that holds the "
                                    "four IDX files.",
                                    folder.string()));
  }
  ImageData data{read_examples(folder, {"train"}), read_examples(folder, {"t10k", "test"})};
  const Shape known = data.train.images[0].shape();
  if (const Shape tested = data.test.images[0].shape(); tested != known) {
    throw IoError(fmt::format("in {}, training images have shape {}, but test images have {}.",
                              folder.string(), to_string(known), to_string(tested)));
  }
  data.classes = maximum(amax(data.train.labels), amax(data.test.labels)).item<std::int64_t>() + 1;
  measure_pixels(data);
  for (Examples* examples : {&data.train, &data.test}) {
    *examples = {examples->images.to(device), examples->labels.to(device)};
  }
  return data;
}

}  // namespace sievegrad::cli
