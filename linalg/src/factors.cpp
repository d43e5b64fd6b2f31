#include "factors.h"

#include <Eigen/LU>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <bit>

namespace sievegrad::detail {
namespace {

/// Eigen asks for the cache sizes in a function's static, which a fork must not interrupt.
[[maybe_unused]] const bool is_eigen_ready = (Eigen::initParallel(), true);

/// Powers of two near the reciprocals, so that scaling rounds nothing.
HostVector reciprocal_powers(const HostVector& sizes) {
  return sizes.unaryExpr([](double size) {
    const auto bits = std::bit_cast<std::uint64_t>(std::clamp(size, 0x1p-1020, 0x1p1020));
    return 1 / std::bit_cast<double>(bits >> 52 << 52);
  });
}

std::array<HostVector, 2> scales_of_rows_then_columns(const HostMatrix& matrix) {
  HostVector rows =
      reciprocal_powers(magnitude_product(matrix, HostVector::Ones(matrix.rows()), false));
  // Rows of similar sizes stay as they are, so a dominant diagonal gives the pivots, and less fill.
  if (rows.maxCoeff() <= 1024 * rows.minCoeff()) rows.setConstant(rows.minCoeff());
  return {rows, reciprocal_powers(magnitude_product(matrix, rows, true))};
}

template <class Lu>
auto substitution(std::shared_ptr<Lu> lu, const std::array<HostVector, 2>& scales) {
  return [lu = std::move(lu), scales](const HostVector& b, bool transposed) {
    const HostVector scaled = b.cwiseProduct(scales[transposed ? 1 : 0]);
    HostVector x =
        transposed ? HostVector(lu->transpose().solve(scaled)) : HostVector(lu->solve(scaled));
    x.array() *= scales[transposed ? 0 : 1].array();
    return x;
  };
}

Factors lu_with_row_pivots(const HostMatrix& unscaled) {
  Factors factors{scales_of_rows_then_columns(unscaled)};
  HostMatrix matrix = unscaled;
  const Eigen::Index side = matrix.rows();
  for (Eigen::Index column = 0; column < side; ++column) {
    for (HostMatrix::InnerIterator entry(matrix, column); entry; ++entry) {
      entry.valueRef() = entry.value() * factors.scales[0][entry.row()] * factors.scales[1][column];
    }
  }
  // A small or well-filled matrix does not repay the work on indices.
  if (side <= 32 || 4 * matrix.nonZeros() >= side * side) {
    const auto lu = std::make_shared<Eigen::PartialPivLU<Eigen::MatrixXd>>(matrix.toDense());
    if ((lu->matrixLU().diagonal().array() != 0).all())
      factors.substitute = substitution(lu, factors.scales);
    return factors;
  }
  const auto lu = std::make_shared<Eigen::SparseLU<HostMatrix>>(matrix);
  if (lu->lastErrorMessage().find("MEMORY") != std::string::npos) throw std::bad_alloc();
  if (lu->info() == Eigen::Success) factors.substitute = substitution(lu, factors.scales);
  return factors;
}

}  // namespace

Factors lu_factors(const HostMatrix& matrix, Pivoting pivoting) {
  // A row or a column is empty. Eigen would find no room for the factors of such a matrix.
  if (matrix.nonZeros() < matrix.rows()) return {};
  if (pivoting == Pivoting::Rows) return lu_with_row_pivots(matrix);
  Factors factors = lu_with_row_pivots(matrix.transpose());
  std::swap(factors.scales[0], factors.scales[1]);
  if (!factors.substitute) return factors;
  factors.substitute = [flipped = std::move(factors.substitute)](const HostVector& b,
                                                                 bool transposed) {
    return flipped(b, !transposed);
  };
  return factors;
}

Factors cholesky_factors(const HostMatrix& matrix, Asymmetry& asymmetry) {
  const HostVector scales = reciprocal_powers(HostVector(matrix.diagonal()).cwiseAbs().cwiseSqrt());
  const HostMatrix skew = matrix - HostMatrix(matrix.transpose());
  for (Eigen::Index column = 0; column < skew.cols(); ++column) {
    for (HostMatrix::InnerIterator entry(skew, column); entry; ++entry) {
      const double size = std::abs(entry.value()) * scales[entry.row()] * scales[column];
      if (size > asymmetry.size) asymmetry = {size, std::min(column, entry.row())};
    }
  }
  Factors factors{.scales = {scales, scales}, .is_approximate = asymmetry.size > 2e-15};
  const auto llt = std::make_shared<Eigen::SimplicialLLT<HostMatrix>>();
  if (asymmetry.size == 0) {
    llt->compute(matrix);
  } else {
    llt->compute(HostMatrix(matrix - 0.5 * skew));
  }
  if (llt->info() != Eigen::Success) return factors;
  factors.substitute = [llt](const HostVector& b, bool /*transposed*/) {
    return HostVector(llt->solve(b));
  };
  return factors;
}

}  // namespace sievegrad::detail
