#include "wrong_calls.h"

#include <sievegrad/kernels/detail/compute_checks.h>

#include <unordered_map>

namespace sievegrad::python {
namespace {

struct BoundFunction {
  py::handle function;
  std::vector<Parameter> parameters;
};

/// By the object that each function passes to the dispatcher. Never freed, like the functions.
std::unordered_map<PyObject*, BoundFunction>& bound_functions() {
  static auto* const table = new std::unordered_map<PyObject*, BoundFunction>();
  return *table;
}

/// pybind11's own, which all functions share.
PyCFunction dispatcher = nullptr;

PyObject* call_or_explain(PyObject* self, PyObject* const* values, Py_ssize_t count,
                          PyObject* names) {
  PyObject* result =
      function_cast<decltype(&call_or_explain)>(dispatcher)(self, values, count, names);
  if (result != Py_NotImplemented) return result;
  Py_DECREF(result);
  try {
    const BoundFunction& bound = bound_functions().at(self);
    const auto& named = py::detail::function_record_ptr_from_PyObject(self)->args;
    const auto accepts = [&](std::size_t position, py::handle value) {
      return bound.parameters.at(position).accepts(value, named.at(position).convert);
    };
    return explain_wrong_call(bound.function, values, count, names, accepts).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
}

PyObject* call_bound(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  const std::int64_t raised = detail::compute::count_raised_checks();
  return keeping_late_errors(call_or_explain(self, values, count, names), raised);
}

}  // namespace

PyObject* keeping_late_errors(PyObject* result, std::int64_t raised_before) {
  if (detail::compute::count_raised_checks() == raised_before) return result;
  Py_XDECREF(result);
  PyErr_Clear();
  try {
    detail::compute::raise_latest_check();
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
  }
  return nullptr;
}

py::object explain_wrong_call(py::handle function, PyObject* const* values, Py_ssize_t count,
                              PyObject* names,
                              const std::function<bool(std::size_t, py::handle)>& accepts) {
  PyErr_Clear();
  py::list positional;
  py::dict keywords;
  for (Py_ssize_t i = 0; i < count; ++i) positional.append(py::handle(values[i]));
  for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_Size(names); ++i) {
    keywords[py::handle(PyTuple_GetItem(names, i))] = py::handle(values[count + i]);
  }
  const py::cpp_function tries([&](std::size_t position, py::handle value) {
    const bool is_accepted = accepts(position, value);
    PyErr_Clear();
    return is_accepted;
  });
  return package_object("_calls", "explain")(function, tries, positional, keywords);
}

void explain_wrong_calls(py::handle function, std::vector<Parameter> parameters) {
  const py::handle builtin = py::detail::get_function(function);
  PyObject* self = PyCFunction_GET_SELF(builtin.ptr());
  py::detail::function_record& record = *py::detail::function_record_ptr_from_PyObject(self);
  // pybind11 keeps no entry for *args, and none at all where the parameters have no names.
  if (record.has_args) parameters.erase(parameters.begin() + record.nargs_pos);
  while (record.args.size() < parameters.size()) {
    record.args.emplace_back(nullptr, nullptr, py::handle(), true, true);
  }
  // The package's own Python code hands over flags that Python would take by their truth.
  const bool is_public = record.name[0] != '_';
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].is_integer || (parameters[i].is_flag && is_public)) {
      record.args[i].convert = false;
    }
  }
  bound_functions()[self] = {builtin.inc_ref(), std::move(parameters)};
  dispatcher = std::exchange(record.def->ml_meth, function_cast<PyCFunction>(call_bound));
}

}  // namespace sievegrad::python
