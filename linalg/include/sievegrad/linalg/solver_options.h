#pragma once

// How a linear system is solved. docs/solvers.md says which method suits which matrix.

#include <sievegrad/core/tensor.h>

#include <functional>
#include <optional>

#pragma GCC visibility push(default)
namespace sievegrad::linalg {

/// A factorisation, or an iterative method. Those that iterate run on any device.
enum class Method : std::uint8_t {
  Lu,        ///< Any matrix that is not singular. CPU only.
  Cholesky,  ///< Symmetric and positive definite. CPU only.
  Cg,        ///< Conjugate gradients, for the same matrices.
  Bicgstab,  ///< Iterations for any matrix, in little memory.
  Gmres,     ///< Iterations for any matrix, whose residual never grows.
  Minres,    ///< Iterations for a symmetric matrix, which may be indefinite.
};

/// The built-in preconditioners of the iterative methods.
enum class Preconditioner : std::uint8_t {
  None,
  Jacobi,  ///< Divides by the diagonal, or where that is zero by the row's size.
  Ilu,     ///< Incomplete LU, for any matrix. It is symmetric for Cg and Minres.
  Amg,     ///< Algebraic multigrid, for diffusion, elasticity and their like.
};

/// The options of a `Solver`. All but `method` are for the methods that iterate.
struct SolverOptions {
  Method method = Method::Lu;
  /// Iterations end when each column has |b - A x| <= tolerance |b|, with the rows of the system
  /// scaled to one size.
  double tolerance = 1e-10;
  /// Unset: ten times the matrix's side, and at least 100.
  std::optional<std::int64_t> max_iterations{};
  Preconditioner preconditioner = Preconditioner::Jacobi;
  /// Your own preconditioner, which replaces `preconditioner`. It estimates A^-1 R for a float64 R
  /// of [all rows, columns].
  std::function<Tensor(const Tensor&)> precondition{};
  /// The same for A^-T R, which backward needs. Unset, `precondition` is taken to be symmetric.
  std::function<Tensor(const Tensor&)> precondition_transposed{};
  /// The iterations after which GMRES restarts. It keeps one vector for each. Unset: 50.
  std::optional<std::int64_t> restart{};
  /// For multigrid: [side, count] vectors that A nearly takes to zero, such as the rigid motions of
  /// an elastic body. Unset: one constant vector for each unknown of a node.
  Tensor near_null_space{};
};

}  // namespace sievegrad::linalg
#pragma GCC visibility pop
