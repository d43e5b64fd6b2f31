// Conjugate gradients and BiCGSTAB on the library's own kernels, so they run on every device. All
// columns of all items iterate together, as [items, rows, columns], each with scalars of its own.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/diagonals.h>

#include <cmath>

#include "inverse.h"

namespace sievegrad::detail {
namespace {

using namespace linalg;

Array dots(const Array& a, const Array& b) { return prim::sum(a * b, 1); }

Array nonzero_or_one(const Array& x) {
  return prim::where(compute::compare(CompareOp::Equal, x, 0), prim::number(1, x), x);
}

/// 0 for a divisor of 0, so that a column which is solved exactly stays as it is.
Array ratio(const Array& a, const Array& b) {
  return prim::where(compute::compare(CompareOp::Equal, b, 0), prim::number(0, a), a / b);
}

double largest(const Array& x) {
  return compute::item(compute::reduce(ReduceOp::Max, x, {0, 1, 2})).to_double();
}

class Iterative final : public Inverse {
 public:
  Iterative(const Pattern& matrix, Int side, const Array& values, const SolverOptions& options)
      : matrix_(matrix),
        side_(side),
        values_(values),
        options_(options),
        limit_(options.max_iterations.value_or(std::max<Int>(10 * side, 100))) {
    if (options.preconditioner == Preconditioner::Jacobi && !options.precondition) {
      const Tensor entries = diagonal(wrap(values, matrix)).to_dense();
      diagonal_ =
          by_items(compute::reshape(nonzero_or_one(values_of(entries)), {matrix.rows(), 1}));
    }
  }

  Array apply(const Array& stacked, bool transposed, const Array& guess) const override {
    const NoGradGuard no_grad;
    // Each column is scaled to a largest element of 1, so that no square overflows or vanishes.
    // One that is not finite is solved as zeros, which its size then turns into NaN.
    const Array given = by_items(stacked);
    const Array size = prim::reduce(ReduceOp::Max, prim::unary(UnaryOp::Abs, given), 1);
    const auto scaled = [&](const Array& x) {
      return compute::contiguous(prim::where(compute::compare(CompareOp::Less, size, INFINITY),
                                             ratio(x, size), prim::number(0, x)));
    };
    const Array b = scaled(given);
    Run run{
        transposed ? matrix_.transposed() : matrix_, nonzero_or_one(dots(b, b)),
        guess.defined() ? scaled(by_items(guess)) : compute::zeros(b.shape(), float64, b.device())};
    // The residual that the iterations update drifts from the true one, so that decides.
    for (double before = INFINITY;;) {
      run.r = b - times(run, run.x);
      const double error = relative_error(run);
      if (error <= options_.tolerance) return as_matrix(run.x * size);
      if (run.steps >= limit_ || !(error < before)) {
        fail<LinAlgError>(
            "{} did not converge: the relative residual is {:.3g} after {} iterations, above the "
            "tolerance {}. The matrix may be singular{}. Try lu, a preconditioner, or looser "
            "limits.",
            is_cg() ? "cg" : "bicgstab", error, run.steps, options_.tolerance,
            is_cg() ? ", or not symmetric and positive definite" : "");
      }
      before = error;
      is_cg() ? conjugate_gradients(run) : bicgstab(run);
    }
  }

 private:
  struct Run {
    Pattern matrix;
    Array squared_norms;  ///< Of the right-hand sides.
    Array x;
    Array r{};
    Int steps = 0;
  };

  bool is_cg() const { return options_.method == Method::Cg; }

  Array by_items(const Array& x) const {
    return compute::reshape(x, {x.size(0) / side_, side_, x.size(1)});
  }
  Array as_matrix(const Array& x) const { return compute::reshape(x, {matrix_.rows(), x.size(2)}); }

  Array times(const Run& run, const Array& x) const {
    return by_items(compute::spmm(run.matrix, values_, as_matrix(x), {}));
  }

  static double relative_error(const Run& run) {
    return std::sqrt(largest(dots(run.r, run.r) / run.squared_norms));
  }

  /// Counts a step, and says whether to take another. NaN ends the run.
  bool goes_on(Run& run) const {
    return ++run.steps < limit_ && relative_error(run) > options_.tolerance;
  }

  Array preconditioned(const Array& r) const {
    if (!options_.precondition) return diagonal_.defined() ? r / diagonal_ : r;
    const Tensor given = wrap(compute::clone(as_matrix(r)));
    const TensorType type(given);
    const Tensor estimate = [&] {
      const ErrorScope users_code("");
      return options_.precondition(given);
    }();
    return by_items(
        compute::clone(project_gradient(estimate, type, "the preconditioner's result")));
  }

  void conjugate_gradients(Run& run) const {
    Array direction = preconditioned(run.r);
    Array rho = dots(run.r, direction);
    while (true) {
      const Array image = times(run, direction);
      const Array step = ratio(rho, dots(direction, image));
      run.x = run.x + direction * step;
      run.r = run.r - image * step;
      if (!goes_on(run)) return;
      const Array z = preconditioned(run.r);
      const Array next = dots(run.r, z);
      direction = z + direction * ratio(next, rho);
      rho = next;
    }
  }

  void bicgstab(Run& run) const {
    // With the residual itself as the shadow, sparse right-hand sides often break down at once.
    const Array shadow = compute::random(Distribution::Normal, {.stream = std::uint64_t(run.steps)},
                                         run.r.shape(), float64, run.r.device());
    Array direction = run.r;
    Array rho = dots(shadow, run.r);
    while (true) {
      const Array y = preconditioned(direction);
      const Array image = times(run, y);
      const Array alpha = ratio(rho, dots(shadow, image));
      const Array half_way = run.r - image * alpha;
      const Array z = preconditioned(half_way);
      const Array t = times(run, z);
      const Array omega = ratio(dots(t, half_way), dots(t, t));
      run.x = run.x + y * alpha + z * omega;
      run.r = half_way - t * omega;
      if (!goes_on(run)) return;
      const Array next = dots(shadow, run.r);
      direction = run.r + (direction - image * omega) * (ratio(next, rho) * ratio(alpha, omega));
      rho = next;
    }
  }

  Pattern matrix_;
  Int side_;
  Array values_;
  SolverOptions options_;
  Int limit_;
  Array diagonal_;
};

}  // namespace

std::shared_ptr<const Inverse> iterative_inverse(const Pattern& matrix, Int side,
                                                 const Array& values,
                                                 const SolverOptions& options) {
  return std::make_shared<Iterative>(matrix, side, values, options);
}

}  // namespace sievegrad::detail
