// Whether a pencil's factors are so dear that iterations without them are worth a try.

#include "pencil.h"

namespace sievegrad::detail {
namespace {

/// The most rows at one distance from the first of their component. Such a level parts the graph,
/// so a good order needs no much larger front.
double widest_level(const HostMatrix& matrix) {
  std::vector<std::uint8_t> is_seen(matrix.cols());
  std::vector<int> level;
  std::vector<int> next;
  std::size_t widest = 0;
  for (int root = 0; root < matrix.cols(); ++root) {
    if (std::exchange(is_seen[root], 1) != 0) continue;
    for (level.assign(1, root); !level.empty(); level.swap(next)) {
      widest = std::max(widest, level.size());
      next.clear();
      for (const int row : level) {
        for (HostMatrix::InnerIterator entry(matrix, row); entry; ++entry) {
          if (std::exchange(is_seen[entry.index()], 1) == 0) next.push_back(entry.index());
        }
      }
    }
  }
  return static_cast<double>(widest);
}

double factor_multiply_adds(const HostMatrix& matrix) {
  std::vector<MatrixPlace> places;
  for (int column = 0; column < matrix.cols(); ++column) {
    for (HostMatrix::InnerIterator entry(matrix, column); entry; ++entry) {
      if (entry.index() > column) places.push_back({entry.index(), column});
    }
  }
  const AdjacencyGraph graph(matrix.cols(), places);
  return EliminationTree(graph, minimum_degree_order(graph)).multiply_adds();
}

}  // namespace

double steps_per_factorisation(const Pencil& pencil, Eigen::Index basis, double fewest) {
  // A step reads each entry and the basis, at about an eighth of the speed of dense products.
  const auto step = 8 * static_cast<double>(pencil.a.nonZeros() + basis * pencil.side());
  // This cheap bound already decides for most meshes, which then need no ordering here.
  if (std::pow(widest_level(pencil.a), 3) < fewest * step) return 0;
  const double steps = factor_multiply_adds(pencil.a) / step;
  return steps < fewest ? 0 : steps;
}

}  // namespace sievegrad::detail
