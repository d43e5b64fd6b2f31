#pragma once

// Arguments without their C++ types, as a program, a file or another language holds them.

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/tensor.h>

#include <functional>
#include <span>
#include <string>
#include <variant>

namespace sievegrad::detail {

/// `std::monostate` is None, which leaves an argument or an option unset. A choice is its name.
using Value = std::variant<std::monostate, Tensor, std::vector<Tensor>, Scalar, std::vector<Int>,
                           std::string, DType, Layout, Device>;

/// What a parameter takes.
struct ValueType {
  enum class Kind : std::uint8_t {
    Tensor,
    Tensors,
    Operand,  ///< A Tensor or a Scalar.
    Scalar,
    Bool,
    Int,
    Float,
    Ints,
    Indices,  ///< Ints, four for each Index: 0 and a slice's bounds, or 1, a position, 0 and 0.
    Text,
    DType,
    Layout,
    Device,
  };

  Kind kind;
  /// The texts that name an enumeration's members, in order. Empty if any text will do.
  std::vector<std::string_view> choices{};
};

/// An enumeration becomes an argument by specialising this before the operation's definition.
template <class Enum>
[[gnu::visibility("hidden")]] std::vector<std::string_view> choices_of();

/// The position of `given` among the `choices`. The error calls the parameter `name`.
std::size_t choice_named(std::string_view name, const std::string& given,
                         const std::vector<std::string_view>& choices);

std::vector<Int> flattened(const std::vector<Index>& indices);
std::vector<Index> indices_from(const std::vector<Int>& numbers);

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class T>
ValueType value_type() {
  using Kind = ValueType::Kind;
  using std::is_same_v;
  if constexpr (is_optional<T>)
    return value_type<typename T::value_type>();
  else if constexpr (is_same_v<T, Tensor>)
    return {Kind::Tensor};
  else if constexpr (is_same_v<T, std::vector<Tensor>>)
    return {Kind::Tensors};
  else if constexpr (is_same_v<T, Operand>)
    return {Kind::Operand};
  else if constexpr (is_same_v<T, Scalar>)
    return {Kind::Scalar};
  else if constexpr (is_same_v<T, bool>)
    return {Kind::Bool};
  else if constexpr (is_same_v<T, Int>)
    return {Kind::Int};
  else if constexpr (is_same_v<T, double>)
    return {Kind::Float};
  else if constexpr (is_same_v<T, Shape> || is_same_v<T, std::vector<Int>>)
    return {Kind::Ints};
  else if constexpr (is_same_v<T, std::vector<Index>>)
    return {Kind::Indices};
  else if constexpr (is_same_v<T, std::string>)
    return {Kind::Text};
  else if constexpr (is_same_v<T, DType>)
    return {Kind::DType};
  else if constexpr (is_same_v<T, Layout>)
    return {Kind::Layout};
  else if constexpr (is_same_v<T, Device>)
    return {Kind::Device};
  else
    return {Kind::Text, choices_of<T>()};
}

template <class T>
inline constexpr bool is_choice =
    std::is_enum_v<T> && !std::is_same_v<T, DType> && !std::is_same_v<T, Layout>;

template <class T>
Value boxed(const T& given) {
  using std::is_same_v;
  if constexpr (is_optional<T>)
    return given ? boxed(*given) : Value();
  else if constexpr (is_same_v<T, Tensor>)
    return given.defined() ? Value(given) : Value();
  else if constexpr (is_same_v<T, Operand>)
    return given.is_number() ? Value(given.number()) : boxed(given.tensor());
  else if constexpr (std::is_arithmetic_v<T>)
    return Scalar(given);
  else if constexpr (is_same_v<T, Shape>)
    return std::vector<Int>(given.begin(), given.end());
  else if constexpr (is_same_v<T, std::vector<Index>>)
    return flattened(given);
  else if constexpr (is_choice<T>)
    return std::string(choices_of<T>().at(static_cast<std::size_t>(given)));
  else
    return given;
}

/// Sets `target` from a value of its type. None leaves it as it is.
template <class T>
void unbox(std::string_view name, const Value& value, T& target) {
  using std::is_same_v;
  if (std::holds_alternative<std::monostate>(value)) return;
  if constexpr (is_optional<T>)
    unbox(name, value, target.emplace());
  else if constexpr (is_same_v<T, Operand>)
    target = std::holds_alternative<Scalar>(value) ? Operand(std::get<Scalar>(value))
                                                   : Operand(std::get<Tensor>(value));
  else if constexpr (std::is_arithmetic_v<T>)
    target = std::get<Scalar>(value).to<T>();
  else if constexpr (is_same_v<T, Shape>)
    target = std::get<std::vector<Int>>(value);
  else if constexpr (is_same_v<T, std::vector<Index>>)
    target = indices_from(std::get<std::vector<Int>>(value));
  else if constexpr (is_choice<T>)
    target = static_cast<T>(choice_named(name, std::get<std::string>(value), choices_of<T>()));
  else
    target = std::get<T>(value);
}

/// The tensors that a value holds. Those of a list may be undefined.
std::span<Tensor> tensors_in(Value& value);
std::span<const Tensor> tensors_in(const Value& value);

}  // namespace sievegrad::detail
