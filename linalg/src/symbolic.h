#pragma once

// The work on indices that precedes a multifrontal factorisation.

#include <sievegrad/kernels/detail/multifrontal.h>

#include <span>
#include <vector>

namespace sievegrad::detail {

/// A place in a square matrix. Lists of them may repeat one.
struct MatrixPlace {
  int row;
  int column;
};

/// The pattern of A + A^T, without its diagonal.
struct AdjacencyGraph {
  AdjacencyGraph(Int side, std::span<const MatrixPlace> places);

  int size() const { return static_cast<int>(offsets.size()) - 1; }
  std::span<const int> neighbours_of(int vertex) const {
    return {neighbours.data() + offsets[vertex], neighbours.data() + offsets[vertex + 1]};
  }

  std::vector<int> offsets;
  std::vector<int> neighbours;
};

/// The elimination tree and the column counts of L, found in nearly linear time however large L is.
/// Its nodes are the steps of the given order, rearranged into a postorder, which adds no fill.
struct EliminationTree {
  EliminationTree(const AdjacencyGraph& graph, const std::vector<int>& given_order);

  double multiply_adds() const;

  std::vector<int> order;    ///< The vertex of each step.
  std::vector<int> parents;  ///< A root has -1.
  std::vector<int> below;    ///< The count of entries below the diagonal in each column of L.
};

std::vector<int> minimum_degree_order(const AdjacencyGraph& graph);

/// By minimum degree, or by nested dissection where that is better and the factor is costly enough
/// to repay it.
EliminationTree fill_reducing_tree(const AdjacencyGraph& graph);

/// Groups the steps into fronts. It refuses a factor that the memory cannot hold.
AssemblyTree assembly_tree(const EliminationTree& tree, std::span<const MatrixPlace> places,
                           FrontalKind kind);

void check_factor_fits(const AssemblyTree& tree, FrontalKind kind);

/// The position of each number in a permutation.
std::vector<int> inverse_permutation(const std::vector<int>& permutation);

/// The nodes of a forest, each after its children. Siblings keep their order.
std::vector<int> postorder_of(const std::vector<int>& parents);

}  // namespace sievegrad::detail
