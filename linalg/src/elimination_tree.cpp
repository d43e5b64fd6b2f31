#include <sievegrad/core/detail/fail.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "symbolic.h"

namespace sievegrad::detail {
namespace {

/// Liu's algorithm, with paths cut short to the highest ancestor that is known.
std::vector<int> elimination_parents(const AdjacencyGraph& graph, const std::vector<int>& order) {
  const std::vector<int> steps = inverse_permutation(order);
  std::vector<int> parents(order.size(), -1);
  std::vector<int> highest(order.size(), -1);
  for (int step = 0; step < graph.size(); ++step) {
    for (const int neighbour : graph.neighbours_of(order[step])) {
      for (int node = steps[neighbour]; node >= 0 && node < step;) {
        if (highest[node] < 0) parents[node] = step;
        node = std::exchange(highest[node], step);
      }
    }
  }
  return parents;
}

/// Row i of L is the union of the paths from its entries in A up to i. A weight of 1 at each entry,
/// and of -1 where it meets the path before it and above i, sums to 1 over the subtree of just the
/// nodes on those paths (Gilbert, Ng and Peyton, 1994).
std::vector<int> counts_below_diagonal(const AdjacencyGraph& graph, const EliminationTree& tree) {
  const std::vector<int> steps = inverse_permutation(tree.order);
  std::vector<int> counts(steps.size(), 0);
  std::vector<int> latest(steps.size(), -1);  // The last column so far with an entry in each row.
  std::vector<int> links(steps.size());       // Finished nodes point towards the root.
  std::iota(links.begin(), links.end(), 0);
  const auto add_entry = [&](int row, int column) {
    ++counts[column];
    int meeting = std::exchange(latest[row], column);
    if (meeting < 0) return;
    while (links[meeting] != meeting) meeting = links[meeting] = links[links[meeting]];
    --counts[meeting];
  };
  for (int step = 0; step < graph.size(); ++step) {
    for (const int neighbour : graph.neighbours_of(tree.order[step])) {
      if (steps[neighbour] > step) add_entry(steps[neighbour], step);
    }
    add_entry(step, step);
    --counts[step];  // The diagonal is left out.
    if (const int parent = tree.parents[step]; parent >= 0) {
      counts[parent] += counts[step];
      links[step] = parent;
    }
  }
  return counts;
}

}  // namespace

std::vector<int> inverse_permutation(const std::vector<int>& permutation) {
  std::vector<int> positions(permutation.size());
  for (int k = 0; k < std::ssize(permutation); ++k) positions[permutation[k]] = k;
  return positions;
}

std::vector<int> postorder_of(const std::vector<int>& parents) {
  const int count = static_cast<int>(parents.size());
  // One more node stands above the roots.
  std::vector<int> unvisited(count + 1, -1);
  std::vector<int> siblings(count);
  const auto above = [&](int node) { return parents[node] < 0 ? count : parents[node]; };
  for (int node = count - 1; node >= 0; --node)
    siblings[node] = std::exchange(unvisited[above(node)], node);
  std::vector<int> order;
  order.reserve(count);
  for (int node = count; std::ssize(order) < count;) {
    if (const int child = unvisited[node]; child >= 0) {
      unvisited[node] = siblings[child];
      node = child;
    } else {
      order.push_back(node);
      node = above(node);
    }
  }
  return order;
}

AdjacencyGraph::AdjacencyGraph(Int side, std::span<const MatrixPlace> places) : offsets(side + 1) {
  if (places.size() > INT_MAX / 3) {
    fail<ValueError>("{} entries are too many to factorise. Use a method that iterates.",
                     places.size());
  }
  const auto for_each_edge = [&](const auto& visit) {
    for (const auto [row, column] : places) {
      if (row == column) continue;
      visit(row, column);
      visit(column, row);
    }
  };
  std::vector<int> ends(side + 1);
  for_each_edge([&](int from, int) { ++ends[from + 1]; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  neighbours.resize(ends.back());
  for_each_edge([&](int from, int to) { neighbours[ends[from]++] = to; });
  std::vector<int> seen_from(side, -1);
  int kept = 0;
  for (int vertex = 0, k = 0; vertex < side; ++vertex) {
    for (; k < ends[vertex]; ++k) {
      if (std::exchange(seen_from[neighbours[k]], vertex) != vertex)
        neighbours[kept++] = neighbours[k];
    }
    offsets[vertex + 1] = kept;
  }
  neighbours.resize(kept);
}

EliminationTree::EliminationTree(const AdjacencyGraph& graph, const std::vector<int>& given_order) {
  const std::vector<int> given_parents = elimination_parents(graph, given_order);
  const std::vector<int> postorder = postorder_of(given_parents);
  const std::vector<int> steps = inverse_permutation(postorder);
  for (const int node : postorder) {
    order.push_back(given_order[node]);
    parents.push_back(given_parents[node] < 0 ? -1 : steps[given_parents[node]]);
  }
  below = counts_below_diagonal(graph, *this);
}

double EliminationTree::multiply_adds() const {
  double total = 0;
  for (const double count : below) total += count * (count + 1) / 2;
  return total;
}

}  // namespace sievegrad::detail
