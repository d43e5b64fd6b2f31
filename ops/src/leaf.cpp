#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/strays.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/sparse/detail/product_observer.h>

namespace sievegrad {

using namespace detail;

namespace {

void check_leaf(const Tensor& x) {
  if (!x.is_leaf()) {
    fail<AutogradError>(
        "this tensor is the result of an operation, not a leaf. Call detach() first.");
  }
}

void check_gets_gradient(const Tensor& x) {
  if (!x.requires_grad()) {
    fail<AutogradError>("this tensor gets no gradient. Call requires_grad_() on its leaves first.");
  }
}

/// Guards the gradients that `retain_grad` keeps.
constinit Mutex retained_mutex;

/// Whether `given` can take the place of a gradient of some rows without turning it dense.
bool has_rows_like(const Tensor& given, const Gradient& current) {
  return current.is_rows() && !given.is_masked() && given.layout() == sparse_coo &&
         same_cells(pattern_of(given).form(), current.rows.form()) &&
         given.device() == current.values.device();
}

/// The user's replacement for the gradient `current`.
Gradient replacement_for(const Gradient& current, const Tensor& given, const TensorType& owner,
                         std::string_view what) {
  if (has_rows_like(given, current))
    return {prim::cast(values_of(given), owner.dtype), pattern_of(given)};
  return project_gradient(given, owner, what);
}

/// What a hook needs to show a gradient as its tensor, without keeping that tensor alive. A leaf's
/// pattern and node change when it is rewired, so they are looked up while the leaf exists.
struct HookSite {
  TensorType type() const {
    const auto impl = tensor.lock();
    return impl && !first_type.present_rows ? TensorAccess::handle(impl) : first_type;
  }

  void remove(const std::weak_ptr<const Hook>& hook) const {
    const auto held = hook.lock();
    if (const auto node = first_node.lock()) node->remove_hook(held.get());
    if (const auto impl = tensor.lock(); impl && requires_grad(impl->values)) {
      edge_of(impl->values).node->remove_hook(held.get());
    }
  }

  std::weak_ptr<TensorImpl> tensor;
  TensorType first_type;
  std::weak_ptr<Node> first_node;
};

}  // namespace

bool Tensor::requires_grad() const { return detail::requires_grad(held_values(*this)); }

bool Tensor::is_leaf() const { return detail::is_leaf(held_values(*this)); }

const Operation requires_grad_in_place_op(
    as_function<&Tensor::requires_grad_>, "requires_grad_(input, requires_grad=True)",
    "Makes a leaf collect gradients, or stop collecting them.", shapes::on_pattern, tags::Writes,
    in::Nowhere);
Tensor Tensor::requires_grad_(bool enabled) const {
  return requires_grad_in_place_op.call(*this, enabled, [&] {
    if (!enabled) check_leaf(*this);
    set_requires_grad(raw_values(*this), enabled);
    return *this;
  });
}

const Operation detach_op(as_function<&Tensor::detach>, "detach(input)",
                          "The same memory and pattern, outside the graph.", shapes::on_pattern);
Tensor Tensor::detach() const {
  return detach_op.call(*this, [&] { return wrap_like(raw_values(*this).alias(), *this); });
}

Tensor Tensor::grad() const {
  refuse_in_trace("grad", Escape::Gradient);
  const std::shared_ptr<Leaf>& leaf = held_values(*this).history().leaf;
  if (retains_grad()) {
    const std::lock_guard lock(retained_mutex);
    return *impl_->retained_grad;
  }
  if (!leaf) return {};
  const std::lock_guard lock(leaf->mutex);
  if (!leaf->grad.values.defined()) return {};
  Tensor gradient = TensorType(*this).holding(leaf->grad.values, leaf->grad.rows);
  gradient.impl_->gradient_of = impl_;
  return gradient;
}

void Tensor::set_grad(const Tensor& gradient) const {
  refuse_in_trace("set_grad", Escape::Gradient);
  const ErrorScope scope("set_grad");
  if (retains_grad()) {
    const TensorType type(*this);
    Tensor given;
    if (gradient.defined()) given = type.holding(project_gradient(gradient, type, "the gradient"));
    const std::lock_guard lock(retained_mutex);
    std::swap(*impl_->retained_grad, given);
    return;
  }
  const std::shared_ptr<Leaf>& leaf = raw_values(*this).history().leaf;
  if (!leaf && !gradient.defined()) return;
  if (!leaf) {
    fail<AutogradError>("only a leaf that requires grad keeps a gradient. Call requires_grad_().");
  }
  update_observers(*this);  // A write in place comes before the assignment in `x.grad *= 2`.
  Gradient replacement;
  std::unique_lock lock(leaf->mutex);
  if (gradient.defined()) {
    replacement = replacement_for(leaf->grad, gradient, *this, "the gradient");
    // It stays the caller's memory, unless later passes could not add to that in place.
    const Array& values = replacement.values;
    const bool is_writable =
        !detail::requires_grad(values) && !may_repeat_elements(values.view()) &&
        values.storage().originals.empty() && !may_overlap(values.view(), raw_values(*this).view());
    replacement.values = is_writable ? without_graph(values) : prim::clone(values);
  }
  std::swap(leaf->grad, replacement);
  lock.unlock();
  update_observers(*this);
}

bool Tensor::retains_grad() const {
  return TensorAccess::impl(*this)->retained_grad != nullptr && !is_leaf();
}

void Tensor::retain_grad() const {
  refuse_in_trace("retain_grad", Escape::Gradient);
  const ErrorScope scope("retain_grad");
  check_gets_gradient(*this);
  if (is_leaf() || retains_grad()) return;
  const auto [edge, rows] = gradient_site(*this);
  impl_->retained_grad = std::make_shared<Tensor>();
  const auto keep = [type = TensorType(*this, rows),
                     kept = std::weak_ptr(impl_->retained_grad)](const Gradient& incoming) {
    if (const std::shared_ptr<Tensor> total = kept.lock()) {
      const Tensor term = type.holding(prim::clone(incoming.values));
      Tensor earlier;  // It is freed after the lock, since that may run a hook's destructor.
      const std::lock_guard lock(retained_mutex);
      earlier = std::exchange(*total, total->defined() ? *total + term : term);
    }
    return incoming;
  };
  edge.node->add_hook(std::make_shared<const Hook>(Hook{edge.output, keep, true}));
}

std::optional<std::string> Tensor::grad_fn() const {
  if (is_leaf()) return std::nullopt;
  return std::string(gradient_site(*this).edge.node->name());
}

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  refuse_in_trace("register_hook", Escape::Gradient);
  const ErrorScope scope("register_hook");
  if (!hook) fail<ValueError>("the hook is empty.");
  check_gets_gradient(*this);
  const auto [edge, rows] = gradient_site(*this);
  const HookSite site{impl_, {*this, rows}, edge.node};
  const auto call = [site, hook = std::move(hook)](const Gradient& incoming) {
    // A copy, so that a hook which writes to its gradient reaches no other that shares the memory.
    const Gradient own(prim::clone(incoming.values), incoming.rows);
    const TensorType type = site.type();
    const Tensor gradient = type.holding(own.values, own.rows);
    const Tensor replacement = [&] {
      const ErrorScope users_code("");
      return hook(gradient);
    }();
    // Also without a result, since the hook may have given its argument new data.
    return replacement_for(own, replacement.defined() ? replacement : gradient, type,
                           "a hook's result");
  };
  const auto registered = std::make_shared<const Hook>(Hook{edge.output, call});
  edge.node->add_hook(registered);
  return HookHandle([site, held = std::weak_ptr(registered)] { site.remove(held); });
}

void Tensor::set_data(const Tensor& data) const {
  refuse_in_trace("set_data", Escape::Unrecorded);
  const ErrorScope scope("set_data");
  check_unclaimed(*this);
  check_unclaimed(data);
  if (const Tensor owner = TensorAccess::handle(impl_ ? impl_->gradient_of.lock() : nullptr);
      owner.defined() && owner.grad().defined() &&
      raw_values(owner.grad()).impl() == raw_values(*this).impl()) {
    owner.set_grad(data.detach());
    *impl_ = *owner.grad().impl_;
    return;
  }
  check_leaf(*this);
  compute::check_before_write(data.device());
  TensorImpl replacement{raw_values(data).alias(), pattern_of(data), mask_of(data),
                         unknown_dims(data)};
  succeed_leaf(raw_values(*this), replacement.values);
  report_write(replacement.values.storage());
  *impl_ = std::move(replacement);
  update_observers(*this);
}

}  // namespace sievegrad
