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

/// Makes the fresh `replacement` the leaf that `old` was, with its hooks and no gradient.
void succeed_leaf(const Array& old, const Array& replacement);

void mark_as_view(const Array& view, const Array& source);

/// A view of a temporary that nothing else holds is a result of its own, and may be written to.
void forget_unreachable_base(const Array& x);

/// Notes that `copy` stands where users expect a view of `original`. A write to it would not get
/// there, so it is refused for as long as a tensor shows that memory.
void mark_as_copy(const Array& copy, const Array& original);

/// Refuses a write that is ambiguous, would be lost, or would make a gradient wrong. True if it
/// must be recorded.
bool check_write(const Array& target, bool source_requires_grad);

/// Notes that `target`, which is no view, holds what the step at `origin` produced.
void record_write(const Array& target, Edge origin);

/// Whether backward may reuse a gradient's memory, outside the graph.
bool may_overwrite(const Array& gradient);
/// The same for a write that is recorded if the pass is.
bool may_update(const Array& gradient);

}  // namespace sievegrad::detail
