// Makes a built-in function a method. pybind11's `instancemethod` builds a bound method for every
// call, which shows in a small operation's time. Python calls this type without one.

#include "bindings.h"

#include <structmember.h>

namespace sievegrad::python {
namespace {

struct MethodObject {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* function;  ///< It is never released, since the methods last as long as the process.
};

PyObject* function_of(PyObject* self) { return reinterpret_cast<MethodObject*>(self)->function; }

PyObject* call_method(PyObject* self, PyObject* const* given, std::size_t count, PyObject* names) {
  return PyObject_Vectorcall(function_of(self), given, count, names);
}

PyObject* bind_method(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr ? Py_NewRef(function_of(self))
                             : PyMethod_New(function_of(self), instance);
}

PyTypeObject* make_method_type() {
  static std::array<PyMemberDef, 2> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(MethodObject, vectorcall), READONLY,
        nullptr}}};
  std::array<PyType_Slot, 4> slots{{{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                    {Py_tp_descr_get, reinterpret_cast<void*>(bind_method)},
                                    {Py_tp_members, members.data()}}};
  PyType_Spec spec{"sievegrad._core.method", sizeof(MethodObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  return reinterpret_cast<PyTypeObject*>(type);
}

}  // namespace

py::object as_method(py::handle function) {
  static PyTypeObject* const type = make_method_type();
  MethodObject* method = PyObject_New(MethodObject, type);
  if (method == nullptr) throw py::error_already_set();
  method->vectorcall = call_method;
  method->function = py::detail::get_function(function).inc_ref().ptr();
  return py::reinterpret_steal<py::object>(&method->base);
}

}  // namespace sievegrad::python
