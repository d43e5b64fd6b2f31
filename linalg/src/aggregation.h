#pragma once

// The part of multigrid's set-up that walks the matrix's graph, on the host.

#include "csr_matrix.h"

namespace sievegrad::detail {

/// What multigrid knows of one level's unknowns, besides their matrix.
struct Unknowns {
  /// Where each item of the batch starts, and the last one ends.
  std::vector<int> item_offsets;
  /// The same for nodes: runs of unknowns that stay together, such as one point's displacements.
  std::vector<int> node_offsets;
  /// The near null space, which coarse levels must be able to represent, as [unknowns, width].
  std::vector<double> candidates;
  int width = 1;

  int count() const { return item_offsets.back(); }
  int nodes() const { return static_cast<int>(node_offsets.size()) - 1; }
  bool is_scalar() const { return width == 1 && nodes() == count(); }
};

/// A matrix on the host, with 1 / sqrt |a_ii| for each row. A row that is left alone has 0.
struct ScaledRows {
  CsrView matrix;
  const std::vector<double>& scales;
};

/// Finds the nodes from the pattern. `near_null_space` is undefined, or has `side` rows.
Unknowns finest_unknowns(const ScaledRows& a, Int side, const Array& near_null_space);

struct Coarsening {
  /// The prolongator before it is smoothed: on each aggregate, a basis of the candidates. A node
  /// that the smoother can solve for by itself is in no aggregate, and has empty rows.
  CsrBuilder tentative;
  Unknowns coarse;
};

/// A link is strong if it has `threshold` times the size of its node's largest one.
Coarsening coarsen(const ScaledRows& a, const Unknowns& unknowns, double threshold);

/// (I - weight D^-1 A) times the tentative prolongator. In a scalar problem the weak links first
/// move to the diagonal, since they would fill the coarse matrices of an anisotropic one.
CsrBuilder smoothed_prolongator(const ScaledRows& a, const Unknowns& unknowns,
                                const Coarsening& coarsening, double threshold, double weight);

}  // namespace sievegrad::detail
