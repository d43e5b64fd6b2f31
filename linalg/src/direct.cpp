// LU and Cholesky on the CPU. Each item of a batch is factorised and judged on its own.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

#include "inverse.h"
#include "refinement.h"

namespace sievegrad::detail {
namespace {

using linalg::LinAlgError;
using linalg::Method;

/// One matrix, with the errors that name it.
class DirectItem {
 public:
  /// `number` is its place in a batch, if it has one.
  DirectItem(const SquareMatrix& matrix, std::optional<Int> number, Method method, DType dtype)
      : number_(number),
        is_narrow_(dtype != float64),
        refinement_(method == Method::Lu ? by_lu(matrix) : by_cholesky(matrix)) {}

  void solve_in_place(Eigen::Ref<HostColumns> x, bool transposed) const {
    const ScratchCopy<> given(x);
    const auto& b = given.values;
    if (const std::vector<Int> unsolved = refinement_.solve(x, transposed); !unsolved.empty())
      x(Eigen::all, unsolved) = solved_by_other_pivots(b(Eigen::all, unsolved), transposed);
    for (Int j = 0; j < x.cols(); ++j) {
      if (!is_finite(x.col(j)) && is_finite(b.col(j))) {
        fail<LinAlgError>("the solution for {} overflows float64. Scale the right-hand side down.",
                          name());
      }
      if (is_narrow_ && refinement_.is_float32_noise(x.col(j), b.col(j), transposed)) {
        fail<LinAlgError>(
            "{} is singular, or too nearly so for its dtype: the rounding of its entries decides "
            "the solution. Remove dependent rows, or build it in float64.",
            name());
      }
    }
  }

  /// Factors of the matrix itself. Cholesky's may be those of its symmetric part, which refinement
  /// corrects in a solve, but not in a determinant.
  SharedFactors exact_factors() const {
    if (is_narrow_) refuse_if_rounding_decides();
    const SharedFactors& own = refinement_.factors();
    return own->is_approximate ? lu_factors(refinement_.matrix(), Pivoting::Rows) : own;
  }

 private:
  std::string name() const {
    return number_ ? fmt::format("the matrix of item {}", *number_) : "the matrix";
  }

  /// Solves for the right-hand side that shows singularity best, which one solve finds.
  void refuse_if_rounding_decides() const {
    HostColumns x(refinement_.matrix().side(), 1);
    compute::to_host(compute::random(Distribution::Normal, {}, x.rows(), float64, cpu), x.data());
    solve_in_place(x, true);
    x /= x.cwiseAbs().maxCoeff();
    solve_in_place(x, false);
  }

  [[noreturn]] void refuse_singular() const {
    fail<LinAlgError>(
        "{} is singular, or too nearly so for float64. Remove dependent rows, or add to its "
        "diagonal.",
        name());
  }

  [[noreturn]] void refuse_asymmetric() const {
    fail<LinAlgError>(
        "{0} is not symmetric: row {1} differs from column {1}. Store both triangles, or use lu.",
        name(), asymmetric_row_.value_or(0));
  }

  HostColumns solved_by_other_pivots(HostColumns x, bool transposed) const {
    if (may_pivot_by_columns_) {
      const SquareMatrix& matrix = refinement_.matrix();
      const Refinement other(matrix, lu_factors(matrix, Pivoting::Columns));
      if (other.is_usable() && other.solve(x, transposed).empty()) return x;
    }
    if (asymmetric_row_) refuse_asymmetric();
    refuse_singular();
  }

  Refinement by_lu(const SquareMatrix& matrix) {
    {
      Refinement by_rows(matrix, lu_factors(matrix, Pivoting::Rows));
      may_pivot_by_columns_ = by_rows.is_usable();
      if (by_rows.is_usable()) return by_rows;
    }
    // Poor pivots can make a sound matrix look singular, so it gets a second opinion.
    check_interrupt();
    Refinement by_columns(matrix, lu_factors(matrix, Pivoting::Columns));
    if (!by_columns.is_usable()) refuse_singular();
    return by_columns;
  }

  Refinement by_cholesky(const SquareMatrix& matrix) {
    // Refinement corrects an asymmetry up to this, which lets gradcheck change a single entry.
    constexpr double most_asymmetry = 1e-2;
    const Symmetry symmetry(matrix);
    if (!symmetry.is_within_rounding()) asymmetric_row_ = symmetry.row;
    if (symmetry.asymmetry > most_asymmetry) refuse_asymmetric();
    SharedFactors factors = cholesky_factors(matrix, symmetry);
    if (!factors && asymmetric_row_) refuse_asymmetric();
    if (!factors)
      fail<LinAlgError>("{} is not positive definite. Use lu, unless it is singular.", name());
    Refinement refinement(matrix, std::move(factors));
    if (refinement.is_usable()) return refinement;
    if (asymmetric_row_) refuse_asymmetric();
    refuse_singular();
  }

  std::optional<Int> number_;
  bool is_narrow_;
  bool may_pivot_by_columns_ = false;
  std::optional<Int> asymmetric_row_;
  Refinement refinement_;  // Last, since making it sets the two before it.
};

using DirectItems = std::vector<DirectItem>;

Inverse inverse_by_items(std::shared_ptr<const DirectItems> items) {
  return [items = std::move(items)](const Array& b, bool transposed,
                                    const IterationControl& /*control*/) {
    const Int side = b.size(0) / std::ssize(*items);
    // Columns are solved together, but no more of them than keeps their copies in the last cache.
    const Int together = std::max<Int>((Int{1} << 18) / side / 32, 1) * 32;
    const Array columns = compute::clone(b.transposed());
    Eigen::Map<HostColumns> x(columns.view().as<double>(), b.size(0), b.size(1));
    for (Int i = 0; i < std::ssize(*items); ++i) {
      for (Int j = 0; j < x.cols(); j += together) {
        (*items)[i].solve_in_place(x.block(i * side, j, side, std::min(together, x.cols() - j)),
                                   transposed);
      }
    }
    return columns.transposed();
  };
}

}  // namespace

PreparedInverse direct_inverse(const Pattern& matrix, Int side, const Array& values, Method method,
                               DType dtype) {
  const Int count = matrix.is_sparse() ? matrix.rows() / side : values.numel() / (side * side);
  const auto items = std::make_shared<DirectItems>();
  for (Int i = 0; i < count; ++i) {
    check_interrupt();
    items->emplace_back(SquareMatrix(matrix, values, side, i),
                        count > 1 ? std::optional(i) : std::nullopt, method, dtype);
  }
  return {inverse_by_items(items), [items](Int i) { return (*items)[i].exact_factors(); }};
}

Inverse lu_inverse_of_items(const Array& matrices, const Array& items, DType dtype) {
  const Array numbers = compute::contiguous(compute::transfer(items, cpu));
  const Array own = compute::contiguous(compute::transfer(compute::gather(matrices, items), cpu));
  const auto factorised = std::make_shared<DirectItems>();
  for (Int i = 0; i < items.size(0); ++i) {
    check_interrupt();
    factorised->emplace_back(
        SquareMatrix({}, own, matrices.size(1), i),
        matrices.size(0) > 1 ? std::optional(numbers.view().as<Int>()[i]) : std::nullopt,
        Method::Lu, dtype);
  }
  return inverse_by_items(factorised);
}

}  // namespace sievegrad::detail
