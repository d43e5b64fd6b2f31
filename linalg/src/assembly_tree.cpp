#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/metric_prefix.h>

#include <algorithm>
#include <numeric>

#include "symbolic.h"

namespace sievegrad::detail {
namespace {

struct Supernode {
  int pivots = 1;
  int rest = 0;
  int merged_into = -1;
  std::vector<int> children{};
};

/// Whether the zeros that the child's rows would gain cost less than its front does. The costs are
/// rough nanoseconds for a factorisation and a few solves.
bool repays_merging(const Supernode& child, const Supernode& parent) {
  const double rest = child.rest;
  const double size = static_cast<double>(parent.pivots) + parent.rest;
  const double zeros = child.pivots * (size - rest);
  return zeros * (2 + (size + rest + child.pivots) / 60) <= 100 + 0.3 * rest * rest;
}

/// Relaxed amalgamation. Each step starts as a supernode, and may then join its parent's.
std::vector<Supernode> amalgamated(const EliminationTree& tree) {
  std::vector<Supernode> nodes(tree.order.size());
  for (int step = 0; step < std::ssize(nodes); ++step) {
    Supernode& node = nodes[step];
    node.rest = tree.below[step];
    std::ranges::stable_sort(node.children, std::greater(), [&](int c) { return nodes[c].rest; });
    for (const int number : std::exchange(node.children, {})) {
      Supernode& child = nodes[number];
      if (!repays_merging(child, node)) {
        node.children.push_back(number);
        continue;
      }
      child.merged_into = step;
      node.pivots += child.pivots;
      if (child.children.size() > node.children.size()) child.children.swap(node.children);
      for (const int grandchild : std::exchange(child.children, {}))
        node.children.push_back(grandchild);
    }
    if (tree.parents[step] >= 0) nodes[tree.parents[step]].children.push_back(step);
  }
  return nodes;
}

/// The parent of each supernode. The update matrices of siblings all wait for their parent, and
/// under a few full rows there are thousands. So a chain of new supernodes without pivots sums them
/// a few at a time. Their `rest` is only a bound.
std::vector<int> parents_with_partial_sums(std::vector<Supernode>& nodes) {
  std::vector<int> parents(nodes.size(), -1);
  for (int number = 0, count = static_cast<int>(nodes.size()); number < count; ++number) {
    const int size = nodes[number].pivots + nodes[number].rest;
    std::vector<int> children = std::exchange(nodes[number].children, {});
    std::ranges::sort(children);
    std::vector<int> waiting;
    double values = 0;
    for (const int child : children) {
      if (values > 4.0 * size * size + 0x1p14) {
        for (const int summed : waiting) parents[summed] = static_cast<int>(nodes.size());
        waiting.assign(1, static_cast<int>(nodes.size()));
        nodes.push_back({.pivots = 0, .rest = size});
        parents.push_back(-1);
        values = 0;
      }
      waiting.push_back(child);
      values += static_cast<double>(nodes[child].rest) * nodes[child].rest;
    }
    for (const int child : waiting) parents[child] = number;
  }
  return parents;
}

/// Makes the fronts with their links and pivots, and the order of the elimination.
AssemblyTree linked_fronts(const EliminationTree& steps) {
  std::vector<Supernode> nodes = amalgamated(steps);
  const std::vector<int> parents = parents_with_partial_sums(nodes);
  // Partial sums, which are last among the nodes, must come first among their siblings. So the
  // postorder is taken of the nodes rotated, with those first.
  const int side = static_cast<int>(steps.order.size());
  const int count = static_cast<int>(nodes.size());
  std::vector<int> rotated(count);
  for (int k = 0; k < count; ++k) {
    const int parent = parents[(k + side) % count];
    rotated[k] = parent < 0 ? -1 : (parent + count - side) % count;
  }
  AssemblyTree tree;
  std::vector<int> front_of(count);
  std::vector<int> next_pivot;
  int taken = 0;
  for (const int k : postorder_of(rotated)) {
    const int number = (k + side) % count;
    if (nodes[number].merged_into >= 0) continue;
    front_of[number] = static_cast<int>(tree.fronts.size());
    tree.fronts.push_back({taken, nodes[number].pivots, nodes[number].rest, parents[number]});
    next_pivot.push_back(taken);
    taken += nodes[number].pivots;
  }
  for (int f = static_cast<int>(tree.fronts.size()) - 1; f >= 0; --f) {
    Front& front = tree.fronts[f];
    if (front.parent < 0) continue;
    front.parent = front_of[front.parent];
    front.next_sibling = std::exchange(tree.fronts[front.parent].first_child, f);
  }
  for (int step = side - 1; step >= 0; --step) {
    if (nodes[step].merged_into >= 0) front_of[step] = front_of[nodes[step].merged_into];
  }
  tree.order.resize(side);
  for (int step = 0; step < side; ++step)
    tree.order[next_pivot[front_of[step]]++] = steps.order[step];
  return tree;
}

void count_values_and_work(AssemblyTree& tree) {
  Int waiting = 0;
  for (Front& front : tree.fronts) {
    front.first_value = tree.factor_values;
    tree.factor_values += front.pivots * front.size();
    waiting += Int{front.rest} * front.rest;
    // Half as much again allows for the gaps between them, and for more threads.
    tree.update_values = std::max(tree.update_values, waiting + waiting / 2);
    const auto size = static_cast<double>(front.size());
    const double rest = front.rest;
    front.subtree_work = (size * size * size - rest * rest * rest) / 6 + 16 * size * size + 1e4;
    for (int child = front.first_child; child >= 0; child = tree.fronts[child].next_sibling) {
      waiting -= Int{tree.fronts[child].rest} * tree.fronts[child].rest;
      front.subtree_work += tree.fronts[child].subtree_work;
    }
  }
}

/// Gives each entry to the front that eliminates its row or its column first. Rows and columns
/// become steps of the elimination.
void share_out_entries(AssemblyTree& tree, std::span<const MatrixPlace> places) {
  const std::vector<int> steps = inverse_permutation(tree.order);
  std::vector<int> next(steps.size() + 1);
  for (const auto [row, column] : places) ++next[std::min(steps[row], steps[column]) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (Front& front : tree.fronts) {
    front.first_entry = next[front.first_pivot];
    front.entries = next[front.first_pivot + front.pivots] - front.first_entry;
  }
  tree.entries.resize(places.size());
  for (int source = 0; source < std::ssize(places); ++source) {
    const int row = steps[places[source].row];
    const int column = steps[places[source].column];
    tree.entries[next[std::min(row, column)]++] = {source, row, column};
  }
}

/// Lists each front's other rows, and numbers its entries and its children's rows within it.
void list_rows(AssemblyTree& tree) {
  std::vector<int> listed_by(tree.order.size(), -1);
  std::vector<int> within(tree.order.size());
  for (int f = 0; f < std::ssize(tree.fronts); ++f) {
    Front& front = tree.fronts[f];
    const std::span entries = std::span(tree.entries).subspan(front.first_entry, front.entries);
    const auto for_rows_of_children = [&](const auto& visit) {
      for (int child = front.first_child; child >= 0; child = tree.fronts[child].next_sibling) {
        for (int k = 0; k < tree.fronts[child].rest; ++k) visit(tree.fronts[child].first_row + k);
      }
    };
    const auto list = [&](int row) {
      if (row >= front.first_pivot + front.pivots && std::exchange(listed_by[row], f) != f)
        tree.rows.push_back(row);
    };
    front.first_row = std::ssize(tree.rows);
    for_rows_of_children([&](Int k) { list(tree.rows[k]); });
    for (const FrontEntry& entry : entries) list(std::max(entry.row, entry.column));
    std::sort(tree.rows.begin() + front.first_row, tree.rows.end());
    front.rest = static_cast<int>(std::ssize(tree.rows) - front.first_row);

    for (int k = 0; k < front.pivots; ++k) within[front.first_pivot + k] = k;
    for (int k = 0; k < front.rest; ++k) within[tree.rows[front.first_row + k]] = front.pivots + k;
    tree.rows_in_parent.resize(tree.rows.size());
    for_rows_of_children([&](Int k) { tree.rows_in_parent[k] = within[tree.rows[k]]; });
    for (FrontEntry& entry : entries)
      entry = {entry.source, within[entry.row], within[entry.column]};
  }
}

}  // namespace

void check_factor_fits(const AssemblyTree& tree, FrontalKind kind) {
  const bool is_cholesky = kind == FrontalKind::Cholesky;
  const Int bytes = (is_cholesky ? 1 : 2) * Int{sizeof(double)};
  const Int values = tree.factor_values + tree.update_values;
  try {
    check_result_fits(values, bytes);
  } catch (const OutOfMemoryError&) {
    fail<OutOfMemoryError>(
        "the {} factor of this pattern has {} values, and making it takes {}, which is more "
        "than the memory that is left. Solve by iterations instead, such as {}.",
        is_cholesky ? "Cholesky" : "LU", (is_cholesky ? 1 : 2) * tree.factor_values,
        readable_bytes(static_cast<double>(values) * static_cast<double>(bytes)),
        is_cholesky ? "cg with the preconditioner amg" : "gmres with the preconditioner ilu");
  }
}

AssemblyTree assembly_tree(const EliminationTree& tree, std::span<const MatrixPlace> places,
                           FrontalKind kind) {
  AssemblyTree fronts = linked_fronts(tree);
  count_values_and_work(fronts);
  check_factor_fits(fronts, kind);
  share_out_entries(fronts, places);
  list_rows(fronts);
  return fronts;
}

}  // namespace sievegrad::detail
