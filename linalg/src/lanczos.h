#pragma once

// Spectra's restarted Lanczos method, in the inner product of a pencil's M.

#include "pencil.h"

namespace sievegrad::detail {

/// V^T x.
HostVector dots(const ColumnsIn& vectors, const HostVector& x);
/// x -= V weights.
void subtract_combination(const ColumnsIn& vectors, const HostVector& weights, HostVector& x);

/// An operator T that is symmetric in that inner product, on a space of `room` dimensions.
struct LanczosOperator {
  std::function<void(HostVector&)> apply;  ///< Replaces M x with T x.
  Eigen::Index room;
};

struct LanczosLimits {
  Eigen::Index count;
  Eigen::Index basis;  ///< More than `count`.
  int restarts;
};

struct RitzPairs {
  HostVector values;  ///< Descending.
  HostColumns vectors;
};

/// Those of the `count` largest that have converged. `start` has length 1.
RitzPairs largest_ritz_pairs(const Pencil& pencil, const LanczosOperator& op,
                             const HostVector& start, LanczosLimits limits);

}  // namespace sievegrad::detail
