#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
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
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

#include <cmath>

#include "elimination.h"
#include "inverse.h"

namespace sievegrad::detail {
namespace {

/// Strided matrices up to this side are inverted all at once.
constexpr Int largest_small_side = 64;

/// X = A^-1 B, where A is `values` on `matrix`, or with `transposed` A^-T B.
struct Solve {
  std::shared_ptr<const Inverse> inverse;
  Pattern matrix;
  bool transposed = false;
  IterationControl control{};

  static std::string_view name() { return "solve"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& /*values*/, const Array& b) const {
    if (!has_values(b)) return compute::clone(b);
    return (*inverse)(b.alias(), transposed, control);
  }
  static Saved<2> save(const Array& values, const Array& /*b*/, const Array& x) {
    return {values, saved_for(values, x)};
  }
  Grads vjp(const Array& dx, const Needs& needs, const Array& values, const Array& x) const {
    const Array db = apply(Solve{inverse, matrix, !transposed}, values, dx);
    if (!needs[0]) return {{}, db};
    return {-prim::sddmm(transposed ? matrix.transposed() : matrix, db, x), db};
  }
};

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

/// A strided matrix stores every entry, so that every entry gets its gradient.
Tensor square_and_sparse(const Tensor& a) {
  check_floating(a);
  require_unmasked(a);
  if (a.dim() < 2 || a.size(-1) != a.size(-2)) {
    fail<ShapeError>("the matrix has shape {}, but must be square.", a.shape());
  }
  return a.is_sparse() ? a : assemble(entries_of(a), {sparse_csr, a.shape()});
}

/// The batch as one block-diagonal matrix.
struct System {
  explicit System(const Tensor& a)
      : shape(a.shape()),
        dtype(a.dtype()),
        plan(matrix_plan(pattern_of(a), batch_of(a.shape()))),
        values(prim::cast(matrix_values(plan, a), float64)) {}

  /// Null for a matrix without rows or values.
  template <class Make>
  std::shared_ptr<const Inverse> invert(const Make& make) const {
    if (plan.matrix.rows() == 0 || values.device().is_meta()) return nullptr;
    return std::make_shared<Inverse>(make(plan.matrix, compute::clone(values)));
  }

  Tensor solve(const std::shared_ptr<const Inverse>& inverse, const Tensor& b, const Tensor& guess,
               bool takes_vectors, std::function<void(const Convergence&)> report = {}) const {
    const Int side = shape.back();
    const Array& given = strided_values(b);
    const bool is_vector =
        b.dim() == 1 || (takes_vectors && b.shape() == part_of(shape, 0, shape.size() - 1));
    const Shape columns = is_vector ? joined(b.shape(), 1) : b.shape();
    if (columns.size() < 2 || columns[columns.size() - 2] != side) {
      fail<ShapeError>("a matrix of shape {} needs a right-hand side with {} rows, not {}.", shape,
                       side, b.shape());
    }
    const Shape full = broadcast_shapes(joined(part_of(shape, 0, shape.size() - 1), 1), columns);
    const Shape result = is_vector ? part_of(full, 0, full.size() - 1) : full;
    const Stacking stacking(shape, full);
    Array start;
    if (guess.defined()) {
      const Array wide = project_gradient(
          guess.detach(), wrap(compute::zeros({}, float64, b.device()).broadcast(result)),
          "the guess");
      start = stacking.stack(compute::reshape(wide, full));
    }
    const Array stacked =
        stacking.stack(prim::expand(prim::reshape(prim::cast(given, float64), columns), full));
    const Array x =
        apply(Solve{inverse, plan.matrix, false, {start, std::move(report)}}, values, stacked);
    return wrap(prim::cast(prim::reshape(stacking.unstack(x, side), result), dtype));
  }

  Shape shape;
  DType dtype;
  MatrixPlan plan;
  Array values;
};

}  // namespace

struct SolverState {
  /// An inverse, and the matrix that it is of.
  struct Prepared {
    Pattern pattern;
    Array values;
    std::shared_ptr<const Inverse> inverse;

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
      const System system(square_and_sparse(matrix));
      return system.solve(inverse_of(a, system), given, guess, true,
                          [this](const Convergence& end) {
                            const std::lock_guard lock(mutex);
                            latest = end;
                          });
    });
  }

  /// The inverse of `system`, which is `matrix` as it is now.
  std::shared_ptr<const Inverse> inverse_of(const Tensor& matrix, const System& system) {
    std::shared_ptr<const Prepared> known;
    {
      const std::lock_guard lock(mutex);
      known = prepared;
    }
    if (known && known->is_of(matrix)) return known->inverse;
    const auto inverse = system.invert([&](const Pattern& pattern, const Array& copy) {
      if (compute::count(compute::compare(CompareOp::Less, absolute(copy), INFINITY)) <
          copy.numel())
        fail<linalg::LinAlgError>("the matrix holds NaN or infinity.");
      const Int side = system.shape.back();
      if (is_iterative(options.method)) return iterative_inverse(pattern, side, copy, options);
      if (options.method == linalg::Method::Lu && !matrix.is_sparse() &&
          side <= largest_small_side) {
        return small_inverses(compute::reshape(copy, {pattern.rows() / side, side, side}),
                              system.dtype);
      }
      return direct_inverse(pattern, side, copy, options.method, system.dtype);
    });
    known = std::make_shared<const Prepared>(
        Prepared{pattern_of(matrix), compute::clone(values_of(matrix)), inverse});
    const std::lock_guard lock(mutex);
    prepared.swap(known);
    return inverse;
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
  const NoGradGuard no_grad;
  state_->inverse_of(a, System(square_and_sparse(a)));
}

Tensor Solver::solve(const Tensor& b, const Tensor& initial_guess) const {
  if (active_tracer() != nullptr)
    return linalg::solve(state_->own_matrix, b, state_->options, initial_guess);
  return state_->solve(state_->own_matrix, b, initial_guess);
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
    const Solver solver(a);
    return solver.solve(expand(eye(a.size(-1), {a.dtype(), a.device()}), a.shape()));
  });
}

const Operation solve_triangular_op(
    solve_triangular, "linalg.solve_triangular(A, B, *, upper, left=True, unitriangular=False)",
    "X with A @ X == B, or without left X @ A == B, reading one triangle of A in any layout.",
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
    const auto inverse = system.invert([&](const Pattern& pattern, const Array& copy) {
      return triangular_inverse(pattern, copy, upper);
    });
    const Tensor x = system.solve(inverse, flipped(b), {}, false);
    return b.dim() == 1 ? x : flipped(x);
  });
}

}  // namespace sievegrad::linalg
