#include <sievegrad/linalg/detail/reused_solver.h>

#include "solver_options.h"

namespace sievegrad::python {
namespace {

using namespace linalg;

/// A Solver, as its members by name.
py::dict solver(X a, const std::string& method, double tolerance, MaybeInt max_iterations,
                const py::object& preconditioner, MaybeInt restart, MaybeTensor near_null_space) {
  const SolverOptions options =
      solver_options(method, tolerance, max_iterations, preconditioner, restart, near_null_space);
  const Solver prepared = [&] {
    const Unlocked unlocked;
    return Solver(a, options);
  }();
  py::dict members;
  members["solve"] = py::cpp_function([prepared](X b, MaybeTensor guess) {
    const Unlocked unlocked;
    return prepared.solve(b, guess);
  });
  members["logdet"] = py::cpp_function([prepared] {
    const Unlocked unlocked;
    return prepared.logdet();
  });
  members["selected_inverse"] = py::cpp_function([prepared] {
    const Unlocked unlocked;
    return prepared.selected_inverse();
  });
  members["iterations"] = py::cpp_function([prepared] { return prepared.iterations(); });
  members["residual"] = py::cpp_function([prepared] { return prepared.residual(); });
  return members;
}

py::cpp_function reused_solver(const std::string& method, double tolerance,
                               std::optional<Int> max_iterations,
                               const py::object& preconditioner) {
  const SolverOptions options = solver_options(method, tolerance, max_iterations, preconditioner);
  return {[solve = detail::reused_solver(options)](X a, X b, MaybeTensor guess) {
    const Unlocked unlocked;
    return solve(a, b, guess);
  }};
}

py::cpp_function reused_logdet() {
  return {[logdet = detail::reused_logdet()](X a) {
    const Unlocked unlocked;
    return logdet(a);
  }};
}

}  // namespace

void bind_linalg(Binder& b) {
  b.internal("_solver", solver);
  b.internal("_reused_solver", reused_solver);
  b.internal("_reused_logdet", reused_logdet);
}

}  // namespace sievegrad::python
