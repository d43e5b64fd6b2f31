#pragma once

// Walks the fields of plain structs, so that an operation's options and results need no lists of
// their own.

#include <sievegrad/core/tensor.h>

#include <functional>
#include <utility>

namespace sievegrad::detail {

/// Converts to the type of any field. It is never evaluated.
template <std::size_t position>
struct AnyField {
  template <class T>
  operator T() const&;
};

template <class Struct, std::size_t... position>
constexpr std::size_t field_count(std::index_sequence<position...> /*known*/ = {}) {
  constexpr std::size_t count = sizeof...(position);
  if constexpr (requires { Struct{AnyField<position>()..., AnyField<count>()}; }) {
    return field_count<Struct>(std::make_index_sequence<count + 1>());
  } else {
    return count;
  }
}

template <class T>
inline constexpr bool is_callback = false;
template <class Signature>
inline constexpr bool is_callback<std::function<Signature>> = true;

/// Calls `visit` with `value`, or if that is a plain struct with each of its fields in order.
/// Callbacks are passed over, since nothing outside C++ could hold one.
template <class T, class Visit>
void for_each_field(T& value, const Visit& visit) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_aggregate_v<Plain>) {
    const auto each = [&](auto&... fields) { (for_each_field(fields, visit), ...); };
    constexpr std::size_t count = field_count<Plain>();
    // clang-format off
    if constexpr (count == 1) { auto& [a] = value; each(a); }
    else if constexpr (count == 2) { auto& [a, b] = value; each(a, b); }
    else if constexpr (count == 3) { auto& [a, b, c] = value; each(a, b, c); }
    else if constexpr (count == 4) { auto& [a, b, c, d] = value; each(a, b, c, d); }
    else if constexpr (count == 5) { auto& [a, b, c, d, e] = value; each(a, b, c, d, e); }
    else if constexpr (count == 6) { auto& [a, b, c, d, e, f] = value; each(a, b, c, d, e, f); }
    else if constexpr (count == 7) { auto& [a, b, c, d, e, f, g] = value; each(a, b, c, d, e, f, g); }
    else if constexpr (count == 8) { auto& [a, b, c, d, e, f, g, h] = value; each(a, b, c, d, e, f, g, h); }
    else { auto& [a, b, c, d, e, f, g, h, i] = value; each(a, b, c, d, e, f, g, h, i); }
    // clang-format on
  } else if constexpr (!is_callback<Plain>) {
    visit(value);
  }
}

}  // namespace sievegrad::detail
