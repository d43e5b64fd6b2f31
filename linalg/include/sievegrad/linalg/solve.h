#pragma once

// Linear systems A X = B, for a square A in any layout, or a batch of them. B is strided: a vector,
// a batch of vectors with A's batch shape, or matrices whose batch broadcasts against A's. The work
// is done in float64. Gradients of every order reach B and A's stored entries.

#include <sievegrad/linalg/solver_options.h>
#include <sievegrad/ops/reduction.h>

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

/// Prepares A once, for any number of solves and their backward passes. It does so again when A's
/// values have changed, as by an optimizer's step.
class Solver {
 public:
  /// Factorises A, or builds its preconditioner.
  explicit Solver(const Tensor& a, const SolverOptions& options = {});
  /// Solves A X = B. Iterations start from `initial_guess`, which has the solution's shape, or else
  /// from zero.
  Tensor solve(const Tensor& b, const Tensor& initial_guess = {}) const;

  /// `logdet(a)` and `selected_inverse(a)`, from the factors of Lu or Cholesky.
  Tensor logdet() const;
  Tensor selected_inverse() const;

  /// How many iterations the slowest column of the latest `solve` took; backward does not count.
  /// Unset before the first solve, and for a method that does not iterate.
  std::optional<std::int64_t> iterations() const;
  /// The largest relative residual of that solve, in the norm of `SolverOptions::tolerance`.
  std::optional<double> residual() const;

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

/// The entries of the inverse on the pattern of `a`, and in its layout, by Lu or Cholesky. It costs
/// a few factorisations, and never forms the whole inverse.
Tensor selected_inverse(const Tensor& a, Method method = Method::Lu);

/// The result of `slogdet`.
struct SlogdetResult {
  Tensor sign;
  Tensor logabsdet;
};

/// The sign of each determinant, and the logarithm of its magnitude, in any layout. A pivot of zero
/// gives 0 and -infinity, and a gradient of NaN. Sparse matrices are factorised on the CPU.
SlogdetResult slogdet(const Tensor& a);

/// The options of `solve_triangular`.
struct TriangularOptions {
  /// Reads the upper triangle instead of the lower.
  bool upper = false;
  /// If false, solves X A = B.
  bool left = true;
  /// Takes the diagonal for ones, whatever it holds.
  bool unitriangular = false;
};

/// Solves a triangular system by substitution, on any device. Entries outside the triangle are
/// ignored, and get gradients of zero.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

/// `vector_norm`, in the namespace where PyTorch has it.
using sievegrad::vector_norm;

}  // namespace sievegrad::linalg

namespace sievegrad {

/// `linalg::det` and `linalg::inv`, under the names that PyTorch has at its top level.
using linalg::det;
inline Tensor inverse(const Tensor& a) { return linalg::inv(a); }

/// The logarithm of each determinant, as `linalg::slogdet` finds it. A negative one gives NaN.
Tensor logdet(const Tensor& a);

}  // namespace sievegrad
#pragma GCC visibility pop
