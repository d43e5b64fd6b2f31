#include <sievegrad/linalg/detail/reused_solver.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using namespace linalg;

Method method_named(const std::string& name) {
  return choice<Method>("the method", name, {"lu", "cholesky", "cg", "bicgstab"});
}

bool is_callable(const py::object& given) { return PyCallable_Check(given.ptr()) != 0; }

std::function<Tensor(X)> as_preconditioner(const py::object& function) {
  return [callable = shared_reference(function)](X residual) {
    const Relocked locked;
    Tensor estimate;
    if (!load((*callable)(residual), estimate))
      throw py::type_error("the preconditioner must return a Tensor.");
    return estimate;
  };
}

void set_preconditioner(SolverOptions& options, const py::object& given) {
  const bool is_pair =
      (py::isinstance<py::tuple>(given) || py::isinstance<py::list>(given)) && py::len(given) == 2;
  if (given.is_none()) {
    options.preconditioner = Preconditioner::None;
  } else if (is_callable(given)) {
    options.precondition = as_preconditioner(given);
  } else if (is_pair && is_callable(given[py::int_(0)]) && is_callable(given[py::int_(1)])) {
    options.precondition = as_preconditioner(given[py::int_(0)]);
    options.precondition_transposed = as_preconditioner(given[py::int_(1)]);
  } else if (!py::isinstance<py::str>(given) || !given.equal(py::str("jacobi"))) {
    throw ValueError(
        "the preconditioner must be 'jacobi', None, a function, or a pair of functions "
        "(apply, apply_transposed).");
  }
}

/// A Solver, as its `solve`.
py::cpp_function solver(X a, const std::string& method, double tolerance,
                        std::optional<Int> max_iterations, const py::object& preconditioner) {
  SolverOptions options{method_named(method), tolerance, max_iterations};
  set_preconditioner(options, preconditioner);
  const Solver prepared = [&] {
    const Unlocked unlocked;
    return Solver(a, options);
  }();
  return {[prepared](X b, MaybeTensor guess) {
    const Unlocked unlocked;
    return prepared.solve(b, guess);
  }};
}

py::cpp_function reused_solver(const std::string& method, double tolerance,
                               std::optional<Int> max_iterations,
                               const py::object& preconditioner) {
  SolverOptions options{method_named(method), tolerance, max_iterations};
  set_preconditioner(options, preconditioner);
  return {[solve = detail::reused_solver(options)](X a, X b, MaybeTensor guess) {
    const Unlocked unlocked;
    return solve(a, b, guess);
  }};
}

}  // namespace

void bind_linalg(Binder& b) {
  b.internal("_solver", solver);
  b.internal("_reused_solver", reused_solver);
}

}  // namespace sievegrad::python
