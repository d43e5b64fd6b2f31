#pragma once

// How an operation joins a trace: it starts with SIEVEGRAD_TRACE, which hands itself and its
// arguments to the tracer. One that does not is refused by name, in `enter`.

#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/ops/creation.h>

#include <span>
#include <string>

namespace sievegrad::detail {

/// Sees an operation's arguments in order, and may replace tensors, sizes and numbers.
class ArgumentVisitor {
 public:
  virtual void tensors(std::string_view name, std::span<Tensor> tensors, bool is_list) = 0;
  virtual void sizes(std::string_view name, std::span<Int> sizes, bool is_list) = 0;
  /// An operand stands where a tensor could.
  virtual void number(std::string_view name, Scalar& number, bool is_operand) = 0;
  virtual void text(std::string_view name, std::string_view text) = 0;

 protected:
  ~ArgumentVisitor() = default;
};

void show(ArgumentVisitor& visitor, std::string_view name, Tensor& value);
void show(ArgumentVisitor& visitor, std::string_view name, std::vector<Tensor>& value);
void show(ArgumentVisitor& visitor, std::string_view name, Operand& value);
void show(ArgumentVisitor& visitor, std::string_view name, Scalar& value);
void show(ArgumentVisitor& visitor, std::string_view name, bool& value);
void show(ArgumentVisitor& visitor, std::string_view name, double& value);
void show(ArgumentVisitor& visitor, std::string_view name, Int& value);
void show(ArgumentVisitor& visitor, std::string_view name, Shape& value);
void show(ArgumentVisitor& visitor, std::string_view name, std::vector<Int>& value);
void show(ArgumentVisitor& visitor, std::string_view name, Slice& value);
void show(ArgumentVisitor& visitor, std::string_view name, std::vector<Index>& value);
void show(ArgumentVisitor& visitor, std::string_view name, DType& value);
void show(ArgumentVisitor& visitor, std::string_view name, Layout& value);
void show(ArgumentVisitor& visitor, std::string_view name, Device& value);
void show(ArgumentVisitor& visitor, std::string_view name, std::string& value);

template <class T>
void show(ArgumentVisitor& visitor, std::string_view name, std::optional<T>& value) {
  if (value) show(visitor, name, *value);
}

/// Takes the first name off a list such as "a, b".
std::string_view next_name(std::string_view& names);

template <class... Values>
void show_each(ArgumentVisitor& visitor, std::string_view names, Values&... values) {
  (show(visitor, next_name(names), values), ...);
}

/// Lets a struct be an argument. It must list every field, or it does not compile.
#define SIEVEGRAD_TRACED_FIELDS(Struct, ...)                   \
  inline void show(ArgumentVisitor& visitor, std::string_view, \
                   std::type_identity_t<Struct>& fields) {     \
    auto& [__VA_ARGS__] = fields;                              \
    show_each(visitor, #__VA_ARGS__, __VA_ARGS__);             \
  }

/// Lets an enumeration be an argument, given its names in order.
#define SIEVEGRAD_TRACED_CHOICES(Enum, ...)                                           \
  inline void show(ArgumentVisitor& visitor, std::string_view name,                   \
                   std::type_identity_t<Enum>& choice) {                              \
    visitor.text(name, std::array{__VA_ARGS__}.at(static_cast<std::size_t>(choice))); \
  }

SIEVEGRAD_TRACED_FIELDS(TensorOptions, dtype, device, requires_grad)

/// A result is a tensor, a list, or a struct of two or three tensors.
template <class Result>
std::vector<Tensor> result_list(Result result) {
  if constexpr (std::is_same_v<Result, std::vector<Tensor>>) {
    return result;
  } else if constexpr (std::is_same_v<Result, Tensor>) {
    return {std::move(result)};
  } else if constexpr (sizeof(Result) == 2 * sizeof(Tensor)) {
    auto [first, second] = std::move(result);
    return {first, second};
  } else {
    auto [first, second, third] = std::move(result);
    return {first, second, third};
  }
}

template <class Result>
Result result_from(std::vector<Tensor> list) {
  if constexpr (std::is_same_v<Result, std::vector<Tensor>>) {
    return list;
  } else if constexpr (std::is_same_v<Result, Tensor>) {
    return std::move(list[0]);
  } else if constexpr (sizeof(Result) == 2 * sizeof(Tensor)) {
    return {list[0], list[1]};
  } else {
    return {list[0], list[1], list[2]};
  }
}

/// Records `function(arguments...)`. The program keeps `function`, so it must hold no tensor.
template <class Function, class... Arguments>
[[gnu::cold, gnu::noinline]] std::invoke_result_t<const Function&, const Arguments&...> traced(
    std::string_view name, std::string_view names, const Function& function,
    const Arguments&... arguments) {
  auto invoke = [names, function = std::decay_t<Function>(function), ... held = arguments](
                    ArgumentVisitor& visitor, bool runs) mutable {
    show_each(visitor, names, held...);
    return runs ? result_list(std::invoke(function, held...)) : std::vector<Tensor>();
  };
  return result_from<std::invoke_result_t<const Function&, const Arguments&...>>(
      active_tracer()->record(name, std::move(invoke)));
}

#define SIEVEGRAD_TRACE(name, function, ...)           \
  if (::sievegrad::detail::active_tracer() != nullptr) \
  return ::sievegrad::detail::traced(name, #__VA_ARGS__, function, __VA_ARGS__)

/// Records the host's data, which `make` turns into a tensor, as a constant that each replay
/// copies.
Tensor traced_constant(const std::function<Tensor()>& make);

}  // namespace sievegrad::detail
