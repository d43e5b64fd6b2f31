#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/ops/detail/enter.h>

namespace sievegrad {

using namespace detail;

namespace {

void check_leaf(const Tensor& x) {
  if (!x.is_leaf()) {
    fail<AutogradError>(
        "this tensor is the result of an operation, not a leaf. Call detach() first.");
  }
}

/// What a hook needs to show a gradient as its tensor, without keeping that tensor alive. A leaf's
/// pattern and node change when it is rewired, so they are looked up while the leaf exists.
struct HookSite {
  Pattern pattern() const {
    const auto impl = tensor.lock();
    return impl ? impl->pattern : first_pattern;
  }

  void remove(const std::weak_ptr<const Hook>& hook) const {
    const auto held = hook.lock();
    if (const auto node = first_node.lock()) node->remove_hook(held.get());
    if (const auto impl = tensor.lock(); impl && requires_grad(impl->values)) {
      edge_of(impl->values).node->remove_hook(held.get());
    }
  }

  std::weak_ptr<TensorImpl> tensor;
  Pattern first_pattern;
  std::weak_ptr<Node> first_node;
};

}  // namespace

bool Tensor::requires_grad() const { return detail::requires_grad(values_of(*this)); }

bool Tensor::is_leaf() const { return detail::is_leaf(values_of(*this)); }

Tensor Tensor::requires_grad_(bool enabled) const {
  const ErrorScope scope("requires_grad_");
  if (!enabled) check_leaf(*this);
  set_requires_grad(values_of(*this), enabled);
  return *this;
}

Tensor Tensor::detach() const {
  return enter("detach", {*this},
               [&] { return wrap(values_of(*this).alias(), pattern_of(*this)); });
}

Tensor Tensor::grad() const {
  const std::shared_ptr<Leaf>& leaf = values_of(*this).history().leaf;
  if (!leaf) return {};
  const std::lock_guard lock(leaf->mutex);
  return leaf->grad.defined() ? wrap(leaf->grad, pattern_of(*this)) : Tensor();
}

void Tensor::set_grad(const Tensor& gradient) const {
  const ErrorScope scope("set_grad");
  const std::shared_ptr<Leaf>& leaf = values_of(*this).history().leaf;
  if (!leaf && !gradient.defined()) return;
  if (!leaf) {
    fail<AutogradError>("only a leaf that requires grad keeps a gradient. Call requires_grad_().");
  }
  Array values;
  // A copy, since later passes add to it in place.
  if (gradient.defined()) values = prim::clone(project_gradient(gradient, *this, "the gradient"));
  const std::lock_guard lock(leaf->mutex);
  std::swap(leaf->grad, values);
}

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  const ErrorScope scope("register_hook");
  if (!hook) fail<ValueError>("the hook is empty.");
  if (!requires_grad()) {
    fail<AutogradError>("this tensor gets no gradient. Call requires_grad_() on its leaves first.");
  }
  const Edge& edge = edge_of(values_of(*this));
  const HookSite site{impl_, pattern_of(*this), edge.node};
  const auto call = [site, hook = std::move(hook)](const Array& values) {
    // A copy, so that a hook which writes to its gradient reaches no other that shares the memory.
    const Tensor gradient = wrap(prim::clone(values), site.pattern());
    const Tensor replacement = [&] {
      const ErrorScope users_code("");
      return hook(gradient);
    }();
    if (!replacement.defined()) return values_of(gradient);
    return project_gradient(replacement, gradient, "a hook's result");
  };
  const auto registered = std::make_shared<const Hook>(Hook{edge.output, call});
  edge.node->add_hook(registered);
  return HookHandle([site, held = std::weak_ptr(registered)] { site.remove(held); });
}

void Tensor::set_data(const Tensor& data) const {
  const ErrorScope scope("set_data");
  check_leaf(*this);
  TensorImpl replacement{values_of(data).alias(), pattern_of(data)};
  succeed_leaf(values_of(*this), replacement.values);
  *impl_ = std::move(replacement);
}

}  // namespace sievegrad
