#include <pybind11/typing.h>
#include <unistd.h>

#include <iostream>

#include "bindings.h"
#include "callbacks.h"
#include "command_line.h"

namespace sievegrad::python {
namespace {

using namespace autograd;

/// A Python exception on its way through the checker, which takes an Error away from the point as
/// the edge of the function's domain.
struct PassedError : Error {
  explicit PassedError(const py::error_already_set& error) : Error(error.what()), original(error) {}
  py::error_already_set original;
};

CheckedFunction checked(const py::object& function) {
  return [held = shared_reference(function)](const Tensors& arguments) {
    const Relocked locked;
    try {
      return returned_tensors((*held)(arguments), "the function");
    } catch (const py::error_already_set& error) {
      if (error.matches(PyExc_Exception)) throw PassedError(error);
      throw;
    }
  };
}

template <class Work>
auto with_original_errors(const Work& work) {
  try {
    const Unlocked unlocked;
    return work();
  } catch (const PassedError& error) {
    throw py::error_already_set(error.original);
  }
}

using Fields = py::typing::Dict<py::str, py::object>;

Fields as_dict(const GradcheckReport& report) {
  py::list failures;
  for (const GradcheckFailure& at : report.failures) {
    failures.append(py::make_tuple(at.input, at.index, at.output, at.output_index, at.analytical,
                                   at.numerical, to_string(at.diagnosis)));
  }
  py::list doubts;
  for (const GradcheckDoubt& at : report.doubts) {
    doubts.append(py::make_tuple(at.input, at.index, at.analytical, at.numerical, at.bound,
                                 to_string(at.cause)));
  }
  return py::dict(
      "verdict"_a = to_string(report.verdict), "is_true"_a = static_cast<bool>(report),
      "doubts"_a = doubts, "failures"_a = failures, "checked"_a = report.checked,
      "fast_mode"_a = report.fast_mode, "kinks"_a = report.kinks, "undecided"_a = report.undecided,
      "resolution"_a = report.resolution, "summary"_a = to_string(report),
      "to_html"_a =
          py::cpp_function([report](const std::string& title) { return to_html(report, title); }));
}

Fields check(const py::function& function, const Tensors& inputs,
             const std::optional<Tensors>& grad_outputs, std::optional<double> eps, double atol,
             std::optional<double> rtol, bool masked, std::optional<bool> fast_mode,
             double nondet_tol, std::uint64_t seed, bool allow_undecided, bool check_forward_ad) {
  const GradcheckOptions options{eps,
                                 atol,
                                 rtol,
                                 false,
                                 masked,
                                 fast_mode,
                                 nondet_tol,
                                 seed,
                                 grad_outputs.value_or(Tensors()),
                                 allow_undecided,
                                 check_forward_ad};
  const CheckedFunction call = checked(function);
  return as_dict(with_original_errors(
      [&] { return (grad_outputs ? gradgradcheck : gradcheck)(call, inputs, options); }));
}

std::pair<py::object, Tensors> strided_form(const py::function& function, const Tensors& inputs,
                                            bool masked) {
  const CheckedFunction call = checked(function);
  const StridedForm form =
      with_original_errors([&] { return to_strided_form(call, inputs, masked); });
  return {py::cpp_function([form](const Tensors& vectors) {
            return with_original_errors([&] { return form.function(vectors); });
          }),
          form.inputs};
}

/// The names and layouts of the command's own cases.
std::vector<std::pair<std::string, std::vector<std::string>>> builtin_case_names() {
  std::vector<std::pair<std::string, std::vector<std::string>>> names;
  for (const auto& entry : cli::builtin_cases()) names.emplace_back(entry.name, entry.layouts);
  return names;
}

/// One of them as a function and its inputs, for benchmarks that plant faults in it.
std::pair<py::object, Tensors> builtin_case(std::size_t number, const std::string& layout,
                                            std::uint64_t seed) {
  const GradcheckCase made =
      detail::runner::prepared(cli::builtin_cases().at(number), layout, 1, {.seed = seed});
  return {py::cpp_function(made.function), made.inputs};
}

int run_command(const std::vector<std::string>& arguments, const py::function& load_case) {
  const cli::ScriptLoader load = [&](const std::string& file, const std::string& name) {
    const Relocked locked;
    const py::object loaded = load_case(py::bytes(file), py::bytes(name));
    if (py::isinstance<py::bytes>(loaded)) throw ValueError(loaded.cast<std::string>());
    return [make = shared_reference(loaded)] {
      const Relocked again;
      const py::tuple made = (*make)();
      return GradcheckCase{checked(made[0]), returned_tensors(made[1], "the case")};
    };
  };
  const Unlocked unlocked;
  return cli::run(arguments, {std::cout, std::cerr, isatty(STDERR_FILENO) != 0}, load);
}

}  // namespace

void bind_gradcheck(Binder& b) {
  b.internal("_gradcheck", check);
  b.internal("_strided_form", strided_form);
  b.internal("_builtin_case_names", builtin_case_names);
  b.internal("_builtin_case", builtin_case);
  b.internal("_run_command", run_command);
}

}  // namespace sievegrad::python
