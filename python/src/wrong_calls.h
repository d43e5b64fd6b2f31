#pragma once

// pybind11 answers arguments that do not suit a function with its list of signatures. Ours are all
// bound as operators, for which it returns NotImplemented instead, and `_calls.explain` then finds
// the argument that is to blame. A call that succeeds pays one comparison.

#include "casters.h"

namespace sievegrad::python {

/// CPython keeps functions of several signatures under one pointer type.
template <class Target, class Source>
Target function_cast(Source function) {
  return reinterpret_cast<Target>(reinterpret_cast<void (*)()>(function));
}

struct Parameter {
  bool (*accepts)(py::handle value, bool converts);
  bool is_integer;
  /// pybind11 would take any number for a bool, so that `x.sum(0, 1)` passed for `keepdim`.
  bool is_flag;
};

template <class T>
bool can_load(py::handle value, bool converts) {
  return py::detail::make_caster<T>().load(value, converts);
}

template <class Result, class... Arguments>
std::vector<Parameter> parameters_of(Result (* /*signature*/)(Arguments...)) {
  return {{can_load<std::remove_cvref_t<Arguments>>, holds_integers<std::remove_cvref_t<Arguments>>,
           std::is_same_v<Arguments, bool>}...};
}

/// Raises the error for a vector call that `function` cannot take, where `accepts` tries a value
/// for the parameter at a position. It returns NotImplemented for an operator whose other operand
/// may know better.
py::object explain_wrong_call(py::handle function, PyObject* const* values, Py_ssize_t count,
                              PyObject* names,
                              const std::function<bool(std::size_t, py::handle)>& accepts);

/// pybind11 clears the errors of the conversions that it tries, and converting a tensor to a number
/// may raise a GPU's late error, which comes only once. Given the `result` of a call that began
/// after `raised_before` of those, this returns it, or null with the error that was lost.
PyObject* keeping_late_errors(PyObject* result, std::int64_t raised_before);

/// Makes a function that was bound with `py::is_operator` explain the calls that it cannot take.
void explain_wrong_calls(py::handle function, std::vector<Parameter> parameters);

template <class Function, class... Extra>
py::cpp_function explaining(Function body, const Extra&... extra) {
  py::cpp_function bound(std::move(body), py::is_operator(), extra...);
  explain_wrong_calls(
      bound, parameters_of(static_cast<py::detail::function_signature_t<Function>*>(nullptr)));
  return bound;
}

}  // namespace sievegrad::python
