#pragma once

// An array's place in the graph: leaves, views, and the rules for writing in place.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/autograd/grad_mode.h>

namespace sievegrad::detail {

/// Where the gradient of `x` goes. A view follows the recorded writes to its base.
const Edge& edge_of(const Array& x);

inline bool requires_grad(const Array& x) { return x.defined() && edge_of(x).node != nullptr; }
inline bool is_leaf(const Array& x) { return x.history().leaf != nullptr || !requires_grad(x); }

/// How many levels of forward mode are open, on all threads; see tangents.h.
[[gnu::visibility("hidden")]] extern std::atomic<int> open_levels;
inline bool is_any_level_open() { return open_levels.load(std::memory_order_relaxed) != 0; }
bool has_visible_tangent(const Array& x);

// These three take arrays that may be undefined.

/// Whether the graph must record an operation on these arrays.
template <class... Operands>
bool is_recorded(const Operands&... arrays) {
  return is_grad_enabled() && (requires_grad(arrays) || ...);
}
/// Whether forward mode must follow it.
template <class... Operands>
bool has_tangent(const Operands&... arrays) {
  return is_any_level_open() && (has_visible_tangent(arrays) || ...);
}
/// Whether either must. A shortcut that goes around the primitives, such as a fused kernel or a
/// write in place, drops derivatives. It asks this, since tangents also flow in no-grad mode.
template <class... Operands>
bool is_differentiated(const Operands&... arrays) {
  return is_recorded(arrays...) || has_tangent(arrays...);
}

/// Starts or stops the collection of gradients. `x` is a leaf.
void set_requires_grad(const Array& x, bool enabled);

/// Makes the new array `replacement` take over from the leaf `old`. It gets the hooks, but no
/// gradient.
void succeed_leaf(const Array& old, const Array& replacement);

void mark_as_view(const Array& view, const Array& source);
/// The elements that `view` shows of `base`, taken again with primitives, so that no kind of view
/// needs a rule of its own.
Array replayed_view(const Array& view, const Array& base);

/// Stops treating `x` as a view if nothing else holds its base, so that it may be written to.
void forget_unreachable_base(const Array& x);

/// Marks `copy` as standing where users expect a view of `original`. A write to it would not reach
/// the original, so it is refused for as long as a tensor uses the original's memory.
void mark_as_copy(const Array& copy, const Array& original);

/// Throws if a write to `target` is ambiguous, would be lost, or would make a gradient wrong.
/// Returns whether derivatives must follow the write. One that they need not may change a
/// parameter, and so waits for the checks that its device has put off.
bool check_write(const Array& target, bool is_source_differentiated);

/// Notes that `target`, which is no view, holds what the step at `origin` produced.
void record_write(const Array& target, Edge origin);

/// When it ends, the arrays that this thread's writes have brought into the graph leave it again.
class TemporaryWrites {
 public:
  TemporaryWrites();
  TemporaryWrites(const TemporaryWrites&) = delete;
  TemporaryWrites& operator=(const TemporaryWrites&) = delete;
  ~TemporaryWrites();

 private:
  friend void record_write(const Array& target, Edge origin);
  std::vector<std::weak_ptr<ArrayImpl>> targets_;
  TemporaryWrites* outer_;
};

/// Whether backward may write over a gradient's memory with a kernel, which no derivative follows.
bool may_overwrite(const Array& gradient);
/// Whether backward may write over it with a primitive, which is recorded if the pass is.
bool may_update(const Array& gradient);

}  // namespace sievegrad::detail
