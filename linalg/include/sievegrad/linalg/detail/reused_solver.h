#pragma once

#include <sievegrad/linalg/solve.h>

namespace sievegrad::detail {

using Solving = std::function<Tensor(const Tensor& a, const Tensor& b, const Tensor& guess)>;

/// `linalg::solve`, which prepares a matrix only if its pattern or values differ from the last
/// one's. It keeps no tensor that it is given.
Solving reused_solver(const linalg::SolverOptions& options);

/// The same for `logdet`.
std::function<Tensor(const Tensor& a)> reused_logdet();

}  // namespace sievegrad::detail
