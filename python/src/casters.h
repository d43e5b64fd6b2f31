#pragma once

// How the library's types cross into Python. None is a pybind11 class, whose instances can be made
// without their constructor running: dtype, layout and device are plain Python, and Tensor has a
// type of its own.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/sievegrad.h>

#include <ranges>

namespace sievegrad::python {

namespace py = pybind11;
using namespace py::literals;
using Int = std::int64_t;

/// The Python object behind a tensor argument, for methods that return it again.
struct Self {
  py::object object;
  Tensor tensor;
};

/// A tensor argument that may be None, which arrives as an undefined tensor.
struct TensorOrNone : Tensor {};

/// A size or a count, which during an export may be a tracer's stand-in.
struct Count {
  /// The code of a size that the meta device cannot know, which Python sees as None.
  static constexpr Int unknown = INT64_MIN;

  operator Int() const { return code; }

  Int code = 0;
};

bool load(py::handle source, Tensor& value);
bool load(py::handle source, TensorOrNone& value);
bool load(py::handle source, Self& value);
bool load(py::handle source, Count& value);
bool load(py::handle source, Scalar& value);
bool load(py::handle source, Shape& value);
bool load(py::handle source, DType& value);
bool load(py::handle source, Layout& value);
bool load(py::handle source, Device& value);
bool load(py::handle source, Operand& value);

/// None for an undefined tensor.
py::object to_python(const Tensor& value);
py::object to_python(const Self& value);
py::object to_python(Count value);
py::object to_python(Scalar value);
py::object to_python(const Shape& value);
py::object to_python(DType value);
py::object to_python(Layout value);
py::object to_python(Device value);

/// Reports the `*args` of the running call as unsuitable, as a caster that fails would.
[[noreturn]] void refuse_sizes();

/// `f(2, 3)` and `f((2, 3))` both give the shape [2, 3].
Shape shape_from(const py::args& sizes);

/// The code of a SymInt during an export. Else `source`.
py::object with_stand_in(py::handle source);

/// An object that a module of the package defines.
py::object package_object(const char* module, const char* name);

/// pybind11 must not convert to these. It would take whatever has `__int__`, and cut off fractions.
template <class T>
inline constexpr bool holds_integers = std::is_integral_v<T> && !std::is_same_v<T, bool>;
template <class T>
inline constexpr bool holds_integers<std::optional<T>> = holds_integers<T>;
template <class T>
inline constexpr bool holds_integers<std::vector<T>> = holds_integers<T>;

/// Options or results. It leaves out `std::array`, which pybind11 knows.
template <class T>
concept PlainStruct = std::is_aggregate_v<T> && !std::ranges::range<T>;

}  // namespace sievegrad::python

namespace pybind11::detail {

template <class T>
struct sievegrad_caster {
  T value = [] {
    if constexpr (std::is_default_constructible_v<T>) {
      return T{};
    } else {
      return T(0);
    }
  }();

  bool load(handle source, bool /*convert*/) { return sievegrad::python::load(source, value); }
  static handle cast(const T& source, return_value_policy /*policy*/, handle /*parent*/) {
    return sievegrad::python::to_python(source).release();
  }
  operator T&() { return value; }
  operator T&&() && { return std::move(value); }
  template <class Argument>
  using cast_op_type = movable_cast_op_type<Argument>;
};

#define SIEVEGRAD_CASTER(Type, taken, given)                                \
  template <>                                                               \
  struct type_caster<sievegrad::Type> : sievegrad_caster<sievegrad::Type> { \
    static constexpr auto name = io_name(taken, given);                     \
  }

SIEVEGRAD_CASTER(Tensor, "Tensor", "Tensor");
SIEVEGRAD_CASTER(python::TensorOrNone, "Tensor | None", "Tensor | None");
SIEVEGRAD_CASTER(python::Self, "Tensor", "Tensor");
// Not "| None", so that code which never sees the meta device need not check.
SIEVEGRAD_CASTER(python::Count, "typing.SupportsIndex", "int | typing.Any");
SIEVEGRAD_CASTER(Operand, "Tensor | float", "Tensor | float");
SIEVEGRAD_CASTER(Scalar, "float", "typing.Any");
SIEVEGRAD_CASTER(Shape, "int | collections.abc.Sequence[int]", "tuple[int, ...]");
SIEVEGRAD_CASTER(DType, "_types.dtype", "_types.dtype");
SIEVEGRAD_CASTER(Layout, "_types.layout", "_types.layout");
SIEVEGRAD_CASTER(Device, "_types.device | str", "_types.device");

/// A plain struct crosses as the tuple of its fields. Those that a shorter tuple leaves out keep
/// their defaults.
template <sievegrad::python::PlainStruct T>
struct type_caster<T> {
  PYBIND11_TYPE_CASTER(T, const_name("tuple[typing.Any, ...]"));

  bool load(handle source, bool /*convert*/) {
    if (!isinstance<tuple>(source)) return false;
    const auto items = reinterpret_borrow<tuple>(source);
    std::size_t loaded = 0;
    bool is_valid = true;
    sievegrad::detail::for_each_field(value, [&]<class Field>(Field& field) {
      if (!is_valid || loaded == items.size()) return;
      make_caster<Field> caster;
      is_valid = caster.load(items[loaded++], !sievegrad::python::holds_integers<Field>);
      if (is_valid) field = cast_op<Field>(std::move(caster));
    });
    return is_valid && loaded == items.size();
  }

  static handle cast(const T& source, return_value_policy /*policy*/, handle /*parent*/) {
    list items;
    sievegrad::detail::for_each_field(source, [&](const auto& field) { items.append(field); });
    return tuple(items).release();
  }
};

}  // namespace pybind11::detail
