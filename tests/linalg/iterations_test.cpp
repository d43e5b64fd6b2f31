#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace linalg;

/// Diffusion with a drift along a line, long enough for multigrid to have two levels.
Tensor drifting_line(double drift) {
  return sparse::diags({full(150, 2.01, on_device()), real(drift - 1), real(-drift - 1)},
                       {0, 1, -1});
}

TEST(Iterations, SolveBothWaysWithEachBuiltInPreconditioner) {
  const Tensor b = sin(arange(150, on_device())).requires_grad_();
  for (const auto& [method, drift] : {std::pair{Method::Minres, 0.0}, {Method::Gmres, 0.1}}) {
    for (const Preconditioner preconditioner : {Preconditioner::Ilu, Preconditioner::Amg}) {
      const Tensor a = drifting_line(drift);
      const Solver solver(a,
                          {.method = method, .tolerance = 1e-5, .preconditioner = preconditioner});
      EXPECT_FALSE(solver.iterations());
      const Tensor x = solver.solve(b);
      EXPECT_LE(solver.iterations().value_or(100), 10);
      EXPECT_LE(solver.residual().value_or(1), 1e-5);
      EXPECT_TRUE(is_close(matmul(a, x), b, 1e-3));
      EXPECT_TRUE(is_close(matmul(a.t(), autograd::grad({sum(x)}, {b})[0]), ones_like(b), 1e-3));
    }
  }
}

TEST(Iterations, RefuseABuiltInPreconditionerBesideAFunction) {
  SolverOptions options{.method = Method::Gmres, .preconditioner = Preconditioner::Ilu};
  options.precondition = [](const Tensor& r) { return r; };
  EXPECT_REFUSES(ValueError, "Choose one", Solver(drifting_line(0), options));
}

}  // namespace
}  // namespace sievegrad::test
