// Aggregation as in Vanek, Mandel and Brezina (1996).

#include "aggregation.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace sievegrad::detail {
namespace {

/// A shell has three displacements and three rotations at each point.
constexpr int largest_node = 6;

std::span<const int> columns_of_row(const CsrView& a, int row) {
  return {a.columns + a.offsets[row], a.columns + a.offsets[row + 1]};
}

std::vector<int> multiples_up_to(int last, int step) {
  std::vector<int> multiples(last / step + 1);
  for (int i = 0; i < std::ssize(multiples); ++i) multiples[i] = i * step;
  return multiples;
}

/// Whether the pattern consists of blocks of `size` x `size`: in most of a sample of block rows,
/// all rows have entries in the same block columns.
bool has_nodes_of(const CsrView& a, int size) {
  const auto reached = [&](int row) {
    std::vector<int> nodes;
    for (const int j : columns_of_row(a, row)) {
      if (nodes.empty() || nodes.back() != j / size) nodes.push_back(j / size);
    }
    return nodes;
  };
  constexpr Int samples = 251;
  Int alike = 0;
  for (Int sample = 0; sample < samples; ++sample) {
    const int first = static_cast<int>(sample * (a.rows / size) / samples) * size;
    const std::vector<int> nodes = reached(first);
    int row = first + 1;
    while (row < first + size && reached(row) == nodes) ++row;
    alike += row == first + size ? 1 : 0;
  }
  return 4 * alike >= 3 * samples;
}

std::vector<int> find_nodes(const CsrView& a, Int side) {
  for (int size = largest_node; size > 1; --size) {
    if (side % size == 0 && has_nodes_of(a, size)) return multiples_up_to(a.rows, size);
  }
  // Removing constrained unknowns leaves nodes of several sizes, whose rows have equal patterns.
  std::vector<int> offsets{0};
  for (int i = 1; i < a.rows; ++i) {
    if (i % side == 0 || i - offsets.back() == largest_node ||
        !std::ranges::equal(columns_of_row(a, i), columns_of_row(a, i - 1))) {
      offsets.push_back(i);
    }
  }
  offsets.push_back(a.rows);
  return 3 * std::ssize(offsets) <= 2 * Int{a.rows} ? offsets : multiples_up_to(a.rows, 1);
}

/// Whether the rows cancel better on `scales` than on a constant, as when someone has scaled the
/// rows and columns of a diffusion problem.
bool is_scaled_away_from_constants(const ScaledRows& scaled) {
  const CsrView& a = scaled.matrix;
  double advantage = 0;
  for (int i = 0; i < a.rows; i += 1 + a.rows / 1021) {
    std::array<double, 2> sums{};
    std::array<double, 2> sizes{};
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
      const std::array terms{a.values[k], a.values[k] * scaled.scales[a.columns[k]]};
      for (int t = 0; t < 2; ++t) {
        sums[t] += terms[t];
        sizes[t] += std::abs(terms[t]);
      }
    }
    if (sizes[1] > 0) advantage += std::abs(sums[0]) / sizes[0] - 2 * std::abs(sums[1]) / sizes[1];
  }
  return advantage > 0;
}

/// The strength of the k-th entry, in row i of a scalar problem. Only a link that pulls its two
/// unknowns towards the candidate has a positive one.
double pull(const ScaledRows& a, const Unknowns& unknowns, int i, int k) {
  const int j = a.matrix.columns[k];
  const double scaled = a.matrix.values[k] * a.scales[i] * a.scales[j];
  if (j == i) return 0;
  return (unknowns.candidates[i] < 0) == (unknowns.candidates[j] < 0) ? -scaled : scaled;
}

/// For each node, its strong links to others.
struct StrongLinks {
  std::span<const int> of(int node) const {
    return {targets.data() + offsets[node], targets.data() + offsets[node + 1]};
  }

  std::vector<int> offsets{0};
  std::vector<int> targets;
  std::vector<float> strengths;
};

StrongLinks strong_links(const ScaledRows& scaled, const Unknowns& unknowns, double threshold) {
  const CsrView& a = scaled.matrix;
  StrongLinks strong;
  strong.targets.reserve(a.offsets[a.rows]);
  strong.strengths.reserve(a.offsets[a.rows]);
  std::vector<std::pair<int, double>> links;
  const auto keep_strong = [&] {
    double largest = 0;
    double total = 0;
    for (const auto& [node, strength] : links) {
      largest = std::max(largest, strength);
      total += std::abs(strength);
    }
    // The smoother alone solves for a node whose diagonal dominates this much.
    const bool is_isolated = total < 0.1 || largest == 0;
    for (const auto& [node, strength] : links) {
      if (is_isolated || strength < threshold * largest) continue;
      strong.targets.push_back(node);
      strong.strengths.push_back(static_cast<float>(strength));
    }
    strong.offsets.push_back(static_cast<int>(strong.targets.size()));
    links.clear();
  };

  if (unknowns.is_scalar()) {
    for (int i = 0; i < a.rows; ++i) {
      for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k)
        links.emplace_back(a.columns[k], pull(scaled, unknowns, i, k));
      keep_strong();
    }
    return strong;
  }
  // Between nodes, the strength is the Frobenius norm of their block.
  const std::vector<int>& starts = unknowns.node_offsets;
  std::vector<int> node_of(a.rows);
  for (int node = 0; node < unknowns.nodes(); ++node)
    std::fill(node_of.begin() + starts[node], node_of.begin() + starts[node + 1], node);
  std::vector<double> squares(unknowns.nodes());
  for (int node = 0; node < unknowns.nodes(); ++node) {
    for (int i = starts[node]; i < starts[node + 1]; ++i) {
      for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
        const int other = node_of[a.columns[k]];
        const double entry = a.values[k] * scaled.scales[i] * scaled.scales[a.columns[k]];
        if (other == node || entry * entry == 0) continue;
        if (squares[other] == 0) links.emplace_back(other, 0);
        squares[other] += entry * entry;
      }
    }
    for (auto& [other, strength] : links) strength = std::sqrt(std::exchange(squares[other], 0));
    keep_strong();
  }
  return strong;
}

/// A node whose neighbours are all free becomes an aggregate with them. Each node that is left
/// then joins the aggregate of its strongest neighbour. Aggregates ascend with their first nodes.
std::vector<int> aggregate(const StrongLinks& strong, int nodes) {
  std::vector<int> cores(nodes, -1);
  int count = 0;
  for (int node = 0; node < nodes; ++node) {
    const auto neighbours = strong.of(node);
    if (cores[node] >= 0 || neighbours.empty() ||
        std::ranges::any_of(neighbours, [&](int other) { return cores[other] >= 0; })) {
      continue;
    }
    for (const int other : neighbours) {
      if (!strong.of(other).empty()) cores[other] = count;
    }
    cores[node] = count++;
  }
  std::vector<int> aggregates = cores;
  for (int node = 0; node < nodes; ++node) {
    if (cores[node] >= 0) continue;
    float strongest = 0;
    for (int k = strong.offsets[node]; k < strong.offsets[node + 1]; ++k) {
      if (cores[strong.targets[k]] < 0 || strong.strengths[k] <= strongest) continue;
      strongest = strong.strengths[k];
      aggregates[node] = cores[strong.targets[k]];
    }
  }
  return aggregates;
}

/// Gram-Schmidt on the candidates' `rows`, in the inner product of the matrix's diagonal. The basis
/// replaces them, a dependent candidate adds nothing to it, and the rows of R join `coarse`.
/// Returns the size of the basis.
int orthonormalise(std::span<const int> rows, const std::vector<double>& scales, int width,
                   std::vector<double>& vectors, std::vector<double>& coarse) {
  const auto at = [&](int row, int column) -> double& {
    return vectors[Int{row} * width + column];
  };
  const auto dot = [&](int first, int second) {
    double total = 0;
    for (const int i : rows) {
      if (scales[i] != 0) total += (at(i, first) / scales[i]) * (at(i, second) / scales[i]);
    }
    return total;
  };
  const Int start = std::ssize(coarse);
  int rank = 0;
  for (int c = 0; c < width; ++c) {
    const double before = dot(c, c);
    for (int q = 0; q < rank; ++q) {
      const double share = coarse[start + Int{q} * width + c] = dot(q, c);
      for (const int i : rows) at(i, c) -= share * at(i, q);
    }
    const double after = rank == 0 ? before : dot(c, c);
    if (!(after > 1e-16 * before)) continue;
    coarse.resize(coarse.size() + width);
    const double norm = coarse[start + Int{rank} * width + c] = std::sqrt(after);
    for (const int i : rows) at(i, rank) = at(i, c) / norm;
    ++rank;
  }
  return rank;
}

}  // namespace

Unknowns finest_unknowns(const ScaledRows& a, Int side, const Array& near_null_space) {
  const int rows = a.matrix.rows;
  Unknowns unknowns{.item_offsets = multiples_up_to(rows, static_cast<int>(side)),
                    .node_offsets = find_nodes(a.matrix, side),
                    .candidates = {}};
  if (near_null_space.defined()) {
    const Int width = near_null_space.size(1);
    unknowns.width = static_cast<int>(width);
    unknowns.candidates.resize(rows * width);
    compute::to_host(compute::contiguous(near_null_space.broadcast({rows / side, side, width})),
                     unknowns.candidates.data());
    return unknowns;
  }
  const std::vector<int>& starts = unknowns.node_offsets;
  if (unknowns.nodes() == rows) {
    unknowns.candidates = is_scaled_away_from_constants(a) ? a.scales : std::vector(rows, 1.0);
    return unknowns;
  }
  for (int node = 0; node < unknowns.nodes(); ++node)
    unknowns.width = std::max(unknowns.width, starts[node + 1] - starts[node]);
  unknowns.candidates.resize(Int{rows} * unknowns.width);
  for (int node = 0; node < unknowns.nodes(); ++node) {
    for (int i = starts[node]; i < starts[node + 1]; ++i)
      unknowns.candidates[Int{i} * unknowns.width + i - starts[node]] = 1;
  }
  return unknowns;
}

Coarsening coarsen(const ScaledRows& a, const Unknowns& unknowns, double threshold) {
  Coarsening result;
  const std::vector<int> aggregates =
      aggregate(strong_links(a, unknowns, threshold), unknowns.nodes());
  const std::vector<int>& starts = unknowns.node_offsets;
  const int count = std::ranges::max(aggregates) + 1;

  // List the rows of each aggregate.
  std::vector<int> offsets(count + 1);
  for (int node = 0; node < unknowns.nodes(); ++node) {
    if (aggregates[node] >= 0) offsets[aggregates[node] + 1] += starts[node + 1] - starts[node];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int> members(offsets.back());
  std::vector<int> next = offsets;
  for (int node = 0; node < unknowns.nodes(); ++node) {
    for (int i = starts[node]; aggregates[node] >= 0 && i < starts[node + 1]; ++i)
      members[next[aggregates[node]]++] = i;
  }

  Unknowns& coarse = result.coarse;
  coarse.width = unknowns.width;
  coarse.node_offsets = {0};
  std::vector<double> bases = unknowns.candidates;
  std::vector<int> first_columns{0};
  for (int g = 0; g < count; ++g) {
    const std::span rows(members.data() + offsets[g], members.data() + offsets[g + 1]);
    while (unknowns.item_offsets[coarse.item_offsets.size()] <= rows[0])
      coarse.item_offsets.push_back(first_columns.back());
    const int rank = orthonormalise(rows, a.scales, unknowns.width, bases, coarse.candidates);
    first_columns.push_back(first_columns.back() + rank);
    if (rank > 0) coarse.node_offsets.push_back(first_columns.back());
  }
  coarse.item_offsets.resize(unknowns.item_offsets.size(), first_columns.back());

  result.tentative.reserve(std::ssize(bases));
  for (int node = 0; node < unknowns.nodes(); ++node) {
    const int g = aggregates[node];
    for (Int i = starts[node]; i < starts[node + 1]; ++i) {
      for (int c = 0; g >= 0 && c < first_columns[g + 1] - first_columns[g]; ++c) {
        const double value = bases[i * unknowns.width + c];
        if (value != 0) result.tentative.add(first_columns[g] + c, value);
      }
      result.tentative.end_row();
    }
  }
  return result;
}

CsrBuilder smoothed_prolongator(const ScaledRows& scaled, const Unknowns& unknowns,
                                const Coarsening& coarsening, double threshold, double weight) {
  const CsrView& a = scaled.matrix;
  const CsrBuilder& tentative = coarsening.tentative;
  const bool filters = unknowns.is_scalar();
  CsrBuilder result;
  result.reserve(a.offsets[a.rows]);
  std::vector<double> sums(coarsening.coarse.count());
  std::vector<int> last_row_with(sums.size(), -1);
  std::vector<int> columns;
  for (int i = 0; i < a.rows; ++i) {
    const auto add_row = [&](int j, double factor) {
      for (Int k = tentative.offsets[j]; k < tentative.offsets[j + 1]; ++k) {
        const int column = tentative.columns[k];
        if (std::exchange(last_row_with[column], i) != i) columns.push_back(column);
        sums[column] += factor * tentative.values[k];
      }
    };
    double largest = 0;
    for (int k = a.offsets[i]; filters && k < a.offsets[i + 1]; ++k)
      largest = std::max(largest, pull(scaled, unknowns, i, k));
    const double step = weight * scaled.scales[i] * scaled.scales[i];
    double moved = 0;
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
      const int j = a.columns[k];
      if (j == i || !filters || std::abs(pull(scaled, unknowns, i, k)) >= threshold * largest) {
        add_row(j, -step * a.values[k]);
      } else if (tentative.offsets[j] < tentative.offsets[j + 1]) {
        moved += step * a.values[k] * unknowns.candidates[j];
      }
    }
    // The row then acts on the candidate as it did before.
    if (moved != 0) moved = std::clamp(moved / unknowns.candidates[i], -weight, weight);
    add_row(i, 1 - moved);

    std::ranges::sort(columns);
    for (const int column : columns) result.add(column, std::exchange(sums[column], 0));
    result.end_row();
    columns.clear();
  }
  return result;
}

}  // namespace sievegrad::detail
