#include "graph_data.h"

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;
using Path = std::filesystem::path;

[[noreturn]] void refuse(const Path& file, const std::string& cause) {
  throw IoError(fmt::format("{} {}.", file.string(), cause));
}

Tensor read_finite_matrix(const Path& file, Int nodes) {
  Tensor matrix = io::read_matrix(file, {.dtype = float32});
  if (matrix.size(0) != nodes) {
    refuse(file, fmt::format("has {} rows, but labels.txt lists {} nodes", matrix.size(0), nodes));
  }
  if (!all(isfinite(matrix.flat_values())).item<bool>()) {
    refuse(file, "holds NaN or infinity");
  }
  return matrix.to_sparse_csr();
}

Nodes read_nodes(const Path& file, const Tensor& labels, Device device) {
  const Tensor numbers = io::read_integers(file);
  const std::vector<Int> classes = labels.to_vector<Int>();
  if (numbers.numel() == 0) refuse(file, "lists no nodes");
  std::vector<bool> listed(classes.size());
  for (const Int node : numbers.to_vector<Int>()) {
    if (node < 0 || node >= labels.numel()) {
      refuse(file,
             fmt::format("lists node {}, but nodes count from 0 to {}", node, labels.numel() - 1));
    }
    if (classes[node] < 0) refuse(file, fmt::format("lists node {}, which has no label", node));
    if (listed[node])
      refuse(file, fmt::format("lists node {} twice. It takes node numbers, not flags", node));
    listed[node] = true;
  }
  return {numbers.to(device), index_select(labels, 0, numbers).to(device)};
}

}  // namespace

std::vector<std::string> graph_files(const Path& folder) {
  return {folder / "labels.txt", folder / "adjacency.mtx", folder / "features.mtx",
          folder / "train.txt", folder / "test.txt"};
}

GraphData read_graph_data(const Path& folder, Device device) {
  constexpr Int most_classes = 100'000;
  const Tensor labels = io::read_integers(folder / "labels.txt");
  const Int nodes = labels.numel();
  if (nodes == 0) refuse(folder / "labels.txt", "lists no labels");
  const Int top = amax(labels).item<Int>();
  if (top >= most_classes) {
    refuse(folder / "labels.txt", fmt::format("has the class {}. Number the classes from 0", top));
  }
  const Tensor adjacency = read_finite_matrix(folder / "adjacency.mtx", nodes);
  if (adjacency.size(1) != nodes) refuse(folder / "adjacency.mtx", "is not square");
  if (any(adjacency < 0).item<bool>()) refuse(folder / "adjacency.mtx", "has a negative weight");
  return {adjacency.to(device), read_finite_matrix(folder / "features.mtx", nodes).to(device),
          read_nodes(folder / "train.txt", labels, device),
          read_nodes(folder / "test.txt", labels, device), top + 1};
}

}  // namespace sievegrad::cli
