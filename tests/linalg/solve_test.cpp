#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace linalg;

/// Second differences, with `ends` in both corners: singular for 1, and positive definite for 2.
Tensor laplacian(std::int64_t side, double ends) {
  const Tensor middle = full(side, 2, {float64}).index_put_({Slice{.step = side - 1}}, ends);
  const Tensor off = full({}, -1, {float64});
  return sparse::diags({middle, off, off}, {0, 1, -1});
}

TEST(Det, HasItsDerivativesAtSingularMatrices) {
  const Tensor a = leaf({{{1, 2, 3}, {2, 4, 6}, {1, 0, 1}}, {{0, 0, 0}, {0, 2, 0}, {0, 0, 3}}});
  const auto function = [](const Tensors& in) { return Tensors{linalg::det(in[0])}; };
  EXPECT_TRUE(holds(linalg::det(a), {0, 0}));
  EXPECT_TRUE(autograd::gradcheck(function, {a}, {.atol = 1e-7}));
  EXPECT_TRUE(autograd::gradgradcheck(function, {a}, {.atol = 1e-7}));
  EXPECT_REFUSES(linalg::LinAlgError, "of item 0 is singular", linalg::inv(a));
}

TEST(Inv, TakesBadlyScaledRowsAndColumns) {
  const Tensor scales = real({1e-120, 1e100});
  const Tensor a = real({{0, 2}, {4, 1}}) * scales * unsqueeze(scales, 1);
  EXPECT_TRUE(holds(linalg::inv(a) * scales * unsqueeze(scales, 1), {{-0.125, 0.25}, {0.5, 0.0}}));
}

TEST(Solve, RefusesASingularLaplacianWhateverTheRightHandSide) {
  const Tensor a = laplacian(500, 1) * 0.1;
  const Tensor in_range = matmul(a, arange(500, {float64}));
  for (const Method method : {Method::Lu, Method::Cholesky}) {
    EXPECT_REFUSES(LinAlgError, "singular", solve(a, in_range, {method}));
  }
  for (const Method method : {Method::Cg, Method::Bicgstab}) {
    EXPECT_REFUSES(LinAlgError, "did not converge", solve(a, ones(500, {float64}), {method}));
  }
}

TEST(Solve, TakesIllConditionedAndBadlyScaledMatrices) {
  constexpr std::int64_t side = 200'000;
  const Tensor at = arange(1, side + 1, 1, {float64});
  for (const Method method : {Method::Lu, Method::Cholesky}) {
    EXPECT_TRUE(is_close(solve(laplacian(side, 2), ones_like(at), {method}),
                         at * (side + 1 - at) / 2, 1e-5));
  }
  const Tensor scaled = tensor({{1e-30, 2e-30}, {3.0, 1.0}}, {float64}).to_sparse_csr();
  EXPECT_TRUE(holds(solve(scaled, tensor({5e-30, 5.0}, {float64})), {1, 2}));
}

TEST(Solve, NamesWhatDoesNotSuitTheMethod) {
  const auto run = [](const Literal& a, Method method) {
    solve(tensor(a, {float64}).to_sparse_csc(), ones(2, {float64}), {method});
  };
  EXPECT_REFUSES(LinAlgError, "Store both triangles", run({{2, 0}, {1, 2}}, Method::Cholesky));
  EXPECT_REFUSES(LinAlgError, "not positive definite", run({{1, 2}, {2, 1}}, Method::Cholesky));
  EXPECT_REFUSES(LinAlgError, "singular", run({{1, 2}, {0, 0}}, Method::Lu));
  EXPECT_REFUSES(LinAlgError, "NaN", run({{1, NAN}, {0, 1}}, Method::Lu));
  EXPECT_REFUSES(LinAlgError, "unstored in row 1",
                 solve_triangular(tensor({{1.0, 0.0}, {1.0, 0.0}}).to_sparse_csr(), ones(2), {}));
}

TEST(Solve, IsNotEndedEarlyByAPenalty) {
  const Tensor a = laplacian(11, 1e30);
  const Tensor x = arange(11, {float64}) + 1;
  for (const Method method : {Method::Lu, Method::Cholesky, Method::Cg, Method::Bicgstab}) {
    EXPECT_TRUE(is_close(solve(a, matmul(a, x), {method}), x, 1e-8));
  }
}

TEST(Solve, UsesTheTransposedPreconditionerInBackward) {
  const Tensor a = tensor({{2, 5, 0}, {0, 1, 3}, {1, 0, 4}}, {float64}).to_sparse_csr();
  const Tensor b = ones(3, {float64}).requires_grad_();
  SolverOptions options{.method = Method::Bicgstab, .max_iterations = 1};
  options.precondition = [&](const Tensor& r) { return solve(a, r); };
  EXPECT_REFUSES(LinAlgError, "precondition_transposed", sum(solve(a, b, options)).backward());
  options.precondition_transposed = [&](const Tensor& r) { return solve(a.t(), r); };
  sum(solve(a, b, options)).backward();
  EXPECT_TRUE(is_close(matmul(a.t(), b.grad()), ones_like(b)));
}

TEST(Solve, TakesATriangleOnTheRight) {
  const Tensor a = tensor({{2, 1}, {9, 4}}, {float64}).to_sparse_coo();
  const Tensor b = tensor({{2, 9}, {4, 2}}, {float64});
  EXPECT_TRUE(holds(solve_triangular(a, b, {.upper = true, .left = false}), {{1, 2}, {2, 0}}));
}

TEST(Solver, FollowsWritesToItsMatrix) {
  const Tensor a = tensor({{2, 0}, {1, 4}}, {float64}).to_sparse_csr();
  const Tensor b = tensor({2, 9}, {float64});
  const Solver solver(a);
  EXPECT_TRUE(holds(solver.solve(b), {1, 2}));
  a *= 2;
  EXPECT_TRUE(holds(solver.solve(b), {0.5, 1}));
}

TEST(Solver, UsesItsPreconditionerAndItsGuess) {
  const Tensor a = laplacian(60, 2);
  const Tensor b =
      stack({ones(60, {float64}), zeros(60, {float64}), arange(60, {float64}) * 1e-200}, 1);
  const Solver exact(a, {Method::Cholesky});
  const Tensor x = exact.solve(b);
  for (const Method method : {Method::Cg, Method::Bicgstab}) {
    EXPECT_TRUE(is_close(solve(a, b, {method}), x, 1e-7));
    SolverOptions brief{.method = method, .max_iterations = 2};
    EXPECT_REFUSES(LinAlgError, "after 2 iterations", solve(a, b, brief));
    EXPECT_TRUE(is_close(solve(a, b, brief, x), x));
    brief.precondition = [&](const Tensor& residual) { return exact.solve(residual); };
    EXPECT_TRUE(is_close(solve(a, b, brief), x, 1e-9));
  }
}

}  // namespace
}  // namespace sievegrad::test
