#pragma once

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/linalg/solve.h>

namespace sievegrad::detail {

/// How an iterative solve ended, whether or not it converged.
struct Convergence {
  std::optional<Int> iterations;
  std::optional<double> residual;
};

/// What only iterative methods read. Either member may be empty.
struct IterationControl {
  Array guess{};
  std::function<void(const Convergence&)> report{};
};

/// The means to solve with one matrix or its transpose. It keeps the values that it was made from.
/// Arrays are float64, and outside the graph.
/// `b` is [rows, columns], and not empty.
using Inverse =
    std::function<Array(const Array& b, bool transposed, const IterationControl& control)>;

class Factors;
/// Gives the factors of an item of a batch, or null if that is singular.
using FactorsOfItem = std::function<std::shared_ptr<const Factors>(Int item)>;

struct PreparedInverse {
  Inverse inverse;
  FactorsOfItem factors{};  ///< Only LU and Cholesky have them.
};

// `matrix` is square, finite, and plain CSR or CSC. These refuse a singular one, where they can
// tell. `dtype` is the one that the values came in, and that solutions will be rounded to.

/// By LU or Cholesky. `matrix` is block-diagonal, with blocks of `side` rows. LU also takes an
/// empty Pattern, for whole row-major matrices.
PreparedInverse direct_inverse(const Pattern& matrix, Int side, const Array& values,
                               linalg::Method method, DType dtype);
/// For whole [batch, n, n] matrices, on any device.
Inverse small_inverses(const Array& matrices, DType dtype);
/// For the listed `items` of such matrices. It takes and gives arrays on the CPU.
Inverse lu_inverse_of_items(const Array& matrices, const Array& items, DType dtype);
/// `matrix` is block-diagonal, and each block of `side` rows converges on its own.
Inverse iterative_inverse(const Pattern& matrix, Int side, const Array& values,
                          const linalg::SolverOptions& options);

}  // namespace sievegrad::detail
