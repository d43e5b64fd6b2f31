// LU with partial pivoting, of the matrix with its rows and columns scaled to one size.

#include <sievegrad/core/detail/fail.h>

#include <Eigen/SparseLU>
#include <bit>
#include <numeric>

#include "dense_lu.h"
#include "factors.h"

namespace sievegrad::detail {
namespace {

/// Eigen asks for the cache sizes in a function's static, which a fork must not interrupt.
[[maybe_unused]] const bool is_eigen_ready = (Eigen::initParallel(), true);

class ScaledLu : public Factors {
 public:
  explicit ScaledLu(const SquareMatrix& matrix) {
    HostVector rows = reciprocal_powers(matrix.magnitude_product(HostVector::Ones(matrix.side())));
    // Similar rows stay as they are, so a dominant diagonal gives the pivots, and less fill.
    if (rows.maxCoeff() <= 1024 * rows.minCoeff()) rows.setConstant(rows.minCoeff());
    scales = {rows, reciprocal_powers(matrix.transposed().magnitude_product(rows))};
  }

  void substitute(Eigen::Ref<HostColumns> x, bool transposed) const final {
    x.array().colwise() *= scales[transposed ? 1 : 0].array();
    substitute_scaled(x, transposed);
    x.array().colwise() *= scales[transposed ? 0 : 1].array();
  }

  LogDeterminant log_determinant() const final {
    const HostVector pivots = scaled_pivots();
    // Powers of two are summed apart, so that those of the scales cancel exactly.
    LogDeterminant result{permutation_sign(), 0};
    double twos = 0;
    for (Int k = 0; k < pivots.size(); ++k) {
      if (!std::isfinite(pivots[k])) return {NAN, NAN};
      const int exponent = std::ilogb(pivots[k]);
      if (pivots[k] < 0) result.sign = -result.sign;
      result.log_magnitude += std::log(std::scalbn(std::abs(pivots[k]), -exponent));
      twos += exponent - std::ilogb(scales[0][k]) - std::ilogb(scales[1][k]);
    }
    result.log_magnitude += twos * std::log(2.0);
    return result;
  }

 protected:
  double scaled(Int row, Int column, double value) const {
    return value * scales[0][row] * scales[1][column];
  }

 private:
  virtual void substitute_scaled(Eigen::Ref<HostColumns> x, bool transposed) const = 0;
  virtual HostVector scaled_pivots() const = 0;
  virtual double permutation_sign() const = 0;
};

class DenseLuFactors final : public ScaledLu {
 public:
  explicit DenseLuFactors(const SquareMatrix& matrix) : ScaledLu(matrix), lu_(matrix.side()) {
    const HostBlock a = lu_.block();
    if (matrix.is_dense()) {
      copy_block(matrix.block(), a);
      for (Int i = 0; i < a.rows; ++i) {
        Eigen::Map<HostVector> row(&a(i, 0), a.columns);
        row = (row * scales[0][i]).cwiseProduct(scales[1]);
      }
    } else {
      std::fill_n(a.data, a.rows * a.row_step, 0.0);
      matrix.for_each_entry([&](Int i, Int j, double value) { a(i, j) = scaled(i, j, value); });
    }
    lu_.factorise();
  }

  bool broke_down() const { return (scaled_pivots().array() == 0).any(); }

  PivotSteps pivot_steps() const override {
    std::vector<int> columns(lu_.block().columns);
    std::iota(columns.begin(), columns.end(), 0);
    return {inverse_permutation(lu_.pivot_rows()), columns};
  }

 private:
  void substitute_scaled(Eigen::Ref<HostColumns> x, bool transposed) const override {
    lu_.solve(block_of(x), transposed);
  }
  HostVector scaled_pivots() const override {
    const HostBlock a = lu_.block();
    return HostVector::NullaryExpr(a.rows, [&](Int k) { return a(k, k); });
  }
  double permutation_sign() const override { return lu_.permutation_sign(); }

  DenseLu lu_;
};

/// Eigen's LU, which here takes its analysis from the pattern's plans.
class PlannedLu : public Eigen::SparseLU<HostMatrix> {
 public:
  /// `values` has the pattern of `matrix`.
  PlannedLu(const SquareMatrix& matrix, const HostMatrix& values) {
    // The order of the columns, by COLAMD, and their elimination tree.
    std::tie(m_perm_c, m_etree) = matrix.plan([&] {
      analyzePattern(values);
      return std::pair(m_perm_c, m_etree);
    });
    m_analysisIsOk = true;
    factorize(values);
    if (lastErrorMessage().find("MEMORY") != std::string::npos) throw std::bad_alloc();
  }

  /// The supernodes of L hold U's diagonal blocks too.
  HostVector pivots() const {
    return HostVector::NullaryExpr(cols(), [&](Int k) {
      SCMatrix::InnerIterator entry(m_Lstore, k);
      while (entry.index() != k) ++entry;
      return entry.value();
    });
  }
  double permutation_sign() const { return static_cast<double>(m_detPermR * m_detPermC); }
};

class SparseLuFactors final : public ScaledLu {
 public:
  explicit SparseLuFactors(const SquareMatrix& matrix)
      : ScaledLu(matrix), lu_(matrix, scaled_by_columns(matrix)) {}

  bool broke_down() const { return !lu_.lastErrorMessage().empty(); }

  PivotSteps pivot_steps() const override {
    const auto& rows = lu_.rowsPermutation().indices();
    const auto& columns = lu_.colsPermutation().indices();
    return {{rows.begin(), rows.end()}, {columns.begin(), columns.end()}};
  }

 private:
  HostMatrix scaled_by_columns(const SquareMatrix& matrix) const {
    HostMatrix result(matrix.side(), matrix.side());
    result.resizeNonZeros(std::ssize(matrix.values()));
    int* starts = result.outerIndexPtr();
    matrix.for_each_entry([&](Int, Int column, double) { ++starts[column + 1]; });
    std::partial_sum(starts, starts + matrix.side() + 1, starts);
    std::vector<int> next(starts, starts + matrix.side());
    matrix.for_each_entry([&](Int row, Int column, double value) {
      result.innerIndexPtr()[next[column]] = static_cast<int>(row);
      result.valuePtr()[next[column]++] = scaled(row, column, value);
    });
    return result;
  }

  void substitute_scaled(Eigen::Ref<HostColumns> x, bool transposed) const override {
    const HostColumns b = x;
    x = transposed ? HostColumns(lu_.transpose().solve(b)) : HostColumns(lu_.solve(b));
  }
  HostVector scaled_pivots() const override { return lu_.pivots(); }
  double permutation_sign() const override { return lu_.permutation_sign(); }

  mutable PlannedLu lu_;  ///< Eigen's `transpose` changes nothing, but is not const.
};

/// The factors of a matrix, as those of its transpose.
class TransposedFactors final : public Factors {
 public:
  explicit TransposedFactors(SharedFactors factors) : factors_(std::move(factors)) {
    scales = {factors_->scales[1], factors_->scales[0]};
  }

  void substitute(Eigen::Ref<HostColumns> x, bool transposed) const override {
    factors_->substitute(x, !transposed);
  }
  LogDeterminant log_determinant() const override { return factors_->log_determinant(); }
  PivotSteps pivot_steps() const override {
    PivotSteps steps = factors_->pivot_steps();
    steps.rows.swap(steps.columns);
    return steps;
  }

 private:
  SharedFactors factors_;
};

template <class Lu>
SharedFactors unless_broken_down(const SquareMatrix& matrix) {
  const auto lu = std::make_shared<const Lu>(matrix);
  return lu->broke_down() ? nullptr : lu;
}

}  // namespace

HostVector reciprocal_powers(const HostVector& sizes) {
  return sizes.unaryExpr([](double size) {
    const auto bits = std::bit_cast<std::uint64_t>(std::clamp(size, 0x1p-1020, 0x1p1020));
    return 1 / std::bit_cast<double>(bits >> 52 << 52);
  });
}

SharedFactors lu_factors(const SquareMatrix& matrix, Pivoting pivoting) {
  const Int side = matrix.side();
  const Int entries = std::ssize(matrix.values());
  // A row or a column is empty. Eigen would find no room for the factors of such a matrix.
  if (entries < side) return nullptr;
  if (pivoting == Pivoting::Columns) {
    const SharedFactors factors = lu_factors(matrix.transposed(), Pivoting::Rows);
    return factors ? std::make_shared<TransposedFactors>(factors) : nullptr;
  }
  // A small or well-filled matrix does not repay the work on indices.
  if (side <= 32 || 4 * entries >= side * side) return unless_broken_down<DenseLuFactors>(matrix);
  try {
    return unless_broken_down<SparseLuFactors>(matrix);
  } catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>(
        "the LU factors fill more than the memory. Solve by iterations instead, such as gmres with "
        "the preconditioner ilu.");
  }
}

}  // namespace sievegrad::detail
