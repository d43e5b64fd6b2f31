// Binds the table of operations. Each definition gives a function its arguments, its signature, its
// docstring and the namespaces that show it.

#include <fmt/ranges.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/ops/detail/operation.h>

#include <memory_resource>

#include "bindings.h"
#include "generators.h"

namespace sievegrad::python {
namespace {

using detail::AnyOperation;
using detail::tags::TakesDType;
using detail::tags::TakesInplace;
using Kind = detail::ValueType::Kind;

template <class T>
bool load_as(py::handle source, detail::Value& value, bool converts = true) {
  py::detail::make_caster<T> caster;
  if (!caster.load(source, converts)) return false;
  value = detail::boxed(py::detail::cast_op<T>(std::move(caster)));
  return true;
}

/// Takes one integer, or a sequence of them.
bool load_integers(py::handle source, detail::Value& value) {
  auto& numbers = value.emplace<std::vector<Int>>();
  const auto add = [&](py::handle item) {
    Count count;
    if (PyBool_Check(item.ptr()) || !load(item, count)) return false;
    numbers.push_back(count);
    return true;
  };
  const bool is_list = PyTuple_Check(source.ptr()) || PyList_Check(source.ptr());
  if (!is_list && add(source)) return true;
  if (!is_list && (!py::isinstance<py::sequence>(source) || py::isinstance<py::str>(source)))
    return false;
  const auto items = py::reinterpret_steal<py::object>(PySequence_Tuple(source.ptr()));
  if (!items) {
    PyErr_Clear();
    return false;
  }
  const std::span<PyObject* const> listed(PySequence_Fast_ITEMS(items.ptr()),
                                          PyTuple_Size(items.ptr()));
  numbers.reserve(listed.size());
  return std::ranges::all_of(listed, add);
}

bool load_tensors(py::handle source, detail::Value& value, bool accepts_none) {
  py::detail::make_caster<std::vector<TensorOrNone>> caster;
  if (!caster.load(source, true)) return false;
  const std::vector<TensorOrNone>& given = caster;
  value.emplace<Tensors>(given.begin(), given.end());
  return accepts_none || std::ranges::all_of(given, &Tensor::defined);
}

std::string annotation_of(const detail::Parameter& parameter) {
  const std::string or_none = parameter.accepts_none ? " | None" : "";
  if (parameter.name == "generator") return "_random.Generator" + or_none;
  switch (parameter.type.kind) {
    case Kind::Tensor: return "Tensor" + or_none;
    case Kind::Tensors: return "collections.abc.Sequence[Tensor" + or_none + "]";
    case Kind::Operand: return "Tensor | float" + or_none;
    case Kind::Bool: return "bool" + or_none;
    case Kind::Int: return "int" + or_none;
    case Kind::Scalar:
    case Kind::Float: return "float" + or_none;
    case Kind::Ints:
    case Kind::Indices: return "int | collections.abc.Sequence[int]" + or_none;
    case Kind::Text: return "str" + or_none;
    case Kind::DType: return "_types.dtype" + or_none;
    case Kind::Layout: return "_types.layout" + or_none;
    case Kind::Device: break;
  }
  return "_types.device | str" + or_none;
}

/// An operation as one Python function.
class BoundOperation {
 public:
  enum class Role : std::uint8_t { Function, Method, InPlaceMethod };

  /// The object is never freed, like the module that holds the function.
  static py::object make(const AnyOperation& operation, std::string name, Role role) {
    auto* bound = new BoundOperation(operation, std::move(name), role);
    // A built-in function whose `self` is a module is printed and pickled by its name. So each one
    // gets a module of its own, whose state points to it.
    static PyModuleDef holder{PyModuleDef_HEAD_INIT,
                              "operation",
                              nullptr,
                              sizeof(void*),
                              nullptr,
                              nullptr,
                              nullptr,
                              nullptr,
                              nullptr};
    const auto self = py::reinterpret_steal<py::object>(PyModule_Create(&holder));
    if (!self) throw py::error_already_set();
    *static_cast<BoundOperation**>(PyModule_GetState(self.ptr())) = bound;
    bound->function_ =
        PyCFunction_NewEx(&bound->definition_, self.ptr(), py::str("sievegrad._core").ptr());
    if (!bound->function_) throw py::error_already_set();
    if (role == Role::Function) return py::reinterpret_borrow<py::object>(bound->function_);
    return as_method(bound->function_);
  }

 private:
  static constexpr std::size_t most_parameters = 24;
  using Objects = std::array<py::handle, most_parameters>;

  BoundOperation(const AnyOperation& operation, std::string name, Role role)
      : operation_(operation),
        parameters_(parameters_of(operation, role)),
        name_(std::move(name)),
        role_(role),
        added_tag_(
            role == Role::InPlaceMethod ? 0 : operation.traits.tags & (TakesDType | TakesInplace)),
        doc_(name_ + signature() + "\n\n" + summary()),
        definition_{name_.c_str(), function_cast<PyCFunction>(&dispatch),
                    METH_FASTCALL | METH_KEYWORDS, doc_.c_str()} {
    if (parameters_.size() > most_parameters) throw Error(name_ + " has too many parameters.");
  }

  /// After a tensor, only a method takes sizes one by one. Its function requires a sequence.
  static std::vector<detail::Parameter> parameters_of(const AnyOperation& operation, Role role) {
    std::vector<detail::Parameter> parameters = operation.parameters;
    if (role == Role::Function && parameters.size() > 1 && parameters.back().is_variadic)
      parameters.back().is_variadic = parameters.back().is_keyword_only = false;
    const bool is_keyword_only = !parameters.empty() && parameters.back().is_keyword_only;
    if (role == Role::InPlaceMethod) {
      parameters[0].type.kind = Kind::Tensor;
    } else if (operation.has(TakesDType)) {
      parameters.push_back({"dtype", {Kind::DType}, is_keyword_only, true, "None"});
    } else if (operation.has(TakesInplace)) {
      parameters.push_back(
          {"inplace", {Kind::Bool}, is_keyword_only, false, "False", Scalar(false)});
    }
    if (operation.has(detail::tags::Draws))
      parameters.push_back({"generator", {Kind::Text}, true, true, "None"});
    return parameters;
  }

  /// It is spelled as pybind11 spells its own, which the stubs and `_calls.explain` read.
  std::string signature() const {
    std::vector<std::string> items;
    bool has_star = false;
    for (const detail::Parameter& parameter : parameters_) {
      const std::string annotation = annotation_of(parameter);
      if (parameter.is_keyword_only && !std::exchange(has_star, true)) {
        items.push_back(parameter.is_variadic ? "*args: " + annotation : "*");
      }
      const bool is_self = role_ != Role::Function && items.empty();
      items.push_back(fmt::format("{}: {}", is_self ? "self" : parameter.name, annotation));
      if (parameter.is_variadic) items.back() += " = ()";
      if (parameter.default_text.empty()) continue;
      items.back() +=
          fmt::format(" = {}{}", parameter.type.kind == Kind::Layout ? "_types.layout." : "",
                      parameter.default_text);
    }
    // A call with this keyword is not taken here, and so reaches `_calls.explain`, which carries it
    // out.
    if (name_.ends_with("_like") || name_ == "clone" || name_ == "contiguous") {
      if (!has_star) items.emplace_back("*");
      items.emplace_back("memory_format: _types.memory_format | None = None");
    }
    const std::optional<std::size_t> count = operation_.result_count;
    const std::string result =
        !count ? "list[Tensor]"
        : count == 1
            ? "Tensor"
            : fmt::format("tuple[{}]", fmt::join(std::vector<std::string>(*count, "Tensor"), ", "));
    return fmt::format("({}) -> {}", fmt::join(items, ", "), result);
  }

  std::string summary() const {
    if (role_ == Role::InPlaceMethod) return fmt::format("{}, in place.", operation_.name);
    std::string doc(operation_.doc);
    if (operation_.has(detail::tags::Fills)) {
      const std::size_t first_paragraph = std::min(doc.find("\n\n"), doc.size());
      doc.insert(first_paragraph, " Refuses a plain sparse tensor, which it would fill.");
    }
    return doc;
  }

  static PyObject* dispatch(PyObject* self, PyObject* const* given, Py_ssize_t count,
                            PyObject* names) {
    const Int raised = detail::compute::count_raised_checks();
    try {
      const BoundOperation& bound = **static_cast<BoundOperation**>(PyModule_GetState(self));
      return keeping_late_errors(bound.call(given, count, names).release().ptr(), raised);
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind&) {
      throw;  // Python is ending this thread.
#endif
    } catch (...) {
      py::detail::try_translate_exceptions();
      return keeping_late_errors(nullptr, raised);
    }
  }

  py::object call(PyObject* const* given, Py_ssize_t count, PyObject* names) const {
    Objects objects;
    py::object gathered;
    // Allocating would show in the time of a small operation.
    alignas(detail::Value) std::array<std::byte, most_parameters * sizeof(detail::Value)> room;
    std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
    std::pmr::vector<detail::Value> values(&memory);
    values.resize(parameters_.size());
    bool is_valid = place(given, count, names, objects, gathered);
    for (std::size_t i = 0; is_valid && i < values.size(); ++i) {
      const detail::Parameter& parameter = parameters_[i];
      if (objects[i]) {
        is_valid = load_argument(parameter, objects[i], values[i]);
      } else {
        values[i] = parameter.default_value;
        is_valid = parameter.is_variadic || !parameter.default_text.empty();
      }
    }
    if (!is_valid) {
      return explain_wrong_call(function_, given, count, names,
                                [this](std::size_t i, py::handle source) {
                                  detail::Value unused;
                                  return load_argument(parameters_.at(i), source, unused);
                                });
    }
    GivenGenerator generator;
    if (operation_.has(detail::tags::Draws) && objects[values.size() - 1])
      load(objects[values.size() - 1], generator);
    const auto drawing = generator.guard();
    const auto shown = [&](const Tensor& result) {
      // An argument that comes back is the same Python object, as in PyTorch.
      for (std::size_t i = 0; i < values.size(); ++i) {
        const Tensor* x = std::get_if<Tensor>(&values[i]);
        Tensor own;
        if (x != nullptr && x->is_same(result) && load(objects[i], own))
          return py::reinterpret_borrow<py::object>(objects[i]);
      }
      return to_python(result);
    };
    if (operation_.result_count == 1) {
      const bool overwrites =
          role_ == Role::InPlaceMethod ||
          (added_tag_ == TakesInplace && std::get<Scalar>(values.back()).to<bool>());
      return shown(without_gil(values, overwrites, [&] {
        if (overwrites) return overwrite_input(values);
        const DType* dtype =
            added_tag_ == TakesDType ? std::get_if<DType>(&values.back()) : nullptr;
        return dtype != nullptr ? run_in(*dtype, values) : operation_.run_for_one(values);
      }));
    }
    const Tensors results = without_gil(values, false, [&] { return operation_.run(values); });
    py::list all;
    for (const Tensor& result : results) all.append(shown(result));
    return operation_.result_count ? py::object(py::tuple(all)) : all;
  }

  /// Gives each argument the position of its parameter. `gathered` owns the tuple of `*sizes`.
  bool place(PyObject* const* given, Py_ssize_t count, PyObject* names, Objects& objects,
             py::object& gathered) const {
    for (Py_ssize_t i = 0; i < count; ++i) {
      if (i == std::ssize(parameters_)) return false;
      const detail::Parameter& parameter = parameters_[i];
      if (parameter.is_keyword_only && !parameter.is_variadic) return false;
      objects[i] = given[i];
      if (!parameter.is_variadic || i + 1 == count) continue;
      objects[i] = gathered = py::tuple(count - i);
      for (Py_ssize_t j = i; j < count; ++j)
        PyTuple_SetItem(gathered.ptr(), j - i, Py_NewRef(given[j]));
      break;
    }
    for (Py_ssize_t k = 0; names != nullptr && k < PyTuple_Size(names); ++k) {
      const auto keyword = py::handle(PyTuple_GetItem(names, k)).cast<std::string_view>();
      const auto found = keyword == "self" && role_ != Role::Function
                             ? parameters_.begin()
                             : std::ranges::find(parameters_, keyword, &detail::Parameter::name);
      if (found != parameters_.end() && found->is_variadic && given[count + k] == Py_None) continue;
      if (found == parameters_.end() ||
          std::exchange(objects[found - parameters_.begin()], given[count + k]))
        return false;
    }
    return true;
  }

  bool load_argument(const detail::Parameter& parameter, py::handle source,
                     detail::Value& value) const {
    if (source.is_none() && parameter.accepts_none && parameter.type.kind != Kind::Tensors)
      return true;
    if (GivenGenerator unused; parameter.name == "generator") return load(source, unused);
    switch (parameter.type.kind) {
      case Kind::Tensor: return load(source, value.emplace<Tensor>());
      case Kind::Tensors: return load_tensors(source, value, parameter.accepts_none);
      case Kind::Operand: return load_as<Operand>(source, value);
      case Kind::Scalar: return load(source, value.emplace<Scalar>());
      // Taking any number for a flag would let `x.sum(0, 1)` pass. The package's own code, which
      // calls the private functions, hands over flags that Python would take by their truth.
      case Kind::Bool: return load_as<bool>(source, value, name_.starts_with('_'));
      // A size may stay symbolic in a program, but a dimension is fixed.
      case Kind::Int:
        return load_as<Int>(detail::active_tracer() == nullptr ||
                                    parameter.name.find("dim") != std::string_view::npos
                                ? py::reinterpret_borrow<py::object>(source)
                                : with_stand_in(source),
                            value, false);
      case Kind::Float: return load_as<double>(source, value);
      case Kind::Ints:
      case Kind::Indices: return load_integers(source, value);
      case Kind::Text: return load_as<std::string>(source, value);
      case Kind::DType: return load(source, value.emplace<DType>());
      case Kind::Layout: return load(source, value.emplace<Layout>());
      case Kind::Device: break;
    }
    return load(source, value.emplace<Device>());
  }

  /// Calls `run`, without the GIL where that is safe and worth its cost.
  template <class Run>
  std::invoke_result_t<Run> without_gil(std::span<detail::Value> values, bool overwrites,
                                        const Run& run) const {
    const bool writes = overwrites || name_.ends_with('_');
    bool has_tensor = false;
    bool has_long_one = false;
    bool has_tracked_one = false;
    for (detail::Value& value : values) {
      for (const Tensor& x : detail::tensors_in(value)) {
        has_tensor = true;
        has_long_one = has_long_one || is_long(x) || std::holds_alternative<Tensors>(value);
        has_tracked_one = has_tracked_one || (writes && x.defined() && x.requires_grad());
      }
    }
    // A write that is recorded changes the tensor's place in the graph, which other threads may be
    // reading.
    const bool is_recorded_write = has_tracked_one && is_grad_enabled();
    if (is_recorded_write) wait_for_other_threads();
    const Unlocked unlocked(!is_recorded_write && (has_long_one || !has_tensor));
    return run();
  }

  Tensor run_in(DType dtype, std::span<const detail::Value> given) const {
    std::vector<detail::Value> values(given.begin(), given.end());
    values[0] = std::get<Tensor>(given[0]).to(dtype);
    const Tensor result = operation_.run_for_one(values);
    return result.dtype() == dtype ? result : result.to(dtype);
  }

  Tensor overwrite_input(std::span<const detail::Value> given) const {
    std::vector<detail::Value> values(given.begin(), given.end());
    const Tensor x = std::get<Tensor>(values[0]);
    std::vector<Tensor*> operands;
    for (detail::Value& value : values) {
      if (Tensor* operand = std::get_if<Tensor>(&value)) operands.push_back(operand);
    }
    // In a program's replay any tensor may require grad, whatever the traced one does.
    const bool may_require_grad =
        detail::active_tracer() != nullptr || std::ranges::any_of(operands, &Tensor::requires_grad);
    if (is_grad_enabled() && may_require_grad) {
      // The gradient may read the operands, so it gets copies of those about to change.
      const auto memory = [](X y) { return &detail::raw_values(y).storage(); };
      for (Tensor* operand : operands) {
        if (memory(*operand) == memory(x)) *operand = operand->clone();
      }
    }
    return write_result(name_, x, operation_.run_for_one(values));
  }

  const AnyOperation& operation_;
  std::vector<detail::Parameter> parameters_;
  std::string name_;
  Role role_;
  unsigned added_tag_;  ///< The tag, if any, to which the last parameter is due.
  std::string doc_;
  PyMethodDef definition_;
  py::handle function_;
};

/// PyTorch's other names for a function or a method, and for its twin that writes in place.
void add_aliases(Binder& b) {
  // clang-format off
  const std::map<std::string, std::string> aliases{
      {"greater", "gt"},     {"greater_equal", "ge"}, {"less", "lt"},       {"less_equal", "le"},
      {"not_equal", "ne"},   {"subtract", "sub"},     {"multiply", "mul"},  {"divide", "div"},
      {"true_divide", "div"}, {"negative", "neg"},    {"absolute", "abs"},  {"fix", "trunc"},
      {"clip", "clamp"},     {"arcsin", "asin"},      {"arccos", "acos"},   {"arctan", "atan"},
      {"arcsinh", "asinh"},  {"arccosh", "acosh"},    {"arctanh", "atanh"}, {"arctan2", "atan2"}};
  // Without its own method, `x |= y` would mean `x = x | y`, which other views of x would not see.
  // `x @= y` is left to do so, as in PyTorch, since a product may change the shape.
  std::map<std::string, std::string> methods{
      {"__ipow__", "pow_"},         {"__imod__", "remainder_"}, {"__ifloordiv__", "floor_divide_"},
      {"__iand__", "bitwise_and_"}, {"__ior__", "bitwise_or_"}, {"__ixor__", "bitwise_xor_"},
      {"__ilshift__", "bitwise_left_shift_"}, {"__irshift__", "bitwise_right_shift_"},
      {"ndimension", "dim"},        {"nelement", "numel"}};
  // clang-format on
  for (const auto& [alias, name] : aliases) {
    b.module.attr(alias.c_str()) = b.module.attr(name.c_str());
    b.publish(alias.c_str());
    methods.insert({{alias, name}, {alias + '_', name + '_'}});
  }
  for (const auto& [alias, name] : methods) {
    b.tensor.attr(alias.c_str()) = as_method(py::getattr(b.tensor, name.c_str()));
  }
}

}  // namespace

Tensor write_result(std::string_view name, X x, X result) {
  if (!can_cast(result.dtype(), x.dtype())) {
    detail::fail<DTypeError>(
        "{}: the result is {}, which a {} target cannot hold. Make a new tensor.", name,
        result.dtype(), x.dtype());
  }
  const detail::ErrorScope scope(name);
  // An assignment would drop leading dimensions of size 1.
  if (result.dim() > x.dim()) {
    detail::fail<ShapeError>("the result has shape {}, and the target {}. Make a new tensor.",
                             result.shape(), x.shape());
  }
  return x.copy_(result);
}

void bind_operations(Binder& b) {
  namespace in = detail::in;
  using Role = BoundOperation::Role;
  for (const auto& [key, operation] : detail::operations()) {
    const unsigned namespaces = operation->traits.python();
    std::string name(operation->name.substr(operation->name.find('.') + 1));
    // A binding that was written by hand, for arguments that C++ lacks, takes the default's place.
    const auto add = [&, &defined = *operation](const py::object& owner, const std::string& called,
                                                Role role) {
      if (!py::hasattr(owner, called.c_str()))
        owner.attr(called.c_str()) = BoundOperation::make(defined, called, role);
    };
    if ((namespaces & in::Method) != 0) add(b.tensor, name, Role::Method);
    if ((namespaces & in::InPlaceMethod) != 0) add(b.tensor, name + '_', Role::InPlaceMethod);
    if ((namespaces & in::Private) != 0) {
      name = '_' + std::string(key);
      std::ranges::replace_if(
          name, [](char c) { return c == '.' || c == '/'; }, '_');
    }
    if ((namespaces & ~(in::Method | in::InPlaceMethod)) != 0) add(b.module, name, Role::Function);
    if ((namespaces & in::Top) != 0) b.publish(name.c_str());
    for (const auto& [bit, submodule] :
         {std::pair(in::Functional, "functional"), std::pair(in::Sparse, "sparse"),
          std::pair(in::Linalg, "linalg"), std::pair(in::Masked, "masked"),
          std::pair(in::Attention, "attention")}) {
      if ((namespaces & bit) != 0) b.in(submodule).publish(name.c_str());
    }
  }
  add_aliases(b);
}

}  // namespace sievegrad::python
