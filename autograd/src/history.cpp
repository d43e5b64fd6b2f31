#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {
namespace {

constexpr Int untracked = -1;

/// Records `view` afresh as a gather from `base`. The positions come from laying numbers out in
/// memory as the base is, and reading them as the view does.
Edge replay_view(const Array& view, const Array& base) {
  const Array positions = compute::empty(extent(base.view()), int64, base.device());
  compute::copy_into(compute::reshape(compute::iota(base.numel(), base.device()), base.shape()),
                     positions.restrided(base.shape(), base.strides()));
  const Int offset = (view.view().as<char>() - base.view().as<char>()) / element_size(base.dtype());
  const Array seen = compute::clone(positions.restrided(view.shape(), view.strides(), offset));
  const IndexMap map(compute::reshape(seen, seen.numel()), base.numel(),
                     IndexMap::Sources::MayRepeat);
  const GradModeGuard recording(true);
  return edge_of(prim::reshape(prim::gather(prim::reshape(base, base.numel()), map), view.shape()));
}

}  // namespace

const Edge& edge_of(const Array& x) {
  History& history = x.history();
  if (history.base && history.rewrites != untracked &&
      history.rewrites != history.base->history.rewrites) {
    history.edge = replay_view(x, Array(history.base));
    history.rewrites = history.base->history.rewrites;
  }
  return history.edge;
}

void set_requires_grad(const Array& x, bool enabled) {
  if (enabled == requires_grad(x)) return;
  if (enabled && !is_floating_point(x.dtype())) {
    fail<DTypeError>("only floating tensors have gradients, and this is {}. Convert it with to().",
                     x.dtype());
  }
  History& history = x.history();
  history.base.reset();
  if (history.leaf) {
    const std::lock_guard lock(history.leaf->mutex);
    std::swap(history.edge, history.leaf->parked);
  } else {
    history.leaf = std::make_shared<Leaf>();
    history.edge = {make_node<Accumulator>(history.leaf)};
  }
}

void succeed_leaf(const Array& old, const Array& replacement) {
  const History& history = old.history();
  if (!history.leaf) return;
  set_requires_grad(replacement, true);
  const Edge& edge = history.edge.node ? history.edge : history.leaf->parked;
  auto& accumulator = static_cast<Accumulator&>(*edge.node);
  for (const auto& hook : accumulator.hooks()) edge_of(replacement).node->add_hook(hook);
  accumulator.retire();
  replacement.history().leaf->listener = history.leaf->listener;
  set_requires_grad(replacement, requires_grad(old));
}

std::shared_ptr<Leaf> leaf_behind(const Array& x) {
  const Node* node = edge_of(x).node.get();
  while (node != nullptr && node->passes_values_through()) node = node->inputs[0].node.get();
  const auto* accumulator = dynamic_cast<const Accumulator*>(node);
  return accumulator == nullptr ? nullptr : accumulator->leaf();
}

void mark_as_view(const Array& view, const Array& source) {
  const History& parent = source.history();
  History& history = view.history();
  history.base = parent.base ? parent.base : source.impl();
  const bool tracked = is_grad_enabled() && !(parent.base && parent.rewrites == untracked);
  history.rewrites = tracked ? history.base->history.rewrites : untracked;
}

void forget_unreachable_base(const Array& x) {
  History& history = x.history();
  if (history.base.use_count() == 1 && x.impl().use_count() == 1 && !history.base->history.leaf) {
    edge_of(x);
    history.base.reset();
    history.rewrites = 0;
  }
}

bool check_write(const Array& target, bool source_requires_grad) {
  if (may_repeat_elements(target.view())) {
    fail<ValueError>(
        "cannot write to a tensor of shape {} and strides {}, whose positions share elements. "
        "Write to a clone() of it.",
        target.shape(), target.strides());
  }
  if (!is_grad_enabled()) return false;
  const History& history = target.history();
  if (history.leaf && history.edge.node) {
    fail<AutogradError>(
        "cannot write to a leaf that requires grad. Write in no-grad mode, or to a clone().");
  }
  const bool recorded =
      requires_grad(target) || (source_requires_grad && is_floating_point(target.dtype()));
  if (history.base && (recorded || history.base->history.edge.node)) {
    fail<AutogradError>(
        "cannot write through a view when its base or the written value requires grad. Assign to "
        "the base with index_put_, write to a clone(), or write in no-grad mode.");
  }
  return recorded;
}

void record_write(const Array& target, Edge origin) {
  target.history().leaf.reset();
  target.history().edge = std::move(origin);
  ++target.history().rewrites;
}

bool may_overwrite(const Array& gradient) {
  return !is_grad_enabled() && gradient.is_unshared() && is_packed(gradient.view()) &&
         !requires_grad(gradient);
}

}  // namespace sievegrad::detail
