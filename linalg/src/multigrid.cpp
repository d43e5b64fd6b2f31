// Algebraic multigrid by smoothed aggregation. The host builds each prolongator. The coarse
// matrices and the whole cycle are sparse products on the matrix's own device.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/solve.h>

#include <Eigen/LU>
#include <cmath>
#include <numbers>

#include "aggregation.h"
#include "preconditioners.h"
#include "symmetric_eigen.h"

namespace sievegrad::detail {
namespace {

/// An item with this few unknowns is inverted as a dense matrix.
constexpr int most_coarsest_unknowns = 100;
/// A coarse matrix has entries of about 1, so anything below this is the rounding of a zero.
constexpr double coarse_zero = 1e-13;

struct MultigridLevel {
  CsrMatrix matrix;
  /// The smoother adds step * (b - A x) to x, for each of these in turn.
  std::vector<Array> steps{};
  // The last level has neither.
  CsrMatrix prolongator{};
  CsrMatrix restrictor{};
  /// On the last level, if that is small enough.
  CsrMatrix inverse{};
};

/// The sign of each item's diagonal, for each of its rows.
std::vector<double> diagonal_signs(const CsrView& a, const std::vector<double>& diagonal,
                                   Int side) {
  std::vector<double> signs(a.rows);
  for (Int first = 0; first < a.rows; first += side) {
    double sign = 0;
    for (Int i = first; i < first + side; ++i) {
      if (sign == 0 && diagonal[i] != 0) sign = std::copysign(1, diagonal[i]);
      if (diagonal[i] * sign > 0 ||
          std::all_of(a.values + a.offsets[i], a.values + a.offsets[i + 1],
                      [](double value) { return value == 0; })) {
        continue;
      }
      fail<linalg::LinAlgError>(
          "multigrid needs a diagonal of one sign, without zeros, but row {} has {}. Use the "
          "preconditioner 'ilu', or lu.",
          i - first, diagonal[i]);
    }
    std::fill_n(signs.begin() + first, side, sign < 0 ? -1 : 1);
  }
  return signs;
}

/// Up to the rounding of entries that were assembled in float32.
bool is_nearly_symmetric(const ScaledRows& scaled, const CsrView& mirror) {
  const CsrView& a = scaled.matrix;
  std::vector<double> difference(a.rows);
  for (int i = 0; i < a.rows; ++i) {
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) difference[a.columns[k]] = a.values[k];
    for (int k = mirror.offsets[i]; k < mirror.offsets[i + 1]; ++k)
      difference[mirror.columns[k]] -= mirror.values[k];
    for (const CsrView* rows : {&a, &mirror}) {
      for (int k = rows->offsets[i]; k < rows->offsets[i + 1]; ++k) {
        const int j = rows->columns[k];
        if (std::abs(std::exchange(difference[j], 0)) * scaled.scales[i] * scaled.scales[j] > 1e-6)
          return false;
      }
    }
  }
  return true;
}

/// An estimate from above of the spectral radius of D^-1 A.
double spectral_radius(const CsrMatrix& matrix, const ScaledRows& scaled, bool symmetric) {
  // Gershgorin's discs give a bound, both with the rows scaled and with both sides scaled alike.
  const CsrView& a = scaled.matrix;
  std::array<double, 2> bounds{1, 1};
  for (int i = 0; i < a.rows; ++i) {
    std::array<double, 2> sums{};
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
      sums[0] += std::abs(a.values[k]) * scaled.scales[i];
      sums[1] += std::abs(a.values[k]) * scaled.scales[a.columns[k]];
    }
    for (int t = 0; t < 2; ++t) bounds[t] = std::max(bounds[t], sums[t] * scaled.scales[i]);
  }
  const double bound = std::ranges::min(bounds);
  // With a dominant diagonal, the bound is near enough.
  if (bound < 2.001) return bound;

  const Device device = matrix.values.device();
  const Array scales = column_on(device, scaled.scales);
  const auto times = [&](const Array& x, bool transposed) {
    return matrix.times(x * scales, transposed) * scales;
  };
  const auto dot = [](const Array& x, const Array& y) {
    return compute::item(prim::sum(x * y, 0)).to_double();
  };
  Array v = compute::random(Distribution::Normal, {}, scales.shape(), float64, device);
  v = v / std::sqrt(dot(v, v));
  Array previous = v;
  Tridiagonal lanczos;
  for (double beta = 0; std::ssize(lanczos.diagonal) < 10;) {
    Array w = symmetric ? times(v, false) : times(times(v, false), true);
    const double alpha = dot(v, w);
    w = w - v * alpha - previous * beta;
    beta = std::sqrt(dot(w, w));
    lanczos.add(alpha, beta);
    if (!(beta > 1e-8)) break;
    previous = std::exchange(v, w / beta);
  }
  const double largest = lanczos.eigenvalues().cwiseAbs().maxCoeff();
  return std::min(bound, 1.05 * (symmetric ? largest : std::sqrt(largest)));
}

/// Jacobi steps whose product is the Chebyshev polynomial for the upper part of the spectrum.
/// Unlike Gauss-Seidel they are plain products, on any device and any count of threads.
std::vector<Array> smoothing_steps(const Array& scales, double radius, int degree, bool symmetric) {
  // Complex eigenvalues need shorter steps.
  const double lowest = radius / (symmetric ? 4 : 2);
  std::vector<Array> steps;
  for (int k = 0; k < degree; ++k) {
    const double root = (radius + lowest) / 2 +
                        (radius - lowest) / 2 * std::cos(std::numbers::pi * (k + 0.5) / degree);
    steps.push_back(scales * scales / root);
  }
  return steps;
}

/// The dense inverse of each item, outside its null space. With `definite`, each eigenvalue counts
/// by its magnitude, so that the result is positive definite.
CsrMatrix coarsest_inverse(const ScaledRows& scaled, const Unknowns& unknowns, bool definite,
                           Device device) {
  const CsrView& a = scaled.matrix;
  CsrBuilder result;
  for (Int item = 0; item + 1 < std::ssize(unknowns.item_offsets); ++item) {
    check_interrupt();
    const int first = unknowns.item_offsets[item];
    const int side = unknowns.item_offsets[item + 1] - first;
    if (side == 0) continue;
    Eigen::MatrixXd dense = Eigen::MatrixXd::Zero(side, side);
    for (int i = first; i < first + side; ++i) {
      for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
        const int j = a.columns[k];
        dense(i - first, j - first) = a.values[k] * scaled.scales[i] * scaled.scales[j];
      }
    }
    if (definite) {
      const DenseEigenpairs pairs = symmetric_eigenpairs(dense);
      const Eigen::VectorXd reciprocals = pairs.values.unaryExpr([](double value) {
        return std::abs(value) > 100 * coarse_zero ? 1 / std::abs(value) : 1;
      });
      dense = (pairs.vectors * reciprocals.asDiagonal()).lazyProduct(pairs.vectors.transpose());
    } else {
      Eigen::FullPivLU<Eigen::MatrixXd> lu(dense);
      lu.setThreshold(100 * coarse_zero);
      dense = lu.solve(Eigen::MatrixXd::Identity(side, side));
    }
    for (int i = first; i < first + side; ++i) {
      for (int j = first; j < first + side; ++j)
        result.add(j, dense(i - first, j - first) * scaled.scales[i] * scaled.scales[j]);
      result.end_row();
    }
  }
  return result.finish(a.rows, device);
}

int largest_item(const Unknowns& unknowns) {
  int largest = 0;
  for (Int item = 0; item + 1 < std::ssize(unknowns.item_offsets); ++item)
    largest = std::max(largest, unknowns.item_offsets[item + 1] - unknowns.item_offsets[item]);
  return largest;
}

class Multigrid {
 public:
  /// `matrix` has no negative diagonal entry.
  Multigrid(CsrMatrix matrix, Int side, bool definite, const Array& near_null_space) {
    const Device device = matrix.values.device();
    Unknowns unknowns;
    bool symmetric = definite;
    for (int depth = 0;; ++depth) {
      check_interrupt();
      MultigridLevel& level = levels_.emplace_back(MultigridLevel{matrix});
      const CsrMatrix on_host = matrix.to(cpu);
      const CsrView rows(on_host);
      const auto scales = rows.diagonal_scales(depth == 0 ? 0 : coarse_zero);
      const ScaledRows a{rows, scales};
      if (depth == 0) unknowns = finest_unknowns(a, side, near_null_space);
      if (largest_item(unknowns) <= most_coarsest_unknowns) {
        level.inverse = coarsest_inverse(a, unknowns, definite, device);
        return;
      }
      const CsrMatrix mirror = symmetric ? on_host : on_host.transposed();
      if (depth == 0 && !symmetric) symmetric = is_nearly_symmetric(a, CsrView(mirror));

      const double radius = spectral_radius(matrix, a, symmetric);
      // A second step on the finest level of a symmetric matrix costs more than it saves.
      const int degree = depth == 0 && symmetric ? 1 : 2;
      level.steps = smoothing_steps(column_on(device, scales), radius, degree, symmetric);
      // A strength threshold above 1/4 leaves out the diagonal links of stretched bilinear
      // elements. It falls with the depth, since coarse matrices have more and weaker links.
      const double threshold = 0.3 * std::pow(0.75, depth);
      Coarsening next = coarsen(a, unknowns, threshold);
      // Either the smoother suffices, or further levels would cost more than they gain.
      if (next.coarse.count() == 0 || next.coarse.count() > 0.8 * unknowns.count()) return;

      const auto smoothed = [&](const CsrMatrix& by) {
        return smoothed_prolongator({CsrView(by), scales}, unknowns, next, threshold,
                                    (symmetric ? 1.5 : 4.0 / 3) / radius)
            .finish(next.coarse.count(), cpu);
      };
      const CsrMatrix prolongator = smoothed(on_host);
      level.prolongator = prolongator.to(device);
      level.restrictor = (symmetric ? prolongator : smoothed(mirror)).transposed().to(device);
      matrix = level.restrictor.times(matrix.times(level.prolongator));
      unknowns = std::move(next.coarse);
    }
  }

  /// Both smoothings are the same polynomial, so the cycle on the transposed matrices is this
  /// cycle's transpose.
  Array cycle(const Array& b, bool transposed, std::size_t depth = 0) const {
    const MultigridLevel& level = levels_[depth];
    if (level.inverse.values.defined()) return level.inverse.times(b, transposed);
    Array x = b * level.steps[0];
    const auto residual = [&] {
      Array r = level.matrix.times(x, transposed);
      compute::binary_into(BinaryOp::Sub, b, r, r);
      return r;
    };
    const auto smooth = [&](std::size_t first) {
      for (std::size_t k = first; k < level.steps.size(); ++k) {
        const Array r = residual();
        compute::binary_into(BinaryOp::Mul, r, level.steps[k].broadcast(r.shape()), r);
        compute::binary_into(BinaryOp::Add, x, r, x);
      }
    };
    smooth(1);
    if (depth + 1 < levels_.size()) {
      const CsrMatrix& down = transposed ? level.prolongator : level.restrictor;
      const CsrMatrix& up = transposed ? level.restrictor : level.prolongator;
      const Array correction = cycle(down.times(residual(), transposed), transposed, depth + 1);
      compute::binary_into(BinaryOp::Add, x, up.times(correction, transposed), x);
    }
    smooth(0);
    return x;
  }

 private:
  std::vector<MultigridLevel> levels_;
};

Array checked_near_null_space(const Array& given, Int side, Device device) {
  if (!given.defined()) return given;
  if (given.rank() != 2 || given.size(0) != side || given.size(1) == 0) {
    fail<ShapeError>(
        "near_null_space has shape {}, but must have {} rows, and a column for each "
        "vector.",
        given.shape(), side);
  }
  if (given.device() != device)
    fail<DeviceError>("near_null_space is on {}, but the matrix is on {}.", given.device(), device);
  const Array wide = compute::cast(given.alias(), float64);
  const Array sizes = compute::reduce(ReduceOp::Max, compute::unary(UnaryOp::Abs, wide), 0);
  Array scaled = wide / sizes;
  if (compute::count(compute::compare(CompareOp::Equal, scaled, scaled)) != scaled.numel())
    fail<ValueError>("each column of near_null_space must be finite, and not all zero.");
  return scaled;
}

}  // namespace

ApproximateInverse multigrid(const CsrMatrix& matrix, Int side, bool symmetric,
                             const Array& near_null_space) {
  const Device device = matrix.values.device();
  const Array candidates = checked_near_null_space(near_null_space, side, device);
  const CsrMatrix on_host = matrix.to(cpu);
  const CsrView a(on_host);
  const std::vector<double> signs = diagonal_signs(a, a.diagonal(), side);
  // No Krylov method minds the sign of an item's preconditioner, so a negative item is negated.
  CsrMatrix positive = matrix;
  if (std::ranges::min(signs) < 0) {
    std::vector<double> values(a.values, a.values + a.offsets[a.rows]);
    for (Int k = 0; k < std::ssize(values); ++k) values[k] *= signs[a.columns[k]];
    positive.values = compute::from_host(values.data(), std::ssize(values), float64, device);
  }
  return [levels = std::make_shared<const Multigrid>(positive, side, symmetric, candidates)](
             const Array& r, bool transposed) { return levels->cycle(r, transposed); };
}

}  // namespace sievegrad::detail
