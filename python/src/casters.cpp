#include "casters.h"

#include <sievegrad/core/detail/fail.h>

namespace sievegrad::python {
namespace {

/// The members of a Python enumeration, which lists them in the C++ enumeration's order.
/// Never freed, since the interpreter is gone when statics are destroyed.
template <class Enum>
py::handle members() {
  static PyObject* held = nullptr;
  if (held == nullptr) {
    const char* name = std::is_same_v<Enum, DType> ? "dtype" : "layout";
    held = py::tuple(package_object("_types", name)).release().ptr();
  }
  return held;
}

template <class Enum>
bool load_member(py::handle source, Enum& value) {
  const py::handle all = members<Enum>();
  for (Py_ssize_t i = 0; i < PyTuple_Size(all.ptr()); ++i) {
    if (PyTuple_GetItem(all.ptr(), i) != source.ptr()) continue;
    value = static_cast<Enum>(i);
    return true;
  }
  return false;
}

template <class Enum>
py::object member(Enum value) {
  return py::reinterpret_borrow<py::object>(
      PyTuple_GetItem(members<Enum>().ptr(), static_cast<Py_ssize_t>(value)));
}

bool load_integer(py::handle source, Int& value) {
  const auto index = py::reinterpret_steal<py::object>(PyNumber_Index(source.ptr()));
  if (!index) {
    PyErr_Clear();
    return false;
  }
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (overflow != 0) detail::fail<ValueError>("an integer does not fit 64 bits. Use a float.");
  return true;
}

}  // namespace

py::object package_object(const char* module, const char* name) {
  return py::module_::import((std::string("sievegrad.") + module).c_str()).attr(name);
}

py::object with_stand_in(py::handle source) {
  const bool is_symbol = detail::active_tracer() != nullptr &&
                         py::isinstance(source, package_object("_sizes", "SymInt"));
  return is_symbol ? source.attr("_code")() : py::reinterpret_borrow<py::object>(source);
}

bool load(py::handle source, TensorOrNone& value) {
  return source.is_none() || load(source, static_cast<Tensor&>(value));
}

bool load(py::handle source, Self& value) {
  value.object = py::reinterpret_borrow<py::object>(source);
  return load(source, value.tensor);
}

bool load(py::handle source, Count& value) {
  return load_integer(with_stand_in(source), value.code);
}

bool load(py::handle source, Scalar& value) {
  Int integer = 0;
  if (PyFloat_Check(source.ptr())) {
    value = PyFloat_AsDouble(source.ptr());
  } else if (PyBool_Check(source.ptr())) {
    value = source.ptr() == Py_True;
  } else if (PyLong_Check(source.ptr()) && load_integer(source, integer)) {
    value = integer;
  } else if (const py::object code = with_stand_in(source); !code.is(source)) {
    value = code.cast<Int>();
  } else {
    const py::object numpy_scalar = py::module_::import("numpy").attr("generic");
    if (!py::isinstance(source, numpy_scalar)) return false;
    const py::object plain = source.attr("item")();
    return !py::isinstance(plain, numpy_scalar) && load(plain, value);
  }
  return true;
}

bool load(py::handle source, Operand& value) {
  if (Tensor tensor; load(source, tensor)) {
    value = std::move(tensor);
  } else if (Scalar number; load(source, number)) {
    value = number;
  } else if (py::isinstance(source, py::module_::import("numpy").attr("ndarray"))) {
    value = package_object("_creation", "tensor")(source).cast<Tensor>();
  } else {
    return false;
  }
  return true;
}

bool load(py::handle source, Shape& value) {
  value = {};
  const bool is_list =
      PyTuple_Check(source.ptr()) || PyList_Check(source.ptr()) || PyRange_Check(source.ptr());
  for (const py::handle item :
       is_list ? py::reinterpret_borrow<py::object>(source) : py::make_tuple(source)) {
    Int size = 0;
    if (PyBool_Check(item.ptr()) || !load_integer(with_stand_in(item), size)) return false;
    value.push_back(size);
  }
  return true;
}

bool load(py::handle source, DType& value) { return load_member(source, value); }

bool load(py::handle source, Layout& value) { return load_member(source, value); }

bool load(py::handle source, Device& value) {
  if (!PyUnicode_Check(source.ptr()) &&
      !py::isinstance(source, package_object("_types", "device"))) {
    return false;
  }
  value = std::string(py::str(source));
  return true;
}

py::object to_python(const Self& value) { return value.object; }

py::object to_python(Count value) {
  if (value.code == Count::unknown) return py::none();
  const detail::Tracer* tracer = detail::active_tracer();
  if (tracer == nullptr || !tracer->is_stand_in(value.code)) return py::int_(value.code);
  return package_object("_sizes", "SymInt")(value.code, tracer->example(value.code));
}

py::object to_python(Scalar value) {
  if (value.dtype() == boolean) return py::bool_(value.to<bool>());
  if (value.dtype() == int64) return py::int_(value.to<Int>());
  return py::float_(value.to_double());
}

py::object to_python(const Shape& value) {
  py::object sizes = py::tuple(value.size());
  for (Int d = 0; d < value.size(); ++d) {
    PyTuple_SetItem(sizes.ptr(), d, to_python(Count{value[d]}).release().ptr());
  }
  return sizes;
}

py::object to_python(DType value) { return member(value); }

py::object to_python(Layout value) { return member(value); }

py::object to_python(Device value) { return package_object("_types", "device")(to_string(value)); }

void refuse_sizes() { throw py::reference_cast_error(); }

Shape shape_from(const py::args& sizes) {
  Shape shape;
  if (!load(sizes.size() == 1 ? py::object(sizes[0]) : py::object(sizes), shape)) {
    refuse_sizes();
  }
  return shape;
}

}  // namespace sievegrad::python
