// The methods with short recurrences.

#include "krylov.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/linalg/solve.h>

namespace sievegrad::detail {
namespace {

/// Moves the solution along the preconditioned `direction`, as far as `length_for` makes of its
/// image under the matrix. Returns that image and that length.
std::pair<Array, Array> step_along(KrylovRun& run, const Array& direction,
                                   const std::function<Array(const Array&)>& length_for) {
  const Array preconditioned = run.preconditioned(direction);
  const Array image = run.times(preconditioned);
  const Array length = length_for(image);
  run.x = run.x + preconditioned * length;
  run.r = run.r - image * length;
  return {image, length};
}

}  // namespace

double KrylovRun::judge(const Array& squares) {
  const Array errors = prim::unary(UnaryOp::Sqrt, squares);
  active = compute::cast(compute::compare(CompareOp::Less, tolerance, errors), float64);
  return compute::item(compute::reduce(ReduceOp::Max, errors, {0, 1, 2})).to_double();
}

bool KrylovRun::goes_on() {
  check_interrupt();
  return ++steps < limit && judge(weighted_squares(r, weights) * active) > tolerance;
}

void conjugate_gradients(KrylovRun& run) {
  Array direction = run.preconditioned(run.r);
  Array rho = dots(run.r, direction) * run.active;
  while (true) {
    const Array image = run.times(direction);
    const Array step = ratio(rho, dots(direction, image));
    run.x = run.x + direction * step;
    run.r = run.r - image * step;
    if (!run.goes_on()) return;
    const Array z = run.preconditioned(run.r);
    const Array next = dots(run.r, z) * run.active;
    direction = z + direction * ratio(next, rho);
    rho = next;
  }
}

/// Its dot products are weighted, which is the same as iterating on the scaled rows.
void bicgstab(KrylovRun& run) {
  // With the residual itself as the shadow, sparse right-hand sides often break down at once.
  const Array shadow = compute::random(Distribution::Normal, {.stream = std::uint64_t(run.steps)},
                                       run.r.shape(), float64, run.r.device()) *
                       run.weights;
  Array direction = run.r;
  Array rho = dots(shadow, run.r) * run.active;
  while (true) {
    const auto [image, alpha] = step_along(
        run, direction, [&](const Array& product) { return ratio(rho, dots(shadow, product)); });
    const Array omega =
        step_along(run, run.r, [&](const Array& product) {
          const Array weighted = product * run.weights;
          return ratio(dots(weighted, run.r * run.weights), dots(weighted, weighted)) * run.active;
        }).second;
    if (!run.goes_on()) return;
    const Array next = dots(shadow, run.r) * run.active;
    direction = run.r + (direction - image * omega) * (ratio(next, rho) * ratio(alpha, omega));
    rho = next;
  }
}

/// Paige and Saunders (1975). Their recurrence gives the residual in the preconditioner's norm
/// alone, so each direction's image is kept too, from which the residual itself follows.
void minres(KrylovRun& run) {
  const auto length = [&](const Array& u, const Array& z) {
    const Array squares = dots(u, z) * run.active;
    if (compute::count(compute::compare(CompareOp::Less, squares, 0)) != 0) {
      fail<linalg::LinAlgError>(
          "minres needs a preconditioner that is symmetric and positive definite, but this one is "
          "not. Use gmres.");
    }
    return prim::unary(UnaryOp::Sqrt, squares);
  };
  const Array zeros = compute::zeros(run.r.shape(), float64, run.r.device());
  // The Lanczos vectors u are orthonormal in the preconditioner's inner product, and z is its
  // image.
  Array u = run.r;
  Array z = run.preconditioned(u);
  Array previous_u = zeros;
  Array beta = length(u, z);
  // The latest rotation, and what it has left of the next column and of the right-hand side.
  Array sine = beta * 0;
  Array cosine = sine - 1;
  Array delta_bar = sine;
  Array epsilon = sine;
  Array phi_bar = beta;
  std::array directions{zeros, zeros};
  std::array images{zeros, zeros};
  do {
    const Array reciprocal = ratio(run.active, beta);
    const Array v = z * reciprocal;
    const Array image = run.times(v);
    const Array unit = u * reciprocal;
    u = image - previous_u * beta;
    const Array alpha = dots(v, u);
    u = u - unit * alpha;
    previous_u = unit;
    z = run.preconditioned(u);
    beta = length(u, z);

    const Array delta = cosine * delta_bar + sine * alpha;
    const Array gamma_bar = sine * delta_bar - cosine * alpha;
    const Array over_gamma =
        ratio(run.active, prim::unary(UnaryOp::Sqrt, gamma_bar * gamma_bar + beta * beta));
    const auto advance = [&](std::array<Array, 2>& pair, const Array& newest) {
      pair = {pair[1], (newest - pair[0] * epsilon - pair[1] * delta) * over_gamma};
    };
    advance(directions, v);
    advance(images, image);
    epsilon = sine * beta;
    delta_bar = -cosine * beta;
    cosine = gamma_bar * over_gamma;
    sine = beta * over_gamma;
    const Array phi = cosine * phi_bar;
    phi_bar = sine * phi_bar;
    run.x = run.x + directions[1] * phi;
    run.r = run.r - images[1] * phi;
  } while (run.goes_on());
}

}  // namespace sievegrad::detail
