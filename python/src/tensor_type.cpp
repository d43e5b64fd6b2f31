// The Python type of tensors, on the C API: it takes part in garbage collection, is safe before its
// constructor has run, and is made without pybind11's registry of instances.

#include "bindings.h"
#include "callbacks.h"

#include <structmember.h>

namespace sievegrad::python {
namespace {

struct TensorObject {
  PyObject base;
  PyObject* attributes;
  PyObject* weak_references;
  alignas(Tensor) std::array<std::byte, sizeof(Tensor)> storage;  // Keeps `offsetof` defined.
};

PyTypeObject* tensor_type = nullptr;

TensorObject& object_of(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

Tensor& tensor_in(PyObject* self) {
  return *std::launder(reinterpret_cast<Tensor*>(object_of(self).storage.data()));
}

PyObject* create(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self != nullptr) new (object_of(self).storage.data()) Tensor();
  return self;
}

int initialise(PyObject* self, PyObject* arguments, PyObject* keywords) {
  Tensor data;
  if (keywords != nullptr || PyTuple_Size(arguments) != 1 ||
      !load(PyTuple_GetItem(arguments, 0), data) || !data.defined()) {
    try {
      // A subclass such as Parameter takes a tensor alone.
      if (Py_TYPE(self) != tensor_type)
        package_object("_calls", "refuse_tensor_arguments")(py::handle(arguments));
      const auto made = py::reinterpret_steal<py::object>(
          PyObject_Call(package_object("_typed", "new_tensor_object").ptr(), arguments, keywords));
      return made && load(made, tensor_in(self)) ? 0 : -1;
    } catch (py::error_already_set& error) {
      error.restore();
    }
    return -1;
  }
  tensor_in(self) = data.detach();
  return 0;
}

int clear(PyObject* self) {
  Py_CLEAR(object_of(self).attributes);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  // Hooks that hold tensors with hooks would otherwise free each other recursively.
  Py_TRASHCAN_BEGIN(self, destroy);
  PyTypeObject* type = Py_TYPE(self);
  if (object_of(self).weak_references != nullptr) PyObject_ClearWeakRefs(self);
  clear(self);
  tensor_in(self).~Tensor();
  type->tp_free(self);
  Py_DECREF(type);
  Py_TRASHCAN_END;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(object_of(self).attributes);
  return visit_owned_callbacks(tensor_in(self), visit, arg);
}

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

}  // namespace

bool load(py::handle source, Tensor& value) {
  if (PyObject_TypeCheck(source.ptr(), tensor_type) == 0) return false;
  value = tensor_in(source.ptr());
  return true;
}

py::object to_python(const Tensor& value) {
  if (!value.defined()) return py::none();
  PyObject* self = create(tensor_type, nullptr, nullptr);
  if (self == nullptr) throw py::error_already_set();
  tensor_in(self) = value;
  return py::reinterpret_steal<py::object>(self);
}

py::object make_tensor_type() {
  static std::array<PyMemberDef, 3> members{
      {{"__dictoffset__", T_PYSSIZET, offsetof(TensorObject, attributes), READONLY, nullptr},
       {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY,
        nullptr}}};
  static std::array<PyGetSetDef, 2> accessors{
      {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}}};
  std::array<PyType_Slot, 9> slots{
      slot(Py_tp_new, create),
      slot(Py_tp_init, initialise),
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_traverse, traverse),
      slot(Py_tp_clear, clear),
      {Py_tp_members, members.data()},
      {Py_tp_getset, accessors.data()},
      {Py_tp_doc, const_cast<char*>("A strided or sparse array that can collect gradients.")}};
  PyType_Spec spec{"sievegrad.Tensor", sizeof(TensorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  tensor_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (tensor_type == nullptr) throw py::error_already_set();
  return py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(tensor_type));
}

}  // namespace sievegrad::python
