#pragma once

#include <sievegrad/linalg/solver_options.h>

#include "bindings.h"

namespace sievegrad::python {

/// From Python's keywords. The preconditioner is a name, None, a function or a pair of functions.
linalg::SolverOptions solver_options(const std::string& method, double tolerance,
                                     MaybeInt max_iterations, const py::object& preconditioner,
                                     MaybeInt restart = {}, const Tensor& near_null_space = {});

}  // namespace sievegrad::python
