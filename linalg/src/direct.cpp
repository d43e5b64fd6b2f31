// Solves by Eigen's factorisations, which report success on some singular matrices. So each is
// probed once, and each solution's residual is checked.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>

#include "inverse.h"

namespace sievegrad::detail {
namespace {

using linalg::LinAlgError;
using Matrix = Eigen::SparseMatrix<double>;
using Vector = Eigen::VectorXd;

Matrix to_eigen(const Pattern& pattern, const Array& values) {
  const Structure& structure = pattern.structure();
  if (!values.device().is_cpu()) {
    fail<DeviceError>(
        "LU and Cholesky run on the CPU. Move the operands there, or use cg or bicgstab.");
  }
  if (structure.indices.dtype() != int32) {
    fail<ValueError>("direct solves take fewer than 2^31 rows and entries. Use cg or bicgstab.");
  }
  const Eigen::Map<const Matrix> columns(
      structure.rows, structure.rows, pattern.stored(), structure.offsets.view().as<int>(),
      structure.indices.view().as<int>(), values.view().as<double>());
  return pattern.by_column() ? Matrix(columns) : Matrix(columns.transpose());
}

[[noreturn]] void refuse_singular() {
  fail<LinAlgError>(
      "the matrix is singular, or too nearly so for float64. Remove dependent rows, or add to its "
      "diagonal.");
}

/// Calls `solve(b)` for each column.
template <class Solve>
Array by_columns(const Array& b, const Solve& solve) {
  const Array columns = compute::clone(b.transposed());
  for (Int j = 0; j < b.size(1); ++j) {
    Eigen::Map<Vector> column(columns.view().as<double>() + j * b.size(0), b.size(0));
    column = solve(Vector(column));
  }
  return columns.transposed();
}

class Factorisation : public Inverse {
 public:
  Array apply(const Array& b, bool transposed, const Array& /*guess*/) const override {
    return by_columns(b, [&](const Vector& column) {
      Vector x = checked(column, transposed);
      if (is_narrow_ && size(residual_of(x.cast<float>().cast<double>(), column, transposed),
                             transposed) > size(column, transposed)) {
        fail<LinAlgError>(
            "the matrix is singular, or too nearly so for its dtype: once rounded, the solution "
            "fits worse than zeros would. Remove dependent rows, or use float64.");
      }
      return x;
    });
  }

 protected:
  Factorisation(const Pattern& pattern, const Array& values, DType dtype)
      : matrix_(to_eigen(pattern, values)), is_narrow_(dtype != float64) {
    for (Vector& scale : scales_) scale.setZero(matrix_.rows());
    for (Eigen::Index column = 0; column < matrix_.cols(); ++column) {
      for (Matrix::InnerIterator entry(matrix_, column); entry; ++entry) {
        scales_[0][entry.row()] += std::abs(entry.value());
        scales_[1][column] += std::abs(entry.value());
      }
    }
    if (!scales_[0].allFinite()) fail<LinAlgError>("the matrix holds NaN or infinity.");
    if (std::min(scales_[0].minCoeff(), scales_[1].minCoeff()) == 0) refuse_singular();
  }

  /// The first solution points along a null vector, if there is one, and nothing solves for that.
  void probe() const {
    const Array draws = compute::random(Distribution::Uniform, {}, matrix_.rows(), float64, cpu);
    const Vector start =
        Eigen::Map<Vector>(draws.view().as<double>(), matrix_.rows()).array() + 0.5;
    const Vector x = checked(start.cwiseProduct(scales_[0]), false);
    checked((x / x.lpNorm<Eigen::Infinity>()).cwiseProduct(scales_[0]), false);
  }

  virtual Vector substitute(const Vector& b, bool transposed) const = 0;

  Matrix matrix_;
  std::array<Vector, 2> scales_;  ///< Of the rows and of the columns.

 private:
  Vector residual_of(const Vector& x, const Vector& b, bool transposed) const {
    return transposed ? Vector(b - matrix_.transpose() * x) : Vector(b - matrix_ * x);
  }

  double size(const Vector& v, bool transposed) const {
    return v.cwiseQuotient(scales_[transposed ? 1 : 0]).lpNorm<Eigen::Infinity>();
  }

  Vector checked(const Vector& b, bool transposed) const {
    constexpr int most_refinements = 3;
    constexpr double rounding = 1e-14;
    constexpr double worst_accepted = 1e-2;
    Vector x = substitute(b, transposed);
    if (!b.allFinite()) return x;
    for (int round = 0; x.allFinite(); ++round) {
      const Vector residual = residual_of(x, b, transposed);
      const double error = size(residual, transposed);
      if (round == most_refinements || error <= rounding * x.lpNorm<Eigen::Infinity>()) {
        if (error <= worst_accepted * size(b, transposed)) return x;
        break;
      }
      x += substitute(residual, transposed);
    }
    refuse_singular();
  }

  bool is_narrow_;
};

class Lu final : public Factorisation {
 public:
  Lu(const Pattern& pattern, const Array& values, DType dtype)
      : Factorisation(pattern, values, dtype), lu_(matrix_) {
    if (lu_.lastErrorMessage().find("MEMORY") != std::string::npos) throw std::bad_alloc();
    if (lu_.info() != Eigen::Success) refuse_singular();
    probe();
  }

 private:
  Vector substitute(const Vector& b, bool transposed) const override {
    return transposed ? Vector(lu_.transpose().solve(b)) : Vector(lu_.solve(b));
  }

  mutable Eigen::SparseLU<Matrix> lu_;  // Its transpose() changes nothing, but is not const.
};

class Cholesky final : public Factorisation {
 public:
  Cholesky(const Pattern& pattern, const Array& values, DType dtype)
      : Factorisation(pattern, values, dtype) {
    // Refinement makes up for as much as this, so that gradcheck may change one entry at a time.
    constexpr double most_asymmetry = 1e-4;
    const Matrix asymmetry = matrix_ - Matrix(matrix_.transpose());
    const Vector sizes = asymmetry.cwiseAbs() * Vector::Ones(matrix_.rows());
    if (Eigen::Index row = 0; sizes.cwiseQuotient(scales_[0]).maxCoeff(&row) > most_asymmetry) {
      fail<LinAlgError>("row {} differs from column {}. Store both triangles, or use lu.", row,
                        row);
    }
    if (llt_.compute(matrix_).info() != Eigen::Success) {
      fail<LinAlgError>("the matrix is not positive definite. Use lu, unless it is singular.");
    }
    probe();
  }

 private:
  Vector substitute(const Vector& b, bool /*transposed*/) const override { return llt_.solve(b); }

  Eigen::SimplicialLLT<Matrix> llt_;
};

template <class Kind>
std::shared_ptr<const Inverse> factorised(const Pattern& matrix, const Array& values, DType dtype) {
  try {
    return std::make_shared<Kind>(matrix, values, dtype);
  } catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("the factors fill more than the memory. Use cg or bicgstab.");
  }
}

}  // namespace

std::shared_ptr<const Inverse> lu_inverse(const Pattern& matrix, const Array& values, DType dtype) {
  return factorised<Lu>(matrix, values, dtype);
}

std::shared_ptr<const Inverse> cholesky_inverse(const Pattern& matrix, const Array& values,
                                                DType dtype) {
  return factorised<Cholesky>(matrix, values, dtype);
}

}  // namespace sievegrad::detail
