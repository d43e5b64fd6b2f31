#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>
#include <sievegrad/linalg/detail/reused_solver.h>
#include <sievegrad/linalg/detail/solver_choices.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

#include <cmath>

#include "elimination.h"
#include "log_determinant.h"
#include "system.h"

namespace sievegrad::detail {
namespace {

/// Strided matrices up to this side are inverted all at once.
constexpr Int largest_small_side = 64;

/// By substitution. `matrix` stores nothing outside the triangle.
Inverse triangular_inverse(const Pattern& matrix, const Array& values, bool upper) {
  const Int side = matrix.rows();
  const Array diagonal = compute::gather(
      values, find_keys(keys(matrix), compute::iota(side, values.device()) * (side + 1)));
  if (const Int row = first_true(compute::compare(CompareOp::Equal, diagonal, 0)); row >= 0) {
    fail<linalg::LinAlgError>("the matrix is singular: its diagonal is zero or unstored in row {}.",
                              row);
  }
  return [=](const Array& b, bool transposed, const IterationControl& /*control*/) {
    return compute::solve_triangular(transposed ? matrix.transposed() : matrix, values,
                                     upper != transposed, b);
  };
}

Tensor identities_like(const Tensor& a) {
  return expand(eye(a.size(-1), {a.dtype(), a.device()}), a.shape());
}

}  // namespace

struct SolverState {
  /// An inverse, and the matrix that it is of.
  struct Prepared {
    Pattern pattern;
    Array values;
    std::shared_ptr<const Inverse> inverse;
    FactorsOfItem factors;

    /// Compares the values, since another library may write to their memory unseen.
    bool is_of(const Tensor& a) const {
      const Array& now = values_of(a);
      return pattern == pattern_of(a) && values.shape() == now.shape() &&
             values.dtype() == now.dtype() && values.device() == now.device() &&
             compute::count(compute::compare(CompareOp::NotEqual, values, now)) == 0;
    }
  };

  explicit SolverState(linalg::SolverOptions given) : options(std::move(given)) {
    check_solver_options(options);
  }

  Tensor solve(const Tensor& a, const Tensor& b, const Tensor& guess) {
    const Tensor matrix = autocast_input(a, Precision::Float32);
    const Tensor given = autocast_input(b, Precision::Float32);
    return enter("linalg.solve", {matrix, given}, [&] {
      check_same_dtype(matrix, given);
      const System system = system_of(matrix);
      return system.solve(prepare(a, system)->inverse, given, guess, true,
                          [this](const Convergence& end) {
                            const std::lock_guard lock(mutex);
                            latest = end;
                          });
    });
  }

  /// LU works on a strided matrix as it is.
  System system_of(const Tensor& a) const {
    return System(options.method == linalg::Method::Lu ? checked_square(a) : square_and_sparse(a));
  }

  /// `system` is `matrix` as it is now.
  std::shared_ptr<const Prepared> prepare(const Tensor& matrix, const System& system) {
    std::shared_ptr<const Prepared> known;
    {
      const std::lock_guard lock(mutex);
      known = prepared;
    }
    if (known && known->is_of(matrix)) return known;
    const auto made = std::make_shared<Prepared>();
    made->pattern = pattern_of(matrix);
    made->values = compute::clone(values_of(matrix));
    if (system.has_numbers()) {
      const bool is_same = system.dtype == float64 && !system.plan.order.defined();
      PreparedInverse found =
          invert(system, is_same ? compute::reshape(made->values, system.values.shape())
                                 : compute::clone(system.values));
      made->inverse = std::make_shared<const Inverse>(std::move(found.inverse));
      made->factors = std::move(found.factors);
    }
    const std::lock_guard lock(mutex);
    known = std::exchange(prepared, made);  // The old one is freed outside the lock.
    return made;
  }

  /// `values` is a copy of the system's.
  PreparedInverse invert(const System& system, const Array& values) const {
    const Array flat = compute::reshape(values, values.numel());
    const auto is_finite = [](const Array& x) {
      return std::isfinite(compute::item(compute::reduce(ReduceOp::Sum, x, 0)).to<double>());
    };
    // Only a sum that overflows needs the second, slower look.
    if (!is_finite(flat) && !is_finite(flat * 0))
      fail<linalg::LinAlgError>("the matrix holds NaN or infinity.");
    const Pattern& pattern = system.plan.matrix;
    if (is_iterative(options.method))
      return {iterative_inverse(pattern, system.side(), values, options)};
    if (!pattern.is_sparse() && system.side() <= largest_small_side)
      return {small_inverses(values, system.dtype)};
    return direct_inverse(pattern, system.side(), values, options.method, system.dtype);
  }

  void require_factors(std::string_view way_out) const {
    if (!is_iterative(options.method)) return;
    fail<ValueError>("a method that iterates has no factors. Use lu or cholesky{}.", way_out);
  }

  linalg::SolverOptions options;
  Tensor own_matrix;  ///< Of a Solver.
  Mutex mutex;
  std::shared_ptr<const Prepared> prepared;
  Convergence latest;  ///< Of the latest forward solve.
};

Solving reused_solver(const linalg::SolverOptions& options) {
  const ErrorScope scope("linalg.solve");
  return std::bind_front(&SolverState::solve, std::make_shared<SolverState>(options));
}

}  // namespace sievegrad::detail

namespace sievegrad::linalg {

using namespace detail;

Solver::Solver(const Tensor& a, const SolverOptions& options) {
  const ErrorScope scope("linalg.Solver");
  state_ = std::make_shared<SolverState>(options);
  state_->own_matrix = a;
  if (active_tracer() != nullptr) return;  // Each recorded solve prepares the matrix itself.
  const WithoutDerivatives plain_numbers;
  state_->prepare(a, state_->system_of(a));
}

Tensor Solver::solve(const Tensor& b, const Tensor& initial_guess) const {
  if (active_tracer() != nullptr)
    return linalg::solve(state_->own_matrix, b, state_->options, initial_guess);
  return state_->solve(state_->own_matrix, b, initial_guess);
}

Tensor Solver::logdet() const {
  const ErrorScope scope("linalg.Solver.logdet");
  state_->require_factors(", or call logdet on the matrix");
  const Tensor& own = state_->own_matrix;
  if (active_tracer() != nullptr) return sievegrad::logdet(own);
  const Tensor a = autocast_input(own, Precision::Float32);
  return enter("linalg.Solver.logdet", {a}, [&] {
    const System system = state_->system_of(a);
    return log_of(log_determinant(system, state_->prepare(own, system)->factors));
  });
}

Tensor Solver::selected_inverse() const {
  const ErrorScope scope("linalg.Solver.selected_inverse");
  state_->require_factors("");
  const Tensor& own = state_->own_matrix;
  if (active_tracer() != nullptr) return linalg::selected_inverse(own, state_->options.method);
  if (!own.is_sparse()) return solve(identities_like(own));
  const Tensor a = autocast_input(own, Precision::Float32);
  return enter("linalg.Solver.selected_inverse", {a}, [&] {
    const System system(a);
    return inverse_on_pattern(a, system, state_->prepare(own, system)->factors);
  });
}

std::optional<Int> Solver::iterations() const {
  const std::lock_guard lock(state_->mutex);
  return state_->latest.iterations;
}

std::optional<double> Solver::residual() const {
  const std::lock_guard lock(state_->mutex);
  return state_->latest.residual;
}

const Operation solve_op(solve,
                         "linalg.solve(A, B, *, method='lu', tolerance=1e-10, max_iterations=None, "
                         "preconditioner='jacobi', restart=None, near_null_space=None, "
                         "initial_guess=None)",
                         "X with A @ X == B.", Precision::Float32, in::Nowhere);
Tensor solve(const Tensor& a, const Tensor& b, const SolverOptions& options,
             const Tensor& initial_guess) {
  const auto prepare_and_solve = [&] { return Solver(a, options).solve(b, initial_guess); };
  if (!options.precondition && !options.precondition_transposed)
    return solve_op.call(a, b, options, initial_guess, prepare_and_solve);
  if (Tracer* tracer = active_tracer()) {
    tracer->refuse(
        "linalg.solve: a program cannot record a preconditioner that is a function. Use a built-in "
        "one, or none.");
  }
  // The values of an intercepted call could not carry the functions.
  const ErrorScope scope(solve_op.name);
  return prepare_and_solve();
}

const Operation inv_op(inv, "linalg.inv(A)", "The inverse of each strided matrix.",
                       shapes::of_input, Precision::Float32, in::Linalg);
Tensor inv(const Tensor& a) {
  return inv_op.call(a, [&] {
    require_strided(a);
    return Solver(a).selected_inverse();
  });
}

constexpr const char* selected_inverse_doc =
    R"doc(Computes the entries of the inverse that lie on the matrix's own pattern.

It costs a few factorisations, and never forms the whole inverse. For a precision matrix,
the result's diagonal holds the variances. `Solver.selected_inverse` reuses a solver's
factors.

Args:
    A: A square matrix in any layout, or a batch of them.
    method: "lu", or "cholesky" for a symmetric positive definite matrix.

Returns:
    A tensor with the layout and pattern of A. It has derivatives of every order.

Raises:
    LinAlgError: A is singular or does not suit the method. With "lu", also if a row of A
        times its column of the inverse misses 1 by over 1e-4 of its terms.

Note:
    The result cannot be refined as a solve is, so its error grows with the condition of A.
    If the pattern is far from symmetric, it can need much more memory than the LU factors.

Example:
    >>> A = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (3, 3))
    >>> inverse = sg.linalg.selected_inverse(A, "cholesky")
    >>> inverse.nnz, [round(x, 4) for x in inverse.to_dense().diagonal().tolist()]
    (7, [0.75, 1.0, 0.75]))doc";
const Operation selected_inverse_op(selected_inverse, "linalg.selected_inverse(A, method='lu')",
                                    selected_inverse_doc, shapes::on_pattern, Precision::Float32,
                                    in::Linalg);
Tensor selected_inverse(const Tensor& a, Method method) {
  return selected_inverse_op.call(a, method,
                                  [&] { return Solver(a, {.method = method}).selected_inverse(); });
}

const Operation solve_triangular_op(
    solve_triangular, "linalg.solve_triangular(A, B, *, upper, left=True, unitriangular=False)",
    "X with A @ X == B, or without left X @ A == B, reading one triangle of A in any layout. "
    "It substitutes in float64, on any device.",
    Precision::Float32, in::Linalg);
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  return solve_triangular_op.call(a, b, options, [&] {
    check_same_dtype(a, b);
    const auto flipped = [&](const Tensor& x) {
      return options.left || x.dim() < 2 ? x : transpose(x, -1, -2);
    };
    const bool upper = options.upper == options.left;
    const Tensor scalars = flipped(square_and_sparse(a)).to_sparse(sparse_csr, {.dense_dim = 0});
    const Int gap = options.unitriangular ? 1 : 0;
    Tensor triangle = upper ? triu(scalars, gap) : tril(scalars, -gap);
    if (options.unitriangular) {
      triangle = triangle + sparse::eye(a.size(-1), sparse_csr, {a.dtype(), a.device()});
    }
    const System system(triangle);
    std::shared_ptr<const Inverse> inverse;
    if (system.has_numbers()) {
      inverse = std::make_shared<const Inverse>(
          triangular_inverse(system.plan.matrix, compute::clone(system.values), upper));
    }
    const Tensor x = system.solve(inverse, flipped(b), {}, false);
    return b.dim() == 1 ? x : flipped(x);
  });
}

}  // namespace sievegrad::linalg
