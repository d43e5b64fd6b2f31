#pragma once

#include "gil.h"
#include "wrong_calls.h"

namespace sievegrad::python {

using X = const Tensor&;
using Sizes = py::Args<Shape>;
using MaybeTensor = const TensorOrNone&;
using MaybeTensors = std::vector<TensorOrNone>;
using MaybeInt = std::optional<Int>;
using MaybeShape = const std::optional<Shape>&;
using MaybeDType = std::optional<DType>;
using MaybeDevice = std::optional<Device>;
using detail::as_function;

/// Wraps a built-in function, so that in a class it gets the instance as its first argument.
py::object as_method(py::handle function);

/// For a function that always runs without the GIL.
inline constexpr py::call_guard<Unlocked> releases_gil;

/// Defines names in the module and on Tensor.
struct Binder {
  /// A binder whose functions the package shows in its module of that name, and not at its top.
  Binder in(const char* name) { return {module, tensor, module.def_submodule(name)}; }

  template <class Function, class... Extra>
  void function(const char* name, Function body, const char* doc, const Extra&... extra) {
    module.attr(name) =
        explaining(std::move(body), py::name(name), py::scope(module), doc, extra...);
    publish(name);
  }

  /// A function for the package's own Python code. Its name starts with `_`.
  template <class Function, class... Extra>
  void internal(const char* name, Function body, const Extra&... extra) {
    module.attr(name) = explaining(std::move(body), py::name(name), py::scope(module), extra...);
  }

  template <class Function, class... Extra>
  void method(const char* name, Function body, const char* doc, const Extra&... extra) {
    tensor.attr(name) = as_method(
        explaining(std::move(body), py::is_method(tensor), py::name(name), doc, extra...));
  }

  /// `name(input, ...)` and `input.name(...)`, which release the GIL on large tensors.
  template <class Result, class... Arguments, class... Extra>
  void operation(const char* name, Result (*body)(Arguments...), const char* doc,
                 const Extra&... extra) {
    function(name, unlocking(body), doc, "input"_a, extra...);
    method(name, unlocking(body), doc, extra...);
  }

  /// Lists one of the module's names in the `__all__` of `home`.
  void publish(const char* name) {
    if (!py::hasattr(home, "__all__")) home.attr("__all__") = py::list();
    home.attr(name) = module.attr(name);
    if (!home.attr("__all__").contains(name)) home.attr("__all__").attr("append")(name);
  }

  template <class Result>
  void property(const char* name, Result (*get)(X), const char* doc,
                const py::object& set = py::none()) {
    tensor.attr(name) = py::handle(reinterpret_cast<PyObject*>(&PyProperty_Type))(
        py::cpp_function(get, py::is_method(tensor), py::name(name)), set, py::none(), doc);
    tensor.attr(name).attr("__set_name__")(tensor, name);  // For the error of a refused assignment.
  }

  template <class Result, class Setter>
  void settable_property(const char* name, Result (*get)(X), const char* doc, Setter set) {
    property(name, get, doc, explaining(std::move(set), py::name(name), "self"_a, "value"_a));
  }

  py::module_ module;
  py::object tensor;
  py::module_ home = module;
};

/// Runs a write to `target`. One that is recorded changes the tensor's place in the graph, which
/// other threads may be reading.
template <class Write>
Self write_to(const Self& target, const Operand& source, const Write& write) {
  const bool recorded =
      is_grad_enabled() &&
      (target.tensor.requires_grad() || (!source.is_number() && source.tensor().requires_grad()));
  if (recorded) wait_for_other_threads();
  {
    const Unlocked unlocked(!recorded && is_long(target.tensor));
    write(target.tensor);
  }
  return target;
}

/// Writes an operation's `result` over `x`, as its twin of that `name` does.
Tensor write_result(std::string_view name, X x, X result);

/// A `sievegrad.Size`.
struct SizeTuple : py::object {
  PYBIND11_OBJECT_DEFAULT(SizeTuple, object, PyTuple_Check)
};
SizeTuple size_tuple(const Shape& shape);
py::object make_size_type();

/// The keyword `layout`, with a default that the stubs can name.
inline py::arg_v layout_argument(Layout value) {
  return {"layout", value,
          value == strided      ? "_types.layout.strided"
          : value == sparse_coo ? "_types.layout.sparse_coo"
                                : "_types.layout.sparse_csr"};
}

/// The enumerator whose position `given` has among the `names`.
template <class Kind>
Kind choice(const char* what, const std::string& given,
            const std::vector<std::string_view>& names) {
  return static_cast<Kind>(detail::choice_named(what, given, names));
}

/// A Python object with the members of `distributed.Communicator`. Null for None.
std::shared_ptr<distributed::Communicator> communicator_from(const py::object& object);

/// A tensor on the memory of a DLPack capsule, which this uses up.
Tensor import_capsule(const py::object& capsule);

py::object make_tensor_type();
void bind_tensor(Binder& binder);
void bind_creation(Binder& binder);
void bind_elementwise(Binder& binder);
void bind_reduction(Binder& binder);
void bind_indexing(Binder& binder);
void bind_sparse(Binder& binder);
void bind_linalg(Binder& binder);
void bind_layers(Binder& binder);
void bind_network(Binder& binder);
void bind_autograd(Binder& binder);
void bind_derivatives(Binder& binder);
void bind_files(Binder& binder);
void bind_gradcheck(Binder& binder);
void bind_training(Binder& binder);
void bind_sparsity(Binder& binder);
void bind_numpy(Binder& binder);
void bind_dlpack(Binder& binder);
void bind_foreign(Binder& binder);
void bind_listing(Binder& binder);
void bind_export(Binder& binder);
void bind_distributed(Binder& binder);
void bind_runtime(Binder& binder);
/// This comes last, since it adds only what the others have left out.
void bind_operations(Binder& binder);

}  // namespace sievegrad::python

template <>
struct pybind11::detail::handle_type_name<sievegrad::python::SizeTuple> {
  static constexpr auto name = const_name("Size");
};
