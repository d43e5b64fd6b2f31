// Restarted GMRES (Saad and Schultz, 1986), on the scaled rows and preconditioned from the right,
// so that the residual which it minimises is the one that is judged.

#include <sievegrad/core/detail/interrupt.h>

#include <cmath>

#include "elimination.h"
#include "krylov.h"

namespace sievegrad::detail {
namespace {

/// One column's least-squares problem, which Givens rotations keep triangular as it grows.
class HessenbergProblem {
 public:
  HessenbergProblem(double residual, double tolerance)
      : right_side_{residual}, tolerance_(tolerance), is_open_(residual > tolerance) {}

  bool is_open() const { return is_open_; }

  /// `column` has one more entry than the last one had.
  void add(std::vector<double> column) {
    const std::size_t last = columns_.size();
    for (std::size_t i = 0; i < last; ++i) rotate(rotations_[i], column[i], column[i + 1]);
    const double length = std::hypot(column[last], column[last + 1]);
    // The matrix takes the new direction into the span of the others, so it is singular.
    is_open_ = length > 0;
    if (!is_open_) return;
    rotations_.push_back({column[last] / length, column[last + 1] / length});
    column[last] = length;
    columns_.push_back(std::move(column));
    right_side_.push_back(0);
    rotate(rotations_.back(), right_side_[last], right_side_[last + 1]);
    is_open_ = std::abs(right_side_.back()) > tolerance_;
  }

  /// Writes the coefficient of each basis vector that it has used.
  void solve(double* y) const {
    std::copy(right_side_.begin(), right_side_.end() - 1, y);
    for (Int j = std::ssize(columns_) - 1; j >= 0; --j) {
      y[j] /= columns_[j][j];
      for (Int i = 0; i < j; ++i) y[i] -= columns_[j][i] * y[j];
    }
  }

 private:
  struct Rotation {
    double cosine;
    double sine;
  };

  static void rotate(Rotation by, double& upper, double& lower) {
    const double rotated = by.cosine * upper + by.sine * lower;
    lower = by.cosine * lower - by.sine * upper;
    upper = rotated;
  }

  std::vector<std::vector<double>> columns_;
  std::vector<Rotation> rotations_;
  std::vector<double> right_side_;
  double tolerance_;
  bool is_open_;
};

/// The steps between two restarts. `basis` is room for [items * columns, steps, rows].
void gmres_cycle(KrylovRun& run, const Array& basis) {
  const Int systems = basis.size(0);
  const Int rows = basis.size(2);
  const auto as_rows = [&](const Array& x) {
    return compute::reshape(x.transposed(), {systems, 1, rows});
  };
  const auto unscaled_step = [&](const Array& v) {
    const Array columns = compute::reshape(v, {run.x.size(0), run.x.size(2), rows}).transposed();
    return run.preconditioned(compute::contiguous(columns / run.weights));
  };
  const auto norms_of = [](const Array& v) {
    return prim::unary(UnaryOp::Sqrt, prim::sum(v * v, 2));
  };

  Array w = as_rows(run.r * run.weights * run.active);
  Array norms = norms_of(w);
  std::vector<HessenbergProblem> problems;
  for (const double norm : listed_on_host(norms)) problems.emplace_back(norm, run.tolerance);

  Int size = 0;
  do {
    check_interrupt();
    const Array v = ratio(w, norms);
    compute::copy_into(v, basis.sliced(1, size++, 1));
    const Array known = basis.sliced(1, 0, size);
    w = as_rows(run.times(unscaled_step(v)) * run.weights);
    // Classical Gram-Schmidt is two products for the whole basis, and stable when done twice.
    const auto orthogonalise = [&] {
      const Array shares = compute::gemm(known, w.transposed()).transposed();
      w = w - compute::gemm(shares, known);
      return shares;
    };
    Array shares = orthogonalise();
    shares = shares + orthogonalise();
    norms = norms_of(w);
    const std::vector<double> columns = listed_on_host(compute::concat({shares, norms}, 2));
    for (Int s = 0; s < systems; ++s) {
      const auto first = columns.begin() + s * (size + 1);
      if (problems[s].is_open()) problems[s].add({first, first + size + 1});
    }
  } while (++run.steps < run.limit && size < basis.size(1) &&
           std::ranges::any_of(problems, &HessenbergProblem::is_open));

  std::vector<double> y(systems * size);
  for (Int s = 0; s < systems; ++s) problems[s].solve(y.data() + s * size);
  const Array step = unscaled_step(
      compute::gemm(compute::from_host(y.data(), {systems, 1, size}, float64, basis.device()),
                    basis.sliced(1, 0, size)));
  run.x = run.x + step;
  run.r = run.r - run.times(step);
}

}  // namespace

void gmres(KrylovRun& run, Int restart) {
  const Int rows = run.x.size(1);
  const Array basis =
      compute::empty({run.x.size(0) * run.x.size(2), std::min({restart, rows, run.limit}), rows},
                     float64, run.x.device());
  Array squares = weighted_squares(run.r, run.weights);
  while (true) {
    gmres_cycle(run, basis);
    const Array before = std::exchange(squares, weighted_squares(run.r, run.weights) * run.active);
    if (!(run.judge(squares) > run.tolerance) || run.steps >= run.limit) return;
    // A cycle that gains nothing leaves the next one the same start.
    const Array gains =
        compute::compare(CompareOp::Less, squares, before * run.active * (1 - 1e-6));
    run.has_stalled = compute::count(gains) == 0;
    if (run.has_stalled) return;
  }
}

}  // namespace sievegrad::detail
