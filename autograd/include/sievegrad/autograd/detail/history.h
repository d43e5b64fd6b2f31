#pragma once

// An array's place in the graph: leaves, views, and the rules for writing in place.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/autograd/grad_mode.h>

namespace sievegrad::detail {

/// Where the gradient of `x` goes. A view follows the recorded writes to its base.
const Edge& edge_of(const Array& x);

inline bool requires_grad(const Array& x) { return x.defined() && edge_of(x).node != nullptr; }
inline bool is_leaf(const Array& x) { return x.history().leaf != nullptr || !requires_grad(x); }

// A shortcut that goes around the primitives, such as a fused kernel or a write in place, drops
// derivatives. It must ask one of these two, and never the grad mode itself.

/// Whether derivatives can follow any operation on this thread.
inline bool is_differentiating() { return is_grad_enabled(); }
/// Whether derivatives must follow an operation on these arrays, some of which may be undefined.
template <class... Arrays>
bool is_differentiated(const Arrays&... arrays) {
  return is_differentiating() && (requires_grad(arrays) || ...);
}

/// Starts or stops the collection of gradients. `x` is a leaf.
void set_requires_grad(const Array& x, bool enabled);

/// Makes the new array `replacement` take over from the leaf `old`. It gets the hooks, but no
/// gradient.
void succeed_leaf(const Array& old, const Array& replacement);

void mark_as_view(const Array& view, const Array& source);

/// Stops treating `x` as a view if nothing else holds its base, so that it may be written to.
void forget_unreachable_base(const Array& x);

/// Marks `copy` as standing where users expect a view of `original`. A write to it would not reach
/// the original, so it is refused for as long as a tensor uses the original's memory.
void mark_as_copy(const Array& copy, const Array& original);

/// Throws if a write to `target` is ambiguous, would be lost, or would make a gradient wrong.
/// Returns whether the write must be recorded. One that need not be may change a parameter, and so
/// waits for the checks that its device has put off.
bool check_write(const Array& target, bool source_requires_grad);

/// Notes that `target`, which is no view, holds what the step at `origin` produced.
void record_write(const Array& target, Edge origin);

/// Whether backward may write over a gradient's memory without recording the write.
bool may_overwrite(const Array& gradient);
/// Whether backward may write over it with a primitive, which is recorded if the pass is.
bool may_update(const Array& gradient);

}  // namespace sievegrad::detail
