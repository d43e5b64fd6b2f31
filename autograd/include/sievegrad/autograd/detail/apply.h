#pragma once

// A primitive is a function from Arrays to Arrays with a gradient rule of its own. `apply` runs it
// and records it in the graph. It is a struct that holds its attributes, and has these members:
//
//     name()                      What errors call it.
//     kind()                      Whether it is linear, bilinear or elementwise.
//     run(inputs...)              Calls a kernel, and returns an Array or a std::array of them.
//     save(inputs..., outputs...) Returns those that `vjp` reads. A linear primitive without it
//                                 saves nothing, and a bilinear one each factor for the other.
//     vjp(dy..., needs, saved...) Returns the inputs' gradients. It calls other primitives, so
//                                 every order of derivative follows. With a single input it has no
//                                 `needs`, and returns one gradient.
//
// An undefined input is one that the caller left out. Where there are several outputs, the `dy` of
// one that was not used is undefined. These members are optional:
//
//     auxiliary_outputs           How many of the last outputs have no gradient, and hence no `dy`.
//     tolerated_writes            How many of the last saved arrays may be written to. They then
//                                 reach `vjp` undefined.
//     gradient_factors(dy, x)     For a bilinear primitive of a sparse matrix and x; see Node.
//     region(), passes_values     See `region_shown` and `passes_values_through` of Node.
//     reads(), reads(inputs)      Which elements each output reads; see reads.h. Without it, a
//                                 primitive that is not elementwise counts as reading them all. A
//                                 linear one of several inputs needs it, and it must be exact.
//     jvp(call, tangents, batch)  A faster way to the tangents than the kind gives; see
//                                 Application.

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/tangents.h>

#include <array>
#include <span>

namespace sievegrad::detail {

/// What `save` returns. `vjp` takes them as parameters, in the same order.
template <std::size_t count>
using Saved = std::array<Array, count>;

/// `array` if `input` is being differentiated, and else nothing. It is for an array that only the
/// gradient of that input reads, which would otherwise be kept alive in vain.
inline Array saved_for(const Array& input, const Array& array) {
  return is_differentiated(input) ? array : Array();
}

/// The part of a primitive's node that needs no template.
class SavingNode : public Node {
 public:
  void check() const override;
  void release() override;
  void add_input(const Array& x) { inputs.push_back(x.defined() ? edge_of(x) : Edge{}); }
  /// Saves `arrays`, each of which is undefined, one of `operands`, or one of `outputs`.
  void save(std::span<const Array> arrays, std::initializer_list<const Array*> operands,
            std::span<const Array> outputs);

 protected:
  /// A saved array, and the input or the differentiable output that it is.
  struct Slot {
    SavedArray array;
    int input = -1;
    int output = -1;
  };

  void restore(std::span<Array> arrays);

  std::span<Slot> slots_;
  std::size_t tolerated_writes_ = 0;
};

template <class Primitive, std::size_t... i, std::size_t... j>
Grads call_vjp(const Primitive& primitive, const Grads& dy, [[maybe_unused]] const Needs& needs,
               [[maybe_unused]] std::span<const Array> saved, std::index_sequence<i...>,
               std::index_sequence<j...>) {
  if constexpr (requires { primitive.vjp(dy[i].values..., needs, saved[j]...); }) {
    return primitive.vjp(dy[i].values..., needs, saved[j]...);
  } else {
    Grads grads;
    grads.emplace_back(primitive.vjp(dy[i].values..., saved[j]...));
    return grads;
  }
}

template <class Primitive, std::size_t gradient_count = 1, std::size_t saved_count = 0>
class PrimitiveNode final : public SavingNode {
 public:
  explicit PrimitiveNode(Primitive primitive) : primitive_(std::move(primitive)) {
    output_count = gradient_count;
    slots_ = own_slots_;
    if constexpr (requires { Primitive::tolerated_writes; }) {
      tolerated_writes_ = Primitive::tolerated_writes;
    }
  }

  const Primitive& primitive() const { return primitive_; }
  std::string_view name() const override { return primitive_.name(); }
  PrimitiveKind kind() const override { return primitive_.kind(); }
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
    Saved<saved_count> saved;
    if constexpr (saved_count > 0) restore(saved);
    return call_vjp(primitive_, output_grads, needs, saved,
                    std::make_index_sequence<gradient_count>(),
                    std::make_index_sequence<saved_count>());
  }
  GradientFactors gradient_factors([[maybe_unused]] const Grads& output_grads) override {
    if constexpr (requires { &Primitive::gradient_factors; }) {
      Saved<2> factors;
      restore(factors);
      return primitive_.gradient_factors(output_grads[0].values, factors[1]);
    } else {
      return {};
    }
  }

 private:
  Primitive primitive_;
  std::array<Slot, saved_count> own_slots_;
};

template <class Primitive, class... Inputs>
auto apply(const Primitive& primitive, const Inputs&... inputs);

/// Shows forward mode a call of a primitive. The `input_count` is 0 for one that has no `run`.
template <class Primitive, std::size_t input_count = 0, std::size_t gradient_count = 1,
          std::size_t saved_count = 0>
class PrimitiveApplication final : public Application {
 public:
  PrimitiveApplication(const Primitive& primitive, std::span<const Array> operands,
                       std::span<const Array> results, std::span<const Array> arrays = {})
      : primitive_(primitive) {
    inputs = operands;
    outputs = results.first(gradient_count);
    saved = arrays;
  }

  std::string_view name() const override { return primitive_.name(); }
  PrimitiveKind kind() const override { return primitive_.kind(); }
  Grads vjp(const Grads& dy, const Needs& needs, std::span<const Array> arrays) const override {
    return call_vjp(primitive_, dy, needs, arrays, std::make_index_sequence<gradient_count>(),
                    std::make_index_sequence<saved_count>());
  }
  Array run(std::span<const Array> operands) const override {
    return run_on(operands, std::make_index_sequence<input_count>());
  }
  Arrays jvp([[maybe_unused]] const Arrays& tangents,
             [[maybe_unused]] const Shape& batch) const override {
    if constexpr (requires { primitive_.jvp(*this, tangents, batch); }) {
      return primitive_.jvp(*this, tangents, batch);
    } else {
      return {};
    }
  }
  std::optional<Reads> reads() const override {
    if constexpr (requires { primitive_.reads(); }) {
      return primitive_.reads();
    } else if constexpr (requires { primitive_.reads(inputs); }) {
      return primitive_.reads(inputs);
    } else {
      return std::nullopt;
    }
  }

 private:
  template <std::size_t... i>
  Array run_on([[maybe_unused]] std::span<const Array> operands, std::index_sequence<i...>) const {
    if constexpr (requires { Array(primitive_.run(operands[i]...)); }) {
      return detail::apply(primitive_, operands[i]...);
    } else {
      return {};
    }
  }

  const Primitive& primitive_;
};

/// The arrays that the gradient rule will read, by the primitive's `save` or else by its kind.
template <class Primitive, class... Operands>
auto arrays_to_save([[maybe_unused]] const Primitive& primitive,
                    [[maybe_unused]] const Operands&... operands) {
  if constexpr (requires { primitive.save(operands...); }) {
    return primitive.save(operands...);
  } else if constexpr (has(Primitive::kind(), PrimitiveKind::Bilinear)) {
    const std::array given{&operands...};
    return Saved<2>{saved_for(*given[1], *given[0]), saved_for(*given[0], *given[1])};
  } else {
    static_assert(has(Primitive::kind(), PrimitiveKind::Linear),
                  "A primitive that is neither linear nor bilinear needs save(inputs, outputs).");
    return Saved<0>{};
  }
}

/// Puts `outputs`, which `primitive` has computed from `inputs`, into the graph, and gives them
/// their tangents.
template <class Primitive, std::size_t... i, class... Inputs>
void record_outputs(const Primitive& primitive, std::span<const Array> outputs,
                    std::index_sequence<i...>, const Inputs&... inputs) {
  constexpr std::size_t gradient_count = [] {
    if constexpr (requires { Primitive::auxiliary_outputs; }) {
      return sizeof...(i) - Primitive::auxiliary_outputs;
    }
    return sizeof...(i);
  }();
  if (!(is_differentiable(outputs[i].dtype()) || ...)) return;
  const auto saved = arrays_to_save(primitive, inputs..., outputs[i]...);
  constexpr std::size_t saved_count = std::tuple_size_v<decltype(saved)>;
  std::shared_ptr<SavingNode> node;
  if (is_recorded(inputs...)) {
    node = make_node<PrimitiveNode<Primitive, gradient_count, saved_count>>(primitive);
    node->inputs.reserve(sizeof...(inputs));
    (node->add_input(inputs), ...);
    for (Int k = 0; k < Int{gradient_count}; ++k) {
      if (is_differentiable(outputs[k].dtype())) outputs[k].history().edge = {node, k};
    }
  }
  if (has_tangent(inputs...)) {
    const std::array<Array, sizeof...(inputs)> operands{inputs...};
    push_tangents(PrimitiveApplication<Primitive, sizeof...(inputs), gradient_count, saved_count>(
        primitive, operands, outputs, saved));
  }
  // This comes last, so that a saved output has its tangents.
  if (saved_count > 0 && node) node->save(saved, {&inputs...}, outputs);
}

template <class Primitive, class... Inputs>
auto apply(const Primitive& primitive, const Inputs&... inputs) {
  auto result = primitive.run(inputs...);
  if (is_differentiated(inputs...)) {
    if constexpr (std::is_same_v<decltype(result), Array>) {
      record_outputs(primitive, {&result, 1}, std::index_sequence<0>(), inputs...);
    } else {
      constexpr std::size_t count = std::tuple_size_v<decltype(result)>;
      record_outputs(primitive, result, std::make_index_sequence<count>(), inputs...);
    }
  }
  return result;
}

/// The node of a linear primitive that has one output, for those that have no `run`: a write in
/// place, whose output exists already, and a primitive of any count of inputs.
template <class Primitive>
Edge record_linear(const Primitive& primitive, const std::vector<Array>& inputs) {
  static_assert(has(Primitive::kind(), PrimitiveKind::Linear));
  auto node = make_node<PrimitiveNode<Primitive>>(primitive);
  node->inputs.reserve(inputs.size());
  for (const Array& input : inputs) node->add_input(input);
  return {std::move(node)};
}

/// Makes derivatives follow such a primitive. For a write, `output` is the first input.
template <class Primitive>
void differentiate_linear(const Primitive& primitive, const Arrays& inputs, const Array& output) {
  if (std::ranges::any_of(inputs, is_recorded<Array>)) {
    Edge edge = record_linear(primitive, inputs);
    if (output.impl() == inputs[0].impl()) {
      record_write(output, std::move(edge));
    } else {
      output.history().edge = std::move(edge);
    }
  }
  if (std::ranges::any_of(inputs, has_tangent<Array>)) {
    push_tangents(PrimitiveApplication<Primitive>(primitive, inputs, {&output, 1}));
  }
}

}  // namespace sievegrad::detail
