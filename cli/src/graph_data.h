#pragma once

#include <sievegrad/core/tensor.h>

#include <filesystem>

namespace sievegrad::cli {

struct Nodes {
  Tensor numbers;
  Tensor labels;
};

struct GraphData {
  Tensor adjacency;  ///< float32, in CSR.
  Tensor features;   ///< The same, with a row for each node.
  Nodes train;
  Nodes test;
  std::int64_t classes = 0;
};

/// A folder with adjacency.mtx, features.mtx, labels.txt, train.txt and test.txt.
GraphData read_graph_data(const std::filesystem::path& folder, Device device);
std::vector<std::string> graph_files(const std::filesystem::path& folder);

}  // namespace sievegrad::cli
