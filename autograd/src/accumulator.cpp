#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/relations.h>

namespace sievegrad::detail {
namespace {

/// Adds a whole gradient, a window or some rows to a whole one, outside the graph.
void add_into(const Array& total, const Gradient& part) {
  if (part.is_rows()) {
    const Array& rows = cells_in_grid(part.rows).sources();
    const Array sums = compute::binary(BinaryOp::Add, compute::gather(total, rows), part.values);
    compute::scatter_into(sums, rows, total);
  } else {
    const Array region = part.window ? part.window->of(total) : total;
    compute::binary_into(BinaryOp::Add, region, part.values, region);
  }
}

Gradient merged_rows(const Gradient& a, const Gradient& b) {
  const Pattern rows = pattern_union(a.rows, b.rows);
  return {prim::gather(a.values, cells_in(a.rows, rows)) +
              prim::gather(b.values, cells_in(b.rows, rows)),
          rows};
}

}  // namespace

void Accumulator::check() const {
  if (retired_) {
    fail<AutogradError>(
        "a leaf of this graph was rewired, moved or given new data after the graph was recorded. "
        "Run the forward pass again.");
  }
}

Grads Accumulator::backward(Grads& output_grads, const Needs& /*needs*/) {
  const std::shared_ptr<Leaf> target = leaf();
  if (!target) return {};
  Gradient incoming = std::move(output_grads[0]);
  std::unique_lock lock(target->mutex);
  if (target->parked.node) return {};
  Gradient& grad = target->grad;
  if (!grad.values.defined()) {
    // Users write to gradients, so this one must be the leaf's alone.
    forget_unreachable_base(incoming.values);
    const bool is_ours = incoming.values.is_unshared() && incoming.values.is_contiguous();
    if (!is_ours) incoming.values = prim::clone(incoming.values);
    grad = std::move(incoming);
  } else if (is_grad_enabled() || requires_grad(grad.values) || grad.is_rows()) {
    accumulate(grad, std::move(incoming));
  } else {
    add_into(grad.values, incoming);
    ++grad.values.storage().version;
  }
  const std::shared_ptr<GradientListener> listener = target->listener.lock();
  lock.unlock();
  if (listener) listener->gradient_arrived(*target);
  return {};
}

Array whole(const Gradient& gradient) {
  if (gradient.is_rows()) return prim::segment_sum(gradient.values, cells_in_grid(gradient.rows));
  return gradient.window ? prim::embed(gradient.values, *gradient.window) : gradient.values;
}

void accumulate(Gradient& total, Gradient part) {
  if (!total.values.defined()) {
    total = part.window ? whole(part) : std::move(part);
    return;
  }
  if (total.is_rows() && part.is_rows()) {
    total = merged_rows(total, part);
    return;
  }
  if (total.is_rows()) total = whole(total);
  const bool is_partial = part.window || part.is_rows();
  const bool is_writable =
      may_overwrite(total.values) && (!part.is_rows() || total.values.is_contiguous());
  if (is_grad_enabled() || (!is_writable && !is_partial)) {
    total = total.values + whole(part);
    return;
  }
  if (!is_writable) total = compute::clone(total.values);
  add_into(total.values, part);
}

}  // namespace sievegrad::detail
