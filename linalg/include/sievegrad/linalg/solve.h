#pragma once

// Linear systems A X = B, for a square A in any layout, or a batch of them. B is strided: a vector,
// a batch of vectors with A's batch shape, or matrices whose batch broadcasts against A's. The work
// is done in float64. Gradients of every order reach B and A's stored entries.

#include <sievegrad/ops/reduction.h>

#include <functional>
#include <memory>

namespace sievegrad::detail {
struct SolverState;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::linalg {

/// A singular matrix, one that does not suit the method, or iterations that do not converge.
class LinAlgError : public Error {
 public:
  using Error::Error;
};

enum class Method : std::uint8_t {
  Lu,        ///< Any matrix that is not singular. CPU only.
  Cholesky,  ///< Symmetric and positive definite. CPU only.
  Cg,        ///< Conjugate gradients, for the same matrices.
  Bicgstab,  ///< Iterations for any matrix.
};

enum class Preconditioner : std::uint8_t {
  None,
  Jacobi,  ///< Divides by the diagonal, or where that is zero by the row's size.
};

/// All but `method` are for Cg and Bicgstab.
struct SolverOptions {
  Method method = Method::Lu;
  /// Iterations end when each column has |b - A x| <= tolerance |b|, with the rows of the system
  /// scaled to one size.
  double tolerance = 1e-10;
  /// Unset: ten times the matrix's side, and at least 100.
  std::optional<std::int64_t> max_iterations{};
  Preconditioner preconditioner = Preconditioner::Jacobi;
  /// If set, used in its place: an estimate of A^-1 R for a float64 R of [all rows, columns].
  std::function<Tensor(const Tensor&)> precondition{};
  /// The same for A^-T R, which backward needs. Unset, `precondition` is taken to be symmetric.
  std::function<Tensor(const Tensor&)> precondition_transposed{};
};

/// Prepares A once, for any number of solves and their backward passes. It does so again when A's
/// values have changed, as by an optimizer's step.
class Solver {
 public:
  explicit Solver(const Tensor& a, const SolverOptions& options = {});
  /// Iterations start from `initial_guess`, which has the solution's shape, or else from zero.
  Tensor solve(const Tensor& b, const Tensor& initial_guess = {}) const;

 private:
  std::shared_ptr<detail::SolverState> state_;
};

/// `Solver(a, options).solve(b, initial_guess)`.
Tensor solve(const Tensor& a, const Tensor& b, const SolverOptions& options = {},
             const Tensor& initial_guess = {});

/// The inverse of each strided matrix. For a sparse one it would be full: use `solve`.
Tensor inv(const Tensor& a);

/// The determinant of each strided matrix, computed in float64. At a singular matrix of up to 32
/// rows, it has its derivatives too.
Tensor det(const Tensor& a);

struct TriangularOptions {
  bool upper = false;
  /// If false, solves X A = B.
  bool left = true;
  /// Takes the diagonal for ones, whatever it holds.
  bool unitriangular = false;
};

/// By substitution. Entries outside the triangle are ignored, and get gradients of zero.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

using sievegrad::vector_norm;

}  // namespace sievegrad::linalg

namespace sievegrad {

// PyTorch has these two at its top level too.
using linalg::det;
inline Tensor inverse(const Tensor& a) { return linalg::inv(a); }

}  // namespace sievegrad
#pragma GCC visibility pop
