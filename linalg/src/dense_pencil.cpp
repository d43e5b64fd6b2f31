// The smallest eigenpairs of a small pencil, from all of them.

#include <Eigen/Cholesky>

#include "pencil.h"
#include "symmetric_eigen.h"

namespace sievegrad::detail {

std::optional<PencilEigenpairs> smallest_of_all_eigenpairs(const Pencil& pencil, Eigen::Index k) {
  DenseEigenpairs all;
  if (pencil.has_mass()) {
    const Eigen::LLT<Eigen::MatrixXd> root(pencil.m.toDense());
    if (root.info() != Eigen::Success) refuse_indefinite_mass();
    Eigen::MatrixXd reduced = pencil.a.toDense();
    root.matrixL().solveInPlace(reduced);
    reduced.transposeInPlace();
    root.matrixL().solveInPlace(reduced);
    all = symmetric_eigenpairs(reduced);
    root.matrixU().solveInPlace(all.vectors);
  } else {
    all = symmetric_eigenpairs(pencil.a.toDense());
  }
  HostVector noise = HostVector::Constant(pencil.side(), 1e-14 * all.values.cwiseAbs().maxCoeff());
  // The method errs by a share of the largest eigenvalue, which beside a penalty is too much.
  if (noise[0] > 1e-12 * pencil.small_entry) {
    for (Eigen::Index j = 0; j < pencil.side(); ++j) {
      const PairQuality pair = pencil.quality_of(all.vectors.col(j));
      const double slack = 1e-13 * pair.magnitude + 1e-12 * pencil.small_entry;
      if (!pair.is_within(1e-12) || std::abs(pair.value - all.values[j]) > slack)
        return std::nullopt;
      noise[j] = std::min(noise[j], 1e-12 * pair.size);
    }
  }
  const Eigen::Index rest = pencil.side() - k;
  const auto solve_outside = [values = HostVector(all.values.tail(rest)),
                              vectors = Eigen::MatrixXd(all.vectors.rightCols(rest)),
                              noise = HostVector(noise.tail(rest))](
                                 const HostVector& g, double value,
                                 double resolution) -> std::optional<HostVector> {
    HostVector parts = vectors.transpose() * g;
    for (Eigen::Index j = 0; j < parts.size(); ++j) {
      const bool is_tied = values[j] - value <= resolution + noise[j];
      if (is_tied && std::abs(parts[j]) > 1e-13 * g.norm()) return std::nullopt;
      parts[j] = is_tied ? 0 : parts[j] / (values[j] - value);
    }
    return vectors * parts;
  };
  return PencilEigenpairs{all.values.head(k), all.vectors.leftCols(k), solve_outside};
}

}  // namespace sievegrad::detail
