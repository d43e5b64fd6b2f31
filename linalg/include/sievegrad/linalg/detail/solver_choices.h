#pragma once

#include <sievegrad/linalg/solver_options.h>
#include <sievegrad/ops/detail/value.h>

namespace sievegrad::detail {

template <>
std::vector<std::string_view> choices_of<linalg::Method>();
template <>
std::vector<std::string_view> choices_of<linalg::Preconditioner>();

inline bool is_iterative(linalg::Method method) {
  return method != linalg::Method::Lu && method != linalg::Method::Cholesky;
}

/// Refuses options that are out of range, or that the method would ignore.
void check_solver_options(const linalg::SolverOptions& options);

}  // namespace sievegrad::detail
