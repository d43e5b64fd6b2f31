#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/strays.h>
#include <sievegrad/kernels/detail/compute_checks.h>

#include <algorithm>
#include <utility>

namespace sievegrad::detail {
namespace {

constexpr Int untracked = History::untracked;

thread_local TemporaryWrites* temporary_writes = nullptr;

/// Gives an array that was written to its new place in the graph.
void move_edge(History& history, Edge edge) {
  const Edge old = std::exchange(history.edge, std::move(edge));
  if (!old.node || !history.edge.node) return;
  for (const auto& hook : old.node->hooks()) {
    if (!hook->retains || hook->output != old.output) continue;
    old.node->remove_hook(hook.get());
    history.edge.node->add_hook(
        std::make_shared<const Hook>(Hook{history.edge.output, hook->call, true}));
  }
}

/// Whether a tensor still shows the memory, so that someone could miss a write to it.
bool is_shown(const std::weak_ptr<Storage>& memory) {
  const std::shared_ptr<Storage> held = memory.lock();
  return held && held.use_count() > held->saved_count + 1;
}

}  // namespace

Array replayed_view(const Array& view, const Array& base) {
  const Array distinct = without_repeats(view);
  const Part part = part_shown_by(distinct, base);
  // Windows that overlap show an element more than once, which `pick` cannot.
  const Array picked = may_repeat_elements(distinct.view())
                           ? prim::gather_reshaped(base, base.numel(),
                                                   {part.flattened(base.device()).positions,
                                                    base.numel(), IndexMap::Sources::MayRepeat})
                           : prim::pick(base, part);
  return prim::expand(prim::reshape(picked, distinct.shape()), view.shape());
}

const Edge& edge_of(const Array& x) {
  History& history = x.history();
  if (history.base && history.rewrites != untracked &&
      history.rewrites != history.base->history.rewrites) {
    const GradModeGuard recording(true);
    const HiddenTangents replayed_apart;
    move_edge(history, edge_of(replayed_view(x, Array(history.base))));
    history.rewrites = history.base->history.rewrites;
  }
  return history.edge;
}

void set_requires_grad(const Array& x, bool enabled) {
  if (enabled == requires_grad(x)) return;
  if (enabled && !is_differentiable(x.dtype())) {
    fail<DTypeError>("only floating tensors have gradients, and this is {}. Convert it with to().",
                     x.dtype());
  }
  History& history = x.history();
  tangents_of(x);  // This catches up with the writes to the base, while it is still known.
  history.base.reset();
  history.rewrites = std::max<Int>(history.rewrites, 0);
  // A leaf is a variable of its own, which optimizers write to.
  if (!x.storage().originals.empty()) x.storage().originals.clear();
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
  replacement.history().leaf->observers = std::move(history.leaf->observers);
  set_requires_grad(replacement, requires_grad(old));
}

void mark_as_view(const Array& view, const Array& source) {
  const History& parent = source.history();
  History& history = view.history();
  history.base = parent.base ? parent.base : source.impl();
  const bool tracked = is_grad_enabled() && !(parent.base && parent.rewrites == untracked);
  history.rewrites = tracked ? history.base->history.rewrites : untracked;
  history.tangent_rewrites = history.base->history.tangent_rewrites;
}

void forget_unreachable_base(const Array& x) {
  History& history = x.history();
  if (history.base.use_count() == 1 && x.impl().use_count() == 1 && !history.base->history.leaf) {
    // These catch up with the writes to the base, while it is still known.
    edge_of(x);
    tangents_of(x);
    history.base.reset();
    history.rewrites = 0;
  }
}

void mark_as_copy(const Array& copy, const Array& original) {
  if (&copy.storage() == &original.storage() || copy.numel() == 0) return;
  std::vector<std::weak_ptr<Storage>>& originals = copy.storage().originals;
  originals = original.storage().originals;
  std::erase_if(originals, std::mem_fn(&std::weak_ptr<Storage>::expired));
  originals.push_back(original.impl()->storage);
}

bool check_write(const Array& target, bool is_source_differentiated) {
  report_write(target.storage());
  if (std::ranges::any_of(target.storage().originals, is_shown)) {
    fail<ValueError>(
        "cannot write to this tensor: it is a copy that stands for a view, such as a slice of a "
        "sparse tensor or a reshape that strides cannot show, so the write would not reach the "
        "original. Write to the original or to its values(), or to a clone() for a tensor of its "
        "own.");
  }
  if (may_repeat_elements(target.view())) {
    fail<ValueError>(
        "cannot write to a tensor of shape {} and strides {}, whose positions share elements. "
        "Write to a clone() of it.",
        target.shape(), target.strides());
  }
  const History& history = target.history();
  const History& base = history.base ? history.base->history : history;
  if (is_grad_enabled() && base.leaf && base.edge.node) {
    fail<AutogradError>(
        "cannot write to {}a leaf that requires grad. Write in no-grad mode, or to a clone().",
        history.base ? "a view of " : "");
  }
  const bool is_followed = (is_grad_enabled() && base.edge.node) || is_differentiated(target) ||
                           (is_source_differentiated && is_differentiable(target.dtype()));
  if (!is_followed) compute::check_before_write(target.device());
  if (!is_followed || !history.base) return is_followed;
  if (is_grad_enabled() && history.rewrites == untracked) {
    fail<AutogradError>(
        "cannot record a write through a view that was taken in no-grad mode. Take the view and "
        "write to it in the same mode.");
  }
  if (may_repeat_elements(history.base->view)) {
    fail<AutogradError>(
        "cannot record a write through a view of a tensor whose positions share elements. Write to "
        "a clone() of it.");
  }
  return true;
}

TemporaryWrites::TemporaryWrites() : outer_(std::exchange(temporary_writes, this)) {}

TemporaryWrites::~TemporaryWrites() {
  temporary_writes = outer_;
  for (const std::weak_ptr<ArrayImpl>& place : targets_) {
    if (const std::shared_ptr<ArrayImpl> target = place.lock(); target && !target->history.leaf) {
      target->history.edge = {};
      ++target->history.rewrites;
    }
  }
}

void record_write(const Array& target, Edge origin) {
  if (temporary_writes != nullptr && !target.history().edge.node) {
    temporary_writes->targets_.push_back(target.impl());
  }
  target.history().leaf.reset();
  move_edge(target.history(), std::move(origin));
  ++target.history().rewrites;
}

bool may_overwrite(const Array& gradient) {
  return !is_grad_enabled() && may_update(gradient) && !has_tangent(gradient);
}

bool may_update(const Array& gradient) {
  return gradient.is_unshared() && is_packed(gradient.view()) &&
         (is_grad_enabled() ? !gradient.history().leaf : !requires_grad(gradient));
}

}  // namespace sievegrad::detail
