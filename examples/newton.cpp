// Solves Bratu's equation, laplace(u) + lambda exp(u) = 0 on the unit square, by Newton's method
// from its residual alone, and differentiates the solution with respect to lambda.

#include <sievegrad/sievegrad.h>

#include <cmath>
#include <iostream>

namespace sg = sievegrad;

namespace {

constexpr std::int64_t side = 63;  // Inner points along a side. u is 0 on the boundary.
constexpr double spacing = 1.0 / (side + 1);

sg::Tensor residual(const sg::Tensor& unknowns, const sg::Tensor& lambda) {
  const sg::Tensor u = reshape(unknowns, {side, side});
  const sg::Tensor framed = sg::pad(u, {1, 1, 1, 1});
  const auto shifted = [&](std::int64_t down, std::int64_t across) {
    return narrow(narrow(framed, 0, 1 + down, side), 1, 1 + across, side);
  };
  const sg::Tensor neighbours = shifted(-1, 0) + shifted(1, 0) + shifted(0, -1) + shifted(0, 1);
  return flatten(4 * u - neighbours - spacing * spacing * lambda * exp(u));
}

/// Derivatives in `lambda` reach the result.
sg::Tensor solution(const sg::Tensor& lambda, bool reports = false) {
  const auto at_fixed_lambda = [&](const sg::Tensor& u) { return residual(u, lambda.detach()); };
  sg::Tensor u = sg::zeros(side * side, {.dtype = sg::float64});
  const sg::autograd::SparseJacobian jacobian(at_fixed_lambda, u);
  if (reports) {
    std::cout << jacobian.pattern().nnz() << " entries in " << jacobian.colors() << " colours\n";
  }
  for (int step = 0; step < 20; ++step) {
    const sg::Tensor left_over = at_fixed_lambda(u);
    const double size = norm(left_over).item();
    if (reports) std::cout << "step " << step << ": residual " << size << '\n';
    // At the solution a further step changes no value, and its derivative is the solution's, by the
    // implicit function theorem. So the steps before it need no graph.
    if (size < 1e-12) return u - sg::linalg::solve(jacobian(u), residual(u, lambda));
    u -= sg::linalg::solve(jacobian(u), left_over);
  }
  throw std::runtime_error("Newton's method did not converge. No solution exists above 6.8.");
}

}  // namespace

int main() try {
  const sg::Tensor lambda = sg::full({}, 5, {.dtype = sg::float64, .requires_grad = true});
  const sg::Tensor peak = amax(solution(lambda, true));
  peak.backward();

  // Forward mode gives the derivative of the whole field, where backward gives that of one number.
  const sg::NoGradGuard no_grad;
  const auto field = [](const sg::Tensors& at) { return sg::Tensors{solution(at[0])}; };
  const double forward =
      amax(sg::func::jvp(field, {lambda}, {ones_like(lambda)}).tangents[0]).item();
  constexpr double step = 1e-4;
  const double numerical =
      (amax(solution(lambda + step)) - amax(solution(lambda - step))).item() / (2 * step);
  const double backward = lambda.grad().item();
  std::cout << "peak " << peak.item() << ", whose derivative in lambda is " << backward
            << " by backward, " << forward << " by forward mode and " << numerical
            << " by differences\n";
  return std::abs(backward - numerical) < 1e-6 && std::abs(forward - numerical) < 1e-6 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
