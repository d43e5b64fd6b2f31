#include "solver_options.h"

#include <sievegrad/linalg/detail/solver_choices.h>

namespace sievegrad::python {
namespace {

using linalg::Preconditioner;
using linalg::SolverOptions;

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
  } else if (py::isinstance<py::str>(given)) {
    options.preconditioner = choice<Preconditioner>("the preconditioner", given.cast<std::string>(),
                                                    detail::choices_of<Preconditioner>());
  } else {
    throw ValueError(
        "the preconditioner must be a name such as 'jacobi', None, a function, or a pair of "
        "functions (apply, apply_transposed).");
  }
}

}  // namespace

SolverOptions solver_options(const std::string& method, double tolerance, MaybeInt max_iterations,
                             const py::object& preconditioner, MaybeInt restart,
                             const Tensor& near_null_space) {
  if (std::ranges::count(detail::choices_of<Preconditioner>(), method) > 0 && method != "none") {
    throw ValueError(fmt::format(
        "'{0}' is a preconditioner, and no method. Pass preconditioner='{0}', with a method such "
        "as 'cg' or 'gmres'.",
        method));
  }
  SolverOptions options{
      .method = choice<linalg::Method>("the method", method, detail::choices_of<linalg::Method>()),
      .tolerance = tolerance,
      .max_iterations = max_iterations,
      .restart = restart,
      .near_null_space = near_null_space};
  set_preconditioner(options, preconditioner);
  return options;
}

}  // namespace sievegrad::python
