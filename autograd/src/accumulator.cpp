#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {

void Accumulator::check() const {
  if (retired_) {
    fail<AutogradError>(
        "a leaf of this graph was rewired, moved or given new data after the graph was recorded. "
        "Run the forward pass again.");
  }
}

Grads Accumulator::backward(std::vector<Array>& output_grads, const Needs& /*needs*/) {
  const std::shared_ptr<Leaf> target = leaf();
  if (!target) return {};
  Array incoming = std::move(output_grads[0]);
  const std::lock_guard lock(target->mutex);
  Array& grad = target->grad;
  if (!grad.defined()) {
    // Users write to gradients, so this one must be the leaf's alone.
    forget_unreachable_base(incoming);
    const bool is_ours = incoming.is_unshared() && incoming.is_contiguous();
    grad = is_ours ? std::move(incoming) : prim::clone(incoming);
  } else if (is_grad_enabled() || requires_grad(grad)) {
    grad = grad + incoming;
  } else {
    compute::binary_into(BinaryOp::Add, grad, incoming, grad);
    ++grad.storage().version;
  }
  return {};
}

void accumulate(Array& total, Gradient part) {
  if (part.window && (is_grad_enabled() || !total.defined())) {
    part = prim::embed(part.values, *part.window);
  }
  if (!total.defined()) {
    total = std::move(part.values);
  } else if (part.window) {
    if (!may_overwrite(total)) total = compute::clone(total);
    const Array region = part.window->of(total);
    compute::binary_into(BinaryOp::Add, region, part.values, region);
  } else if (may_overwrite(total)) {
    compute::binary_into(BinaryOp::Add, total, part.values, total);
  } else {
    total = total + part.values;
  }
}

}  // namespace sievegrad::detail
