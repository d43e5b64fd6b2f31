// Conjugate gradients and BiCGSTAB on the library's own kernels, so they run on every device. All
// columns of all items iterate together, as [items, rows, columns], each with scalars of its own.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/diagonals.h>

#include <cmath>

#include "elimination.h"
#include "inverse.h"

namespace sievegrad::detail {
namespace {

using namespace linalg;

Array dots(const Array& a, const Array& b) { return prim::sum(a * b, 1); }

Array weighted_squares(const Array& x, const Array& weights) {
  const Array weighted = x * weights;
  return dots(weighted, weighted);
}

/// 0 for a divisor of 0, so that a column which is solved exactly stays as it is.
Array ratio(const Array& a, const Array& b) {
  return prim::where(compute::compare(CompareOp::Equal, b, 0), 0, a / b);
}

double largest(const Array& x) {
  return compute::item(compute::reduce(ReduceOp::Max, x, {0, 1, 2})).to_double();
}

Array product_by_items(const Pattern& matrix, const Array& values, const Array& x) {
  const Array stacked = compute::reshape(x, {matrix.rows(), x.size(2)});
  return compute::reshape(compute::spmm(matrix, values, stacked, {}), x.shape());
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
  const Array starts = compute::concat(
      {ones, plain_columns, compute::unary(UnaryOp::Rsqrt, nonzero_or_one(diagonal))}, 2);
  const Array rows = reciprocal_sums(matrix, starts);
  const Array columns = reciprocal_sums(matrix.transposed(), rows);
  const Array logs =
      prim::sum(compute::unary(UnaryOp::Log, rows) + compute::unary(UnaryOp::Log, columns), 1);
  const Array scores =
      prim::where(compute::compare(CompareOp::Less, logs, INFINITY), logs, -INFINITY);
  const Array is_best = prim::compare(CompareOp::Equal, compute::iota(3, diagonal.device()),
                                      compute::arg_reduce(ReduceOp::Max, scores, 2));
  const auto best = [&](const Array& x) { return prim::sum(prim::where(is_best, x, 0), 2); };
  return {{{plain_rows, best(rows)}, {plain_columns, best(columns)}}};
}

/// `weights`, scaled for each column of `b` so that it has a weighted norm of 1.
Array relative_to(const Array& b, const Array& weights) {
  // Dividing by the largest element first keeps the squares from overflowing or vanishing.
  const Array largest = prim::reduce(ReduceOp::Max, absolute(b * weights), 1);
  const Array bounded = weights / nonzero_or_one(largest);
  const Array weighted = b * bounded;
  return bounded / prim::unary(UnaryOp::Sqrt, nonzero_or_one(dots(weighted, weighted)));
}

class Iterative {
 public:
  Iterative(const Pattern& matrix, Int side, const Array& values, const SolverOptions& options)
      : matrix_(matrix),
        side_(side),
        values_(values),
        sizes_(absolute(values)),
        options_(options),
        limit_(options.max_iterations.value_or(std::max<Int>(10 * side, 100))) {
    const Tensor entries = diagonal(wrap(values, matrix)).to_dense();
    diagonal_ = by_items(compute::clone(compute::reshape(values_of(entries), {matrix.rows(), 1})));
    weights_ = row_weights(matrix, sizes_, absolute(diagonal_));
  }

  Array operator()(const Array& stacked, bool transposed, const IterationControl& control) const {
    const Array& guess = control.guess;
    const NoGradGuard no_grad;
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
    const Array plain = relative_to(b, weights.plain);
    const Array balanced = relative_to(b, weights.balanced);
    Run run{.matrix = transposed ? matrix_.transposed() : matrix_,
            .precondition = users_preconditioner(transposed),
            .multipliers = multipliers(weights),
            .weights = prim::binary(BinaryOp::Maximum, plain, balanced),
            .x = guess.defined() ? scaled(by_items(guess))
                                 : compute::zeros(b.shape(), float64, b.device())};
    // The residual that the iterations update drifts from the true one, so that decides.
    for (double before = INFINITY;;) {
      run.r = b - times(run, run.x);
      const double error = judge(run, squared_errors(run, b, plain, balanced));
      if (control.report) control.report({run.steps, error});
      if (error <= options_.tolerance) return as_matrix(run.x * size);
      if (run.steps >= limit_ || !(error < before)) refuse(error, run.steps, transposed);
      before = error;
      is_cg() ? conjugate_gradients(run) : bicgstab(run);
    }
  }

 private:
  struct Run {
    Pattern matrix;
    std::function<Tensor(const Tensor&)> precondition;
    Array multipliers;  ///< The preconditioner, where there is no such function.
    Array weights;      ///< Of the rows of each column, relative to its right-hand side.
    Array x;
    Array r{};
    /// 1 for each column that has yet to converge, else 0. Further steps could undo a solution.
    Array active{};
    Int steps = 0;
  };

  bool is_cg() const { return options_.method == Method::Cg; }

  Array by_items(const Array& x) const {
    return compute::reshape(x, {x.size(0) / side_, side_, x.size(1)});
  }
  Array as_matrix(const Array& x) const { return compute::reshape(x, {matrix_.rows(), x.size(2)}); }

  Array times(const Run& run, const Array& x) const {
    return product_by_items(run.matrix, values_, x);
  }

  /// The residual must be small under both weights. Those that suit the matrix less may ask more
  /// of a row than float64 can give, so under one of them, what rounding explains is forgiven.
  Array squared_errors(const Run& run, const Array& b, const Array& plain,
                       const Array& balanced) const {
    const auto judged = [&](const Array& strict, const Array& forgiven) {
      const Array excess = prim::unary(UnaryOp::Relu, absolute(run.r) - forgiven);
      return prim::binary(BinaryOp::Maximum, weighted_squares(run.r, strict),
                          weighted_squares(excess, run.weights));
    };
    const Array rounding = product_by_items(run.matrix, sizes_, absolute(run.x)) * 0x1p-48;
    // On a singular system x grows until rounding explains anything, even all of a row's b.
    const Array far_below_b =
        prim::where(compute::compare(CompareOp::Equal, b, 0), rounding,
                    prim::binary(BinaryOp::Minimum, rounding, absolute(b) * 1e-6));
    return prim::binary(BinaryOp::Minimum, judged(plain, rounding), judged(balanced, far_below_b));
  }

  /// Notes which columns have converged, and returns the worst one's relative residual.
  double judge(Run& run, const Array& squares) const {
    const Array errors = prim::unary(UnaryOp::Sqrt, squares);
    run.active =
        compute::cast(compute::compare(CompareOp::Less, options_.tolerance, errors), float64);
    return largest(errors);
  }

  /// Counts a step, and says whether to take another. NaN ends the run.
  bool goes_on(Run& run) const {
    check_interrupt();
    return ++run.steps < limit_ &&
           judge(run, weighted_squares(run.r, run.weights) * run.active) > options_.tolerance;
  }

  [[noreturn]] void refuse(double error, Int steps, bool transposed) const {
    const bool lacks_transpose =
        transposed && !is_cg() && options_.precondition && !options_.precondition_transposed;
    fail<LinAlgError>(
        "{} did not converge: the relative residual is {:.3g} after {} iterations, above the "
        "tolerance {}. {}",
        is_cg() ? "cg" : "bicgstab", error, steps, options_.tolerance,
        lacks_transpose
            ? "Backward solves with the transposed matrix, so it needs the transposed "
              "preconditioner: pass (apply, apply_transposed), or in C++ precondition_transposed."
        : is_cg() ? "The matrix may be singular, or not symmetric and positive definite. Try lu, a "
                    "preconditioner, or looser limits."
                  : "The matrix may be singular. Try lu, a preconditioner, or looser limits.");
  }

  std::function<Tensor(const Tensor&)> users_preconditioner(bool transposed) const {
    return transposed && options_.precondition_transposed ? options_.precondition_transposed
                                                          : options_.precondition;
  }

  /// Without a preconditioner, BiCGSTAB still iterates on the scaled rows. Conjugate gradients get
  /// one number for each item, which only keeps sizes in range.
  Array multipliers(const RowWeights& weights) const {
    if (options_.preconditioner == Preconditioner::None)
      return is_cg() ? prim::reduce(ReduceOp::Min, weights.plain, 1) : weights.plain;
    return prim::where(compute::compare(CompareOp::Equal, diagonal_, 0), weights.plain,
                       prim::unary(UnaryOp::Reciprocal, diagonal_));
  }

  Array preconditioned(const Run& run, const Array& r) const {
    if (!run.precondition) return r * run.multipliers;
    const Tensor given = wrap(compute::clone(as_matrix(r)));
    const TensorType type(given);
    const Tensor estimate = [&] {
      const ErrorScope users_code("");
      return run.precondition(given);
    }();
    return by_items(
        compute::clone(project_gradient(estimate, type, "the preconditioner's result")));
  }

  void conjugate_gradients(Run& run) const {
    Array direction = preconditioned(run, run.r);
    Array rho = dots(run.r, direction) * run.active;
    while (true) {
      const Array image = times(run, direction);
      const Array step = ratio(rho, dots(direction, image));
      run.x = run.x + direction * step;
      run.r = run.r - image * step;
      if (!goes_on(run)) return;
      const Array z = preconditioned(run, run.r);
      const Array next = dots(run.r, z) * run.active;
      direction = z + direction * ratio(next, rho);
      rho = next;
    }
  }

  /// Its dot products are weighted, which is the same as iterating on the scaled rows.
  void bicgstab(Run& run) const {
    // With the residual itself as the shadow, sparse right-hand sides often break down at once.
    const Array shadow = compute::random(Distribution::Normal, {.stream = std::uint64_t(run.steps)},
                                         run.r.shape(), float64, run.r.device()) *
                         run.weights;
    Array direction = run.r;
    Array rho = dots(shadow, run.r) * run.active;
    while (true) {
      const Array y = preconditioned(run, direction);
      const Array image = times(run, y);
      const Array alpha = ratio(rho, dots(shadow, image));
      const Array half_way = run.r - image * alpha;
      const Array z = preconditioned(run, half_way);
      const Array t = times(run, z);
      const Array weighted = t * run.weights;
      const Array omega =
          ratio(dots(weighted, half_way * run.weights), dots(weighted, weighted)) * run.active;
      run.x = run.x + y * alpha + z * omega;
      run.r = half_way - t * omega;
      if (!goes_on(run)) return;
      const Array next = dots(shadow, run.r) * run.active;
      direction = run.r + (direction - image * omega) * (ratio(next, rho) * ratio(alpha, omega));
      rho = next;
    }
  }

  Pattern matrix_;
  Int side_;
  Array values_;
  Array sizes_;
  SolverOptions options_;
  Int limit_;
  Array diagonal_;
  std::array<RowWeights, 2> weights_;
};

}  // namespace

Inverse iterative_inverse(const Pattern& matrix, Int side, const Array& values,
                          const SolverOptions& options) {
  return Iterative(matrix, side, values, options);
}

}  // namespace sievegrad::detail
