// What every iterative method shares: the scaling of the system, its preconditioner, and the
// judgement of its residual.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/detail/solver_choices.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

#include <cmath>

#include "elimination.h"
#include "inverse.h"
#include "krylov.h"
#include "preconditioners.h"

namespace sievegrad::detail {
namespace {

using namespace linalg;

constexpr Int default_restart = 50;

Array product_by_items(const Pattern& matrix, const Array& values, const Array& x) {
  const Array stacked = compute::reshape(x, {matrix.rows(), x.size(2)});
  return compute::reshape(compute::spmm(matrix, values, stacked, {}), x.shape());
}

/// As [rows, 1].
Array diagonal_of(const Pattern& matrix, const Array& values) {
  const Int side = matrix.rows();
  const Array places = find_keys(keys(matrix), compute::iota(side, values.device()) * (side + 1));
  return compute::reshape(compute::gather(values, places), {side, 1});
}

/// Multipliers for the rows of a matrix, as [items, rows, 1]. They give the norms in which
/// residuals are measured, so that no row can hide the others.
struct RowWeights {
  /// One over the sum of each row's magnitudes.
  Array plain;
  /// The same once the columns are scaled too, since a huge column makes its rows look huge.
  Array balanced;
};

/// For the matrix, and for its transpose. `sizes` and `diagonal` hold the entries' magnitudes.
std::array<RowWeights, 2> row_weights(const Pattern& matrix, const Array& sizes,
                                      const Array& diagonal) {
  const auto reciprocal_sums = [&](const Pattern& pattern, const Array& scales) {
    return compute::unary(UnaryOp::Reciprocal,
                          nonzero_or_one(product_by_items(pattern, sizes, scales)));
  };
  const Array ones = compute::full(diagonal.shape(), 1, float64, diagonal.device());
  const Array plain_rows = reciprocal_sums(matrix, ones);
  const Array plain_columns = reciprocal_sums(matrix.transposed(), ones);

  // Sinkhorn's iteration converges slowly, so it takes one step from each of three starts. They
  // undo a scaling of the rows, of the columns, and of both alike. The step that leaves the
  // largest product of scales has come nearest.
  std::array<RowWeights, 2> best{{{plain_rows, plain_rows}, {plain_columns, plain_columns}}};
  Array best_score;
  for (const Array& rows :
       {plain_rows, reciprocal_sums(matrix, plain_columns),
        reciprocal_sums(matrix, compute::unary(UnaryOp::Rsqrt, nonzero_or_one(diagonal)))}) {
    const Array columns = reciprocal_sums(matrix.transposed(), rows);
    const Array logs =
        prim::sum(compute::unary(UnaryOp::Log, rows) + compute::unary(UnaryOp::Log, columns), 1);
    const Array score =
        prim::where(compute::compare(CompareOp::Less, logs, INFINITY), logs, -INFINITY);
    if (!best_score.defined()) {
      best_score = score;
      best[1].balanced = columns;
      continue;
    }
    const Array is_better = compute::compare(CompareOp::Less, best_score, score);
    best_score = prim::where(is_better, score, best_score);
    best[0].balanced = prim::where(is_better, rows, best[0].balanced);
    best[1].balanced = prim::where(is_better, columns, best[1].balanced);
  }
  return best;
}

/// Row weights, scaled for each column of `b` so that it has a weighted norm of 1. They are formed
/// when they are needed, so that they take no memory during the iterations.
class RelativeWeights {
 public:
  RelativeWeights(const Array& b, const Array& weights)
      : weights_(weights),
        // Dividing by the largest element first keeps the squares from overflowing or vanishing.
        largest_(nonzero_or_one(prim::reduce(ReduceOp::Max, absolute(b * weights), 1))),
        norm_(prim::unary(UnaryOp::Sqrt, nonzero_or_one(weighted_squares(b, weights / largest_)))) {
  }

  Array operator()() const { return weights_ / largest_ / norm_; }

 private:
  Array weights_;
  Array largest_;
  Array norm_;
};

class Iterative {
 public:
  Iterative(const Pattern& matrix, Int side, const Array& values, const SolverOptions& options)
      : matrix_(matrix),
        side_(side),
        values_(values),
        options_(options),
        limit_(options.max_iterations.value_or(std::max<Int>(10 * side, 100))) {
    diagonal_ = by_items(diagonal_of(matrix, values));
    weights_ = row_weights(matrix, absolute(values), absolute(diagonal_));
    if (options.preconditioner == Preconditioner::Ilu)
      built_in_ = incomplete_lu(csr_matrix(matrix, values), needs_symmetry());
    if (options.preconditioner == Preconditioner::Amg) {
      const Tensor& vectors = options.near_null_space;
      built_in_ = multigrid(csr_matrix(matrix, values), side, needs_symmetry(),
                            vectors.defined() ? strided_values(vectors.detach()) : Array());
    }
  }

  Array operator()(const Array& stacked, bool transposed, const IterationControl& control) const {
    const Array& guess = control.guess;
    const WithoutDerivatives plain_numbers;
    const RowWeights& weights = weights_[transposed ? 1 : 0];
    // Each column is scaled to a solution of about 1, so that no product overflows or vanishes.
    // One that is not finite is solved as zeros, which its size then turns into NaN.
    const Array given = by_items(stacked);
    const Array size = prim::reduce(ReduceOp::Max, absolute(given * weights.plain), 1);
    const auto scaled = [&](const Array& x) {
      return compute::contiguous(
          prim::where(compute::compare(CompareOp::Less, size, INFINITY), ratio(x, size), 0));
    };
    const Array b = scaled(given);
    const RelativeWeights plain(b, weights.plain);
    const RelativeWeights balanced(b, weights.balanced);
    const Pattern matrix = transposed ? matrix_.transposed() : matrix_;
    KrylovRun run{.times = [&](const Array& x) { return product_by_items(matrix, values_, x); },
                  .preconditioned = preconditioner(transposed),
                  .tolerance = options_.tolerance,
                  .limit = limit_,
                  .weights = prim::binary(BinaryOp::Maximum, plain(), balanced()),
                  .x = guess.defined() ? scaled(by_items(guess))
                                       : compute::zeros(b.shape(), float64, b.device())};
    // The residual that the iterations update drifts, so the true one is computed for the verdict.
    for (double before = INFINITY;;) {
      run.r = b - run.times(run.x);
      const double error = run.judge(squared_errors(run, matrix, b, plain, balanced));
      if (control.report) control.report({run.steps, error});
      if (error <= options_.tolerance) return as_matrix(run.x * size);
      if (run.steps >= limit_ || run.has_stalled || !(error < before))
        refuse(error, run.steps, transposed);
      before = error;
      iterate(run);
    }
  }

 private:
  bool needs_symmetry() const {
    return options_.method == Method::Cg || options_.method == Method::Minres;
  }

  void iterate(KrylovRun& run) const {
    switch (options_.method) {
      case Method::Cg: return conjugate_gradients(run);
      case Method::Minres: return minres(run);
      case Method::Gmres: return gmres(run, options_.restart.value_or(default_restart));
      default: return bicgstab(run);
    }
  }

  Array by_items(const Array& x) const {
    return compute::reshape(x, {x.size(0) / side_, side_, x.size(1)});
  }
  Array as_matrix(const Array& x) const { return compute::reshape(x, {matrix_.rows(), x.size(2)}); }

  /// The residual must be small under both weights. Those that suit the matrix less may ask more
  /// of a row than float64 can give, so under one of them, what rounding explains is forgiven.
  Array squared_errors(const KrylovRun& run, const Pattern& matrix, const Array& b,
                       const RelativeWeights& plain, const RelativeWeights& balanced) const {
    const auto judged = [&](const Array& strict, const Array& forgiven) {
      const Array excess = prim::unary(UnaryOp::Relu, absolute(run.r) - forgiven);
      return prim::binary(BinaryOp::Maximum, weighted_squares(run.r, strict),
                          weighted_squares(excess, run.weights));
    };
    const Array rounding = product_by_items(matrix, absolute(values_), absolute(run.x)) * 0x1p-48;
    // On a singular system x grows until rounding explains anything, even all of a row's b.
    const Array far_below_b =
        prim::where(compute::compare(CompareOp::Equal, b, 0), rounding,
                    prim::binary(BinaryOp::Minimum, rounding, absolute(b) * 1e-6));
    return prim::binary(BinaryOp::Minimum, judged(plain(), rounding),
                        judged(balanced(), far_below_b));
  }

  std::string_view advice(bool transposed) const {
    if (transposed && !needs_symmetry() && options_.precondition &&
        !options_.precondition_transposed) {
      return "Backward solves with the transposed matrix, so it needs the transposed "
             "preconditioner: pass (apply, apply_transposed), or in C++ precondition_transposed.";
    }
    switch (options_.method) {
      case Method::Cg:
        return "The matrix may be singular, or not symmetric and positive definite. Try lu, "
               "another preconditioner, or looser limits.";
      case Method::Minres:
        return "The matrix may be singular, or not symmetric. Try lu, another preconditioner, or "
               "looser limits.";
      case Method::Gmres:
        return "The matrix may be singular. Try lu, another preconditioner, a longer restart, or "
               "looser limits.";
      default:
        return "The matrix may be singular. Try lu, another preconditioner, or looser limits.";
    }
  }

  [[noreturn]] void refuse(double error, Int steps, bool transposed) const {
    fail<LinAlgError>(
        "{} did not converge: the relative residual is {:.3g} after {} iterations, above the "
        "tolerance {}. {}",
        choices_of<Method>()[static_cast<int>(options_.method)], error, steps, options_.tolerance,
        advice(transposed));
  }

  /// Without a preconditioner, the unsymmetric methods still iterate on the scaled rows. The others
  /// get one number for each item, which only keeps sizes in range.
  Array multipliers(const RowWeights& weights) const {
    if (options_.preconditioner == Preconditioner::None)
      return needs_symmetry() ? prim::reduce(ReduceOp::Min, weights.plain, 1) : weights.plain;
    const Array divisors = options_.method == Method::Minres ? absolute(diagonal_) : diagonal_;
    return prim::where(compute::compare(CompareOp::Equal, divisors, 0), weights.plain,
                       prim::unary(UnaryOp::Reciprocal, divisors));
  }

  Array call_users(const std::function<Tensor(const Tensor&)>& function, const Array& r) const {
    const Tensor given = wrap(compute::clone(as_matrix(r)));
    const TensorType type(given);
    const Tensor estimate = [&] {
      const ErrorScope users_code("");
      return function(given);
    }();
    return by_items(
        compute::clone(project_gradient(estimate, type, "the preconditioner's result")));
  }

  std::function<Array(const Array&)> preconditioner(bool transposed) const {
    if (transposed && options_.precondition_transposed)
      return [this](const Array& r) { return call_users(options_.precondition_transposed, r); };
    if (options_.precondition)
      return [this](const Array& r) { return call_users(options_.precondition, r); };
    if (built_in_) {
      // A symmetric preconditioner is its own transpose, and faster by rows.
      return [this, flips = transposed && !needs_symmetry()](const Array& r) {
        return by_items(compute::contiguous(built_in_(as_matrix(r), flips)));
      };
    }
    return [by = multipliers(weights_[transposed ? 1 : 0])](const Array& r) { return r * by; };
  }

  Pattern matrix_;
  Int side_;
  Array values_;
  SolverOptions options_;
  Int limit_;
  Array diagonal_;
  std::array<RowWeights, 2> weights_;
  ApproximateInverse built_in_;  ///< Incomplete LU or multigrid, if one was asked for.
};

}  // namespace

Inverse iterative_inverse(const Pattern& matrix, Int side, const Array& values,
                          const SolverOptions& options) {
  return Iterative(matrix, side, values, options);
}

}  // namespace sievegrad::detail
