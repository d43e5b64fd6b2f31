#include "wrong_calls.h"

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

template <class Target, class Source>
Target function_cast(Source function) {
  return reinterpret_cast<Target>(reinterpret_cast<void (*)()>(function));
}

/// Raises the error, or returns NotImplemented for an operator whose other operand may know better.
template <class Collect>
PyObject* explained(PyObject* self, const Collect& collect_arguments) {
  Py_DECREF(Py_NotImplemented);
  PyErr_Clear();
  try {
    const BoundFunction& bound = bound_functions().at(self);
    const auto& named = py::detail::function_record_ptr_from_PyObject(self)->args;
    const py::cpp_function accepts([&](std::size_t position, py::handle value) {
      const Parameter& parameter = bound.parameters.at(position);
      const bool is_accepted = parameter.accepts(value, named.at(position).convert);
      PyErr_Clear();
      return is_accepted;
    });
    const auto [positional, keywords] = collect_arguments();
    return package_object("_calls", "explain")(bound.function, accepts, positional, keywords)
        .release()
        .ptr();
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
}

PyObject* call_with_vector(PyObject* self, PyObject* const* values, Py_ssize_t count,
                           PyObject* names) {
  PyObject* result =
      function_cast<decltype(&call_with_vector)>(dispatcher)(self, values, count, names);
  if (result != Py_NotImplemented) return result;
  return explained(self, [&] {
    py::list positional;
    py::dict keywords;
    for (Py_ssize_t i = 0; i < count; ++i) positional.append(py::handle(values[i]));
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_Size(names); ++i) {
      keywords[py::handle(PyTuple_GetItem(names, i))] = py::handle(values[count + i]);
    }
    return std::pair(positional, keywords);
  });
}

/// The first releases of pybind11 3 take their arguments in this way.
PyObject* call_with_tuple(PyObject* self, PyObject* positional, PyObject* keywords) {
  PyObject* result =
      function_cast<decltype(&call_with_tuple)>(dispatcher)(self, positional, keywords);
  if (result != Py_NotImplemented) return result;
  return explained(self, [&] {
    return std::pair(py::handle(positional),
                     keywords == nullptr ? py::dict() : py::reinterpret_borrow<py::dict>(keywords));
  });
}

}  // namespace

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
  PyMethodDef& definition = *record.def;
  dispatcher = definition.ml_meth;
  definition.ml_meth = (definition.ml_flags & METH_FASTCALL) != 0
                           ? function_cast<PyCFunction>(call_with_vector)
                           : function_cast<PyCFunction>(call_with_tuple);
}

}  // namespace sievegrad::python
