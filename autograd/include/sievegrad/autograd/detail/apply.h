#pragma once

// A primitive is a struct with
//
//     name()                                  for errors
//     Array run(inputs...)                    calls a kernel
//     Keep keep(needs_first, needs_second)    what vjp will read; optional
//     Grads vjp(dy, saved, needs)             written in primitives, so every order follows
//     Part region()                           for a view, what it shows of its input
//
// and `apply` runs and records it.

#include <sievegrad/autograd/detail/history.h>

#include <array>

namespace sievegrad::detail {

/// Which of its first two inputs and its output a primitive's gradient reads.
struct Keep {
  bool first = false;
  bool second = false;
  bool output = false;
};

struct Saved {
  Array first;
  Array second;
  Array output;
};

/// What all primitives' nodes share, outside the template.
class SavingNode : public Node {
 public:
  void save(Keep keep, const Array& first, const Array& second, const Array& output);
  void check() const override;
  void release() override;

 protected:
  Saved restore();

 private:
  std::array<SavedArray, 3> saved_;
};

template <class Primitive>
class PrimitiveNode final : public SavingNode {
 public:
  explicit PrimitiveNode(Primitive primitive) : primitive_(std::move(primitive)) {}

  std::string_view name() const override { return primitive_.name(); }
  bool passes_values_through() const override {
    return requires { Primitive::passes_values; };
  }
  std::optional<Part> region_shown() const override {
    if constexpr (requires { primitive_.region(); }) {
      return primitive_.region();
    } else {
      return std::nullopt;
    }
  }
  Grads backward(Grads& output_grads, const Needs& needs) override {
    return primitive_.vjp(output_grads[0].values, restore(), needs);
  }

 private:
  Primitive primitive_;
};

/// The node for `output = primitive(inputs...)`. An undefined input is one that was left out.
template <class Primitive, class... Inputs>
Edge record(const Primitive& primitive, const Array& output, const Inputs&... inputs) {
  auto node = make_node<PrimitiveNode<Primitive>>(primitive);
  node->inputs.reserve(sizeof...(inputs));
  (node->inputs.push_back(inputs.defined() ? edge_of(inputs) : Edge{}), ...);
  if constexpr (requires { primitive.keep(true, true); }) {
    const Array none;
    const std::array<const Array*, sizeof...(inputs) + 1> given{&inputs..., &none};
    node->save(primitive.keep(requires_grad(*given[0]), requires_grad(*given[1])), *given[0],
               *given[1], output);
  }
  return {std::move(node)};
}

template <class Primitive, class... Inputs>
Array apply(const Primitive& primitive, const Inputs&... inputs) {
  Array output = primitive.run(inputs...);
  if (is_grad_enabled() && (requires_grad(inputs) || ...) && is_floating_point(output.dtype())) {
    output.history().edge = record(primitive, output, inputs...);
  }
  return output;
}

}  // namespace sievegrad::detail
