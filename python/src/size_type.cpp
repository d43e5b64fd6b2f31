// The tuple that `shape` gives. It is on the C API, since code reads and indexes shapes constantly.

#include "bindings.h"

namespace sievegrad::python {
namespace {

PyTypeObject* size_type = nullptr;

/// Takes over `tuple`. A null one stands for an error, and is passed on.
PyObject* size_from_tuple(PyObject* tuple) {
  const auto given = py::reinterpret_steal<py::object>(tuple);
  const auto arguments =
      py::reinterpret_steal<py::object>(given ? PyTuple_Pack(1, tuple) : nullptr);
  return arguments ? PyTuple_Type.tp_new(size_type, arguments.ptr(), nullptr) : nullptr;
}

PyObject* create_size(PyTypeObject* /*type*/, PyObject* arguments, PyObject* keywords) {
  PyObject* sizes = PyObject_Call(reinterpret_cast<PyObject*>(&PyTuple_Type), arguments, keywords);
  for (Py_ssize_t i = 0; sizes != nullptr && i < PyTuple_Size(sizes); ++i) {
    PyObject* size = PyTuple_GetItem(sizes, i);
    if (size == Py_None || PyIndex_Check(size) != 0) continue;
    PyErr_Format(package_object("_errors", "TypeError").ptr(), "Size: holds integers, not %s.",
                 Py_TYPE(size)->tp_name);
    Py_CLEAR(sizes);
  }
  return size_from_tuple(sizes);
}

PyObject* index_size(PyObject* self, PyObject* key) {
  PyObject* found = PyTuple_Type.tp_as_mapping->mp_subscript(self, key);
  return PySlice_Check(key) ? size_from_tuple(found) : found;
}

PyObject* join_sizes(PyObject* left, PyObject* right) {
  if (!PyTuple_Check(left) || !PyTuple_Check(right)) return Py_NewRef(Py_NotImplemented);
  return size_from_tuple(PyTuple_Type.tp_as_sequence->sq_concat(left, right));
}

}  // namespace

SizeTuple size_tuple(const Shape& shape) {
  PyObject* size = size_from_tuple(to_python(shape).release().ptr());
  if (size == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<SizeTuple>(size);
}

py::object make_size_type() {
  std::array<PyType_Slot, 4> slots{{{Py_tp_new, reinterpret_cast<void*>(create_size)},
                                    {Py_mp_subscript, reinterpret_cast<void*>(index_size)},
                                    {Py_nb_add, reinterpret_cast<void*>(join_sizes)}}};
  PyType_Spec spec{"sievegrad.Size", 0, 0, Py_TPFLAGS_DEFAULT, slots.data()};
  PyObject* made = PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(&PyTuple_Type));
  if (made == nullptr) throw py::error_already_set();
  size_type = reinterpret_cast<PyTypeObject*>(made);
  auto type = py::reinterpret_borrow<py::object>(made);
  type.attr("__doc__") = "A shape: a tuple of sizes, whose slices and sums are shapes too.";
  type.attr("numel") = py::cpp_function(
      [](const py::tuple& sizes) {
        return sizes.contains(py::none()) ? py::object(py::none())
                                          : py::module_::import("math").attr("prod")(sizes);
      },
      py::is_method(type), py::name("numel"), "The product of the sizes; None where one is.");
  return type;
}

}  // namespace sievegrad::python
