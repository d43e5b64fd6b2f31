// LU and Cholesky on the CPU. Each item of a batch is factorised and judged on its own.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

#include "factors.h"
#include "inverse.h"

namespace sievegrad::detail {
namespace {

using linalg::LinAlgError;
using linalg::Method;

/// One matrix, with the errors that name it.
class DirectItem {
 public:
  /// `number` is its place in a batch, if it has one.
  DirectItem(const std::shared_ptr<const HostMatrix>& matrix, std::optional<Int> number,
             Method method, DType dtype)
      : number_(number),
        is_narrow_(dtype != float64),
        refinement_(method == Method::Lu ? by_lu(matrix) : by_cholesky(matrix)) {}

  void solve_in_place(Eigen::Map<HostVector> column, bool transposed) const {
    const HostVector b = column;
    std::optional<HostVector> x = refinement_.solve(b, transposed);
    if (!x && may_pivot_by_columns_) {
      const Refinement other(refinement_.matrix(),
                             lu_factors(*refinement_.matrix(), Pivoting::Columns));
      if (other.is_usable()) x = other.solve(b, transposed);
    }
    if (!x && asymmetric_row_) refuse_asymmetric();
    if (!x) refuse_singular();
    if (!x->allFinite() && b.allFinite()) {
      fail<LinAlgError>("the solution for {} overflows float64. Scale the right-hand side down.",
                        name());
    }
    if (is_narrow_ && refinement_.is_float32_noise(*x, b, transposed)) {
      fail<LinAlgError>(
          "{} is singular, or too nearly so for its dtype: the rounding of its entries decides the "
          "solution. Remove dependent rows, or build it in float64.",
          name());
    }
    column = *x;
  }

 private:
  std::string name() const {
    return number_ ? fmt::format("the matrix of item {}", *number_) : "the matrix";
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

  Refinement by_lu(const std::shared_ptr<const HostMatrix>& matrix) {
    {
      Refinement by_rows(matrix, lu_factors(*matrix, Pivoting::Rows));
      may_pivot_by_columns_ = by_rows.is_usable();
      if (by_rows.is_usable()) return by_rows;
    }
    // Poor pivots can make a sound matrix look singular, so it gets a second opinion.
    check_interrupt();
    Refinement by_columns(matrix, lu_factors(*matrix, Pivoting::Columns));
    if (!by_columns.is_usable()) refuse_singular();
    return by_columns;
  }

  Refinement by_cholesky(const std::shared_ptr<const HostMatrix>& matrix) {
    // Refinement makes up for less than this, so that gradcheck may change one entry at a time.
    constexpr double most_asymmetry = 1e-2;
    Asymmetry asymmetry;
    Factors factors = cholesky_factors(*matrix, asymmetry);
    if (factors.is_approximate) asymmetric_row_ = asymmetry.row;
    const bool is_definite = factors.substitute != nullptr;
    if (asymmetry.size > most_asymmetry || (asymmetric_row_ && !is_definite)) refuse_asymmetric();
    if (!is_definite)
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

class Direct {
 public:
  Direct(Method method, DType dtype) : method_(method), dtype_(dtype) {}

  /// Takes the memory of `matrix`, since Eigen's sparse matrices cannot be moved.
  void add(HostMatrix& matrix, std::optional<Int> number) {
    check_interrupt();
    const auto held = std::make_shared<HostMatrix>();
    held->swap(matrix);
    held->makeCompressed();
    try {
      items_.emplace_back(held, number, method_, dtype_);
    } catch (const std::bad_alloc&) {
      fail<OutOfMemoryError>("the factors fill more than the memory. Use cg or bicgstab.");
    }
  }

  Array operator()(const Array& b, bool transposed, const IterationControl& /*control*/) const {
    const Int side = b.size(0) / std::ssize(items_);
    const Array columns = compute::clone(b.transposed());
    for (Int i = 0; i < std::ssize(items_); ++i) {
      for (Int j = 0; j < b.size(1); ++j) {
        items_[i].solve_in_place({columns.view().as<double>() + j * b.size(0) + i * side, side},
                                 transposed);
      }
    }
    return columns.transposed();
  }

 private:
  Method method_;
  DType dtype_;
  std::vector<DirectItem> items_;
};

HostMatrix to_eigen(const Pattern& pattern, const Array& values) {
  const Structure& structure = pattern.structure();
  if (!values.device().is_cpu()) {
    fail<DeviceError>(
        "LU and Cholesky run on the CPU. Move the operands there, or use cg or bicgstab.");
  }
  if (structure.indices.dtype() != int32) {
    fail<ValueError>("direct solves take fewer than 2^31 rows and entries. Use cg or bicgstab.");
  }
  const Eigen::Map<const HostMatrix> columns(
      structure.rows, structure.rows, pattern.stored(), structure.offsets.view().as<int>(),
      structure.indices.view().as<int>(), values.view().as<double>());
  return pattern.by_column() ? HostMatrix(columns) : HostMatrix(columns.transpose());
}

}  // namespace

Inverse direct_inverse(const Pattern& matrix, Int side, const Array& values, Method method,
                       DType dtype) {
  Direct direct(method, dtype);
  HostMatrix whole = to_eigen(matrix, values);
  if (side == matrix.rows()) {
    direct.add(whole, std::nullopt);
    return direct;
  }
  for (Int first = 0; first < matrix.rows(); first += side) {
    HostMatrix item = whole.block(first, first, side, side);
    direct.add(item, first / side);
  }
  return direct;
}

Inverse lu_inverse_of_items(const Array& matrices, const Array& items, DType dtype) {
  const Int side = matrices.size(1);
  const Array numbers = compute::contiguous(compute::transfer(items, cpu));
  const Array by_columns =
      compute::contiguous(compute::transfer(compute::gather(matrices, items).transposed(), cpu));
  Direct direct(Method::Lu, dtype);
  for (Int i = 0; i < items.size(0); ++i) {
    const double* values = by_columns.view().as<double>() + i * side * side;
    HostMatrix item = Eigen::Map<const Eigen::MatrixXd>(values, side, side).sparseView();
    direct.add(item,
               matrices.size(0) > 1 ? std::optional(numbers.view().as<Int>()[i]) : std::nullopt);
  }
  return direct;
}

}  // namespace sievegrad::detail
