#include <sievegrad/core/detail/fail.h>
#include <sievegrad/linalg/detail/solver_choices.h>

namespace sievegrad::detail {

template <>
std::vector<std::string_view> choices_of<linalg::Method>() {
  return {"lu", "cholesky", "cg", "bicgstab"};
}

template <>
std::vector<std::string_view> choices_of<linalg::Preconditioner>() {
  return {"none", "jacobi"};
}

void check_solver_options(const linalg::SolverOptions& options) {
  if (!(options.tolerance > 0) || options.max_iterations.value_or(1) < 1)
    fail<ValueError>("the tolerance must be above 0, and max_iterations at least 1.");
  if (options.precondition_transposed && !options.precondition)
    fail<ValueError>("precondition_transposed is set, but precondition is not. Set both.");
  if (options.precondition && !is_iterative(options.method))
    fail<ValueError>("lu and cholesky would never call the preconditioner. Use cg or bicgstab.");
  if (options.restart) fail<ValueError>("restart is for gmres alone.");
  if (options.near_null_space.defined())
    fail<ValueError>("near_null_space is for the preconditioner 'amg' alone.");
}

}  // namespace sievegrad::detail
