#include <sievegrad/core/detail/fail.h>
#include <sievegrad/linalg/detail/solver_choices.h>

namespace sievegrad::detail {

template <>
std::vector<std::string_view> choices_of<linalg::Method>() {
  return {"lu", "cholesky", "cg", "bicgstab", "gmres", "minres"};
}

template <>
std::vector<std::string_view> choices_of<linalg::Preconditioner>() {
  return {"none", "jacobi", "ilu", "amg"};
}

void check_solver_options(const linalg::SolverOptions& options) {
  if (!(options.tolerance > 0) || options.max_iterations.value_or(1) < 1)
    fail<ValueError>("the tolerance must be above 0, and max_iterations at least 1.");
  if (options.precondition_transposed && !options.precondition)
    fail<ValueError>("precondition_transposed is set, but precondition is not. Set both.");
  using enum linalg::Preconditioner;
  const bool is_built = options.preconditioner == Ilu || options.preconditioner == Amg;
  if ((options.precondition || is_built) && !is_iterative(options.method)) {
    fail<ValueError>(
        "lu and cholesky would never call the preconditioner. Use cg, minres, gmres or bicgstab.");
  }
  if (options.precondition && is_built)
    fail<ValueError>("precondition is set, so ilu or amg would never be called. Choose one.");
  if (options.restart && (options.method != linalg::Method::Gmres || *options.restart < 1))
    fail<ValueError>("restart is for gmres alone, and must be at least 1.");
  if (options.near_null_space.defined() && options.preconditioner != Amg)
    fail<ValueError>("near_null_space is for the preconditioner 'amg' alone.");
}

}  // namespace sievegrad::detail
