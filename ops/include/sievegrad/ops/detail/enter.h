#pragma once

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>

#include <span>

namespace sievegrad::detail {

/// One tensor argument of an operation; empty for a number.
struct Input {
  Input(const Tensor& given) : tensor(&given) {}
  Input(const Operand& given) : tensor(given.is_number() ? nullptr : &given.tensor()) {}

  const Tensor* tensor;
};

/// Refuses undefined tensors and mixed devices.
void check_inputs(std::span<const Input> inputs);

/// Gives the result a place of its own in the graph, where it would share that of an input.
Tensor finish(Tensor result, std::span<const Input> inputs);

/// The one way into a public operation: errors take its name, and its tensors share a device.
template <class Body>
Tensor enter(std::string_view name, std::span<const Input> inputs, const Body& body) {
  const ErrorScope scope(name);
  check_inputs(inputs);
  // A statement of its own, so that the body's temporaries are gone when `finish` looks.
  Tensor result = body();
  return finish(std::move(result), inputs);
}

template <class Body>
Tensor enter(std::string_view name, std::initializer_list<Input> inputs, const Body& body) {
  return enter(name, std::span(inputs.begin(), inputs.size()), body);
}

/// Marks `result`, if it is a copy that users would take for a view of `x`; see `mark_as_copy`.
Tensor finish_view(Tensor result, const Tensor& x);

/// `enter`, for an operation that users expect to give a view of `x`.
template <class Body>
Tensor enter_view(std::string_view name, const Tensor& x, const Body& body) {
  return finish_view(enter(name, {x}, body), x);
}

/// `enter` for a list, which must not be empty.
template <class Body>
Tensor enter_with_all(std::string_view name, const std::vector<Tensor>& tensors, const Body& body) {
  const std::vector<Input> inputs(tensors.begin(), tensors.end());
  return enter(name, std::span(inputs), [&] {
    if (tensors.empty()) fail<ValueError>("needs at least one tensor.");
    return body();
  });
}

/// The values of a tensor that must be strided.
const Array& strided_values(const Tensor& x);
/// The same, and floating.
const Array& floating_values(const Tensor& x);
const Pattern& sparse_pattern(const Tensor& x);
void check_floating(const Tensor& x);
void check_same_dtype(const Tensor& a, const Tensor& b);
void check_same_shape(const Tensor& a, const Tensor& b);

/// All of a tensor but its values.
struct TensorType {
  TensorType(const Tensor& x);

  Pattern pattern;
  Array mask;
  Shape shape;
  DType dtype;
  Device device;
};

/// A gradient from the user, in any layout, as that of the owner's values: zero where either is
/// absent. `what` names it in errors.
Array project_gradient(const Tensor& gradient, const TensorType& owner, std::string_view what);

}  // namespace sievegrad::detail
