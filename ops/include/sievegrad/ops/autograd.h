#pragma once

// Gradients, Jacobians, checkpoints, and operations with a gradient of your own.
//
// Graphs may run on different threads, also when they share leaves. Changing a tensor (`set_data`,
// `requires_grad_`, a write) while another thread uses it needs your own lock. A hook that captures
// its own tensor keeps it alive until the hook is removed. Backward cannot notice a write through
// `data<T>()`.

#include <sievegrad/core/tensor.h>

#include <any>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace sievegrad::detail {
class FunctionCall;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad {

/// A list of tensors.
using Tensors = std::vector<Tensor>;

namespace autograd {

/// `Tensor::backward` for several tensors at once. `grad_tensors` is empty or has one for each.
/// With `inputs`, only their `grad()` changes, and those that are no leaves retain theirs.
void backward(const Tensors& tensors, const Tensors& grad_tensors = {},
              const BackwardOptions& options = {}, const Tensors& inputs = {});

/// The options of `grad`.
struct GradOptions {
  /// Weights for the outputs, as in `Tensor::backward`: none, or one for each.
  Tensors grad_outputs{};
  /// Keeps the saved tensors for another pass. If unset, it follows `create_graph`.
  std::optional<bool> retain_graph{};
  /// Records the pass, so that the gradients can be differentiated again.
  bool create_graph = false;
  /// Give an undefined gradient, and no error, for an input that the outputs do not depend on.
  bool allow_unused = false;
};

/// The gradient of the outputs' sum for each input, leaf or not, with that input's layout and
/// pattern. No leaf's `grad()` changes.
Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options = {});

/// result[i][j] is d(output i)/d(input j). A strided one has the shape [output..., input...], and
/// takes a backward pass for each element of the output. In another layout it is a matrix, as
/// SparseJacobian finds it. A sparse tensor counts as the vector of its stored values.
std::vector<Tensors> jacobian(const std::function<Tensors(const Tensors&)>& function,
                              const Tensors& inputs, bool create_graph = false,
                              Layout layout = strided);
/// The Jacobian of the gradient of a function to one number.
std::vector<Tensors> hessian(const std::function<Tensor(const Tensors&)>& function,
                             const Tensors& inputs, bool create_graph = false,
                             Layout layout = strided);

/// The result of `jvp` and `func::jvp`.
struct JvpResult {
  Tensors outputs;
  Tensors tangents{};  ///< Each with its output's layout and pattern.
};

/// The Jacobian times `vectors`: one for each input, in any layout. Unlike `func::jvp`, it gives
/// the function inputs that require grad, and takes what that computes in no-grad mode for
/// constant.
JvpResult jvp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& vectors, bool create_graph = false);

/// The result of `hvp`.
struct HvpResult {
  Tensor output;
  Tensors products;  ///< Each with its input's layout and pattern.
};

/// The Hessian of a function to one number, times `vectors`: one for each input, in any layout.
HvpResult hvp(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& vectors, bool create_graph = false);

/// `function(inputs)`, which keeps nothing for backward but the inputs. Backward calls a copy of
/// the function again, with the same random numbers and autocast, so what it captures must last
/// until then. Gradients reach captured parameters too.
Tensors checkpoint(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs);

/// What one call of a Function carries from its forward to its backward.
class Context {
 public:
  /// Keeps tensors for backward, which refuses to run if one has been changed in place.
  void save_for_backward(Tensors tensors) { saved_ = std::move(tensors); }
  /// The tensors that `save_for_backward` kept.
  const Tensors& saved_tensors() const { return saved_; }
  /// Whether the gradient of this input is wanted.
  bool needs_input_grad(std::size_t input) const { return input < needs_.size() && needs_[input]; }

  /// Anything else that backward needs.
  std::any state;

 private:
  friend class detail::FunctionCall;
  Tensors saved_;
  std::vector<bool> needs_;
};

/// An operation with a gradient of your own.
///
///     const autograd::Function cube{
///         .name = "cube",
///         .forward = [](autograd::Context& context, const Tensors& in) {
///           context.save_for_backward(in);
///           return Tensors{pow(in[0], 3)};
///         },
///         .backward = [](const autograd::Context& context, const Tensors& grads) {
///           return Tensors{grads[0] * 3 * square(context.saved_tensors()[0])};
///         }};
///     Tensor y = cube({x})[0];
struct Function {
  std::string name = "function";
  /// Runs in no-grad mode, and must not write to an input that requires grad.
  std::function<Tensors(Context&, const Tensors& inputs)> forward{};
  /// Receives a gradient on each output's pattern, and returns one for each input: undefined for
  /// none, or in any layout, which is projected onto that input's pattern.
  std::function<Tensors(const Context&, const Tensors& output_grads)> backward{};
  /// For forward mode: receives a tangent for each input, and returns one for each output, in the
  /// same way. Without it they are derived from `backward`, which must then be differentiable.
  std::function<Tensors(const Context&, const Tensors& input_tangents)> jvp{};

  /// Runs `forward`, and records the call for backward.
  Tensors operator()(const Tensors& inputs) const;
};

}  // namespace autograd
}  // namespace sievegrad
#pragma GCC visibility pop
