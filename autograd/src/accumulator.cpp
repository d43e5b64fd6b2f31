#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/segments.h>

namespace sievegrad::detail {
namespace {

/// Adds a whole gradient, a part or some rows to a whole one, outside the graph.
void add_into(const Array& total, const Gradient& term) {
  if (term.is_rows()) {
    add_into(total, rows_as_part(term));
  } else if (term.part) {
    add_to_part(total, *term.part, term.values);
  } else {
    compute::binary_into(BinaryOp::Add, total, term.values, total);
  }
}

void add_to_leaf(Gradient& grad, Gradient incoming) {
  if (!grad.values.defined()) {
    if (incoming.part) incoming = whole(incoming);
    // Users write to gradients, so this one must be the leaf's alone.
    forget_unreachable_base(incoming.values);
    const bool is_ours = incoming.values.is_unshared() && incoming.values.is_contiguous();
    if (!is_ours) incoming.values = prim::clone(incoming.values);
    grad = std::move(incoming);
  } else if (is_grad_enabled() || requires_grad(grad.values) || grad.is_rows() ||
             has_tangent(grad.values, incoming.values)) {
    accumulate(grad, std::move(incoming));
  } else {
    // A gradient that the user assigned may be memory that the pass has read.
    if (&incoming.values.storage() == &grad.values.storage()) {
      incoming.values = compute::clone(incoming.values);
    }
    add_into(grad.values, incoming);
    ++grad.values.storage().version;
  }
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
  std::unique_lock lock(target->mutex);
  if (target->parked.node) return {};
  const Array& total = target->grad.values;
  const auto earlier_checks = total.defined() ? total.storage().unchecked_round : nullptr;
  for (Gradient& incoming : output_grads) add_to_leaf(target->grad, std::move(incoming));
  if (total.defined()) compute::note_open_checks(total, earlier_checks);
  const std::shared_ptr<GradientListener> listener = target->listener.lock();
  lock.unlock();
  if (listener) listener->gradient_arrived(*target);
  return {};
}

Gradient rows_as_part(const Gradient& gradient) {
  const Shape& shape = gradient.rows.shape();
  return {gradient.values, Part(shape, shape, keys(gradient.rows), 0)};
}

Gradient merged_rows(const Grads& terms) {
  if (terms.size() == 1) return terms[0];
  std::vector<Array> rows;
  std::vector<Array> values;
  for (const Gradient& term : terms) {
    rows.push_back(keys(term.rows));
    values.push_back(term.values);
  }
  const auto [touched, map] = place_cells(compute::concat(rows, 0), terms[0].rows.form());
  return {prim::segment_sum(prim::concat(values, 0), map), touched};
}

Gradient passed_through(const Gradient& gradient, const Part& region) {
  const Device device = gradient.values.device();
  Part part = gradient.part->within(region, device);
  Array values = prim::reshape(gradient.values, part.values_shape());
  if (!region.may_repeat()) return {values, part};
  // The view is a broadcast, so several of its elements may be one element of its input.
  if (!part.is_listed()) {
    for (Int d = 0; d < part.shape.size(); ++d) {
      if (part.strides[d] == 0) part.shape[d] = std::min<Int>(part.shape[d], 1);
    }
    values = prim::sum_to(values, part.shape);
    if (!part.may_repeat()) return {values, part};
  }
  part = part.flattened(device);
  const IndexMap map(part.positions, part.shape[0], IndexMap::Sources::MayRepeat);
  const UsedSources& used = used_sources(map);
  part.positions = used.sources;
  return {prim::segment_sum(prim::reshape(values, values.numel()), used.map), part};
}

Array whole(const Gradient& gradient) {
  if (gradient.is_rows()) return whole(rows_as_part(gradient));
  return gradient.part ? prim::embed(gradient.values, *gradient.part) : gradient.values;
}

void accumulate(Gradient& total, Gradient term) {
  if (!total.values.defined()) {
    total = term.part ? whole(term) : std::move(term);
    return;
  }
  if (total.is_rows() && term.is_rows()) {
    total = merged_rows({total, term});
    return;
  }
  if (total.is_rows()) total = whole(total);
  if (term.is_rows()) term = rows_as_part(term);
  if (term.part) {
    if (!may_update(total.values)) total = prim::clone(total.values);
    prim::add_at(total.values, *term.part, term.values);
  } else if (may_overwrite(total.values) && !has_tangent(term.values)) {
    add_into(total.values, term);
  } else {
    total = total.values + term.values;
  }
}

}  // namespace sievegrad::detail
