// The rules of forward mode, which follow from the primitives' kinds and gradient rules.

#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangent_level.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

#include <algorithm>
#include <cmath>

namespace sievegrad::detail {
namespace {

Arrays tangents_through(const Application& call, Arrays tangents, const Shape& batch);

/// Either may be undefined.
Array sum_of_tangents(const Array& a, const Array& b) {
  return !a.defined() ? b : !b.defined() ? a : a + b;
}

/// Each array, the same for every tangent of a batch.
Arrays repeated_for(const Shape& batch, std::span<const Array> arrays) {
  Arrays all(arrays.begin(), arrays.end());
  for (Array& x : all) {
    if (!x.defined() || batch.empty()) continue;
    x = prim::expand(prim::reshape(x, joined(x.shape(), 1)), joined(x.shape(), batch));
  }
  return all;
}

/// B(ta, b) + B(a, tb). The tangents of further inputs, such as a bias, join the first term alone.
Array bilinear_tangent(const Application& call, const Arrays& tangents,
                       std::span<const Array> factors) {
  Arrays operands = tangents;
  Array total;
  for (std::size_t i = 0; i < 2; ++i) {
    if (!tangents[i].defined()) continue;
    operands[i] = tangents[i];
    operands[1 - i] = factors[1 - i];
    total = sum_of_tangents(total, call.run(operands));
    std::ranges::fill(operands, Array());
  }
  return total;
}

/// The Jacobians are diagonal, and hence their own transposes.
Array elementwise_tangent(const Application& call, const Arrays& tangents, const Shape& batch) {
  if (has(call.kind(), PrimitiveKind::Bilinear)) {
    return bilinear_tangent(call, tangents, repeated_for(batch, call.inputs));
  }
  if (has(call.kind(), PrimitiveKind::Linear) &&
      std::ranges::none_of(call.saved, &Array::defined) &&
      std::ranges::equal(call.inputs, tangents, {}, &Array::defined, &Array::defined)) {
    return call.run(tangents);
  }
  // A rule that computes with saved numbers runs once, and its slopes multiply the whole batch. One
  // that only selects by a mask runs on the batch itself, since 0 times a NaN tangent is not 0.
  const bool shares_slopes = !batch.empty() && std::ranges::any_of(call.saved, [](const Array& x) {
    return x.defined() && is_differentiable(x.dtype());
  });
  const Arrays saved = repeated_for(shares_slopes ? Shape() : batch, call.saved);
  const Array& y = call.outputs[0];
  Array total;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined()) continue;
    Needs needs(tangents.size());
    needs[i] = true;
    const Array tangent = prim::cast(tangents[i], y.dtype());
    const Array seed = shares_slopes ? compute::constant_like(y, 1) : tangent;
    const Array term = prim::cast(call.vjp({seed}, needs, saved)[i].values, y.dtype());
    total =
        sum_of_tangents(total, shares_slopes ? tangent * repeated_for(batch, {&term, 1})[0] : term);
  }
  return total;
}

Array summed_along(const route::Step& step, const Array& x) {
  if (const auto* sum = std::get_if<route::Sum>(&step)) return prim::sum(x, sum->dims);
  const auto& [map, dim] = std::get<route::SegmentSum>(step);
  return prim::segment_sum(x, map, dim);
}

/// Refuses tangents J t that contradict the gradients Jᵀu, since u·(J t) must be t·(Jᵀu).
void check_transposed(const Application& call, const Arrays& seeds, const Arrays& found,
                      const Arrays& tangents, const Arrays& grads) {
  double difference = 0;
  double squares = 0;
  double tolerance = 0;
  const auto add_products = [&](const Arrays& left, const Arrays& right, double sign) {
    for (std::size_t i = 0; i < left.size(); ++i) {
      if (!left[i].defined() || !right[i].defined() || !has_values(left[i])) continue;
      using compute::cast;
      const Array terms =
          compute::binary(BinaryOp::Mul, cast(left[i], float64), cast(right[i], float64));
      const auto total = [](const Array& x) {
        return compute::item(compute::reduce(ReduceOp::Sum, x, dims_below(x.rank()))).to_double();
      };
      difference += sign * total(terms);
      squares += total(compute::binary(BinaryOp::Mul, terms, terms));
      // The bound leaves room for a rule that iterates, and still sees a missing term.
      tolerance = std::max(tolerance, std::pow(epsilon_of(left[i].dtype()), 0.25));
    }
  };
  add_products(seeds, found, 1);
  add_products(tangents, grads, -1);
  if (std::abs(difference) > tolerance * std::sqrt(squares)) {
    fail<AutogradError>(
        "cannot derive forward mode from the backward of {}, which is not differentiable, or not "
        "linear, in its gradient. Give the Function a jvp.",
        call.name());
  }
}

/// The gradient Jᵀu is linear in the seed u, so its own gradient in u, for the seed t, is J t.
Arrays transposed_gradient(const Application& call, const Arrays& tangents) {
  const bool is_checked = call.derives_from_users_rule();
  BackwardPass pass{.retain_graph = true, .create_graph = is_grad_enabled()};
  for (const Array& x : call.saved) {
    if (requires_grad(x)) pass.boundary.push_back(edge_of(x).node.get());
  }
  Arrays seeds(call.outputs.size());
  std::vector<Edge> targets(seeds.size());
  Arrays grads(tangents.size());
  {
    const GradModeGuard recording(true);
    for (std::size_t k = 0; k < seeds.size(); ++k) {
      const Array& y = call.outputs[k];
      if (!is_differentiable(y.dtype())) continue;
      // A fixed random key leaves the user's generator as it is.
      seeds[k] = is_checked ? compute::random(Distribution::Normal, {0, ~k}, y.shape(), y.dtype(),
                                              y.device())
                            : compute::zeros(y.shape(), y.dtype(), y.device());
      set_requires_grad(seeds[k], true);
      targets[k] = edge_of(seeds[k]);
    }
    Needs needs;
    for (const Array& tangent : tangents) needs.push_back(tangent.defined());
    const Grads given = call.vjp(Grads(seeds.begin(), seeds.end()), needs, call.saved);
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!needs[i] || !given[i].values.defined()) continue;
      grads[i] = whole(given[i]);
      if (!requires_grad(grads[i])) continue;
      pass.roots.push_back(edge_of(grads[i]));
      pass.seeds.push_back(prim::cast(tangents[i], grads[i].dtype()));
    }
  }
  Arrays found;
  for (const Gradient& gradient : run_grad(pass, targets)) found.push_back(whole(gradient));
  if (is_checked) check_transposed(call, seeds, found, tangents, grads);
  return found;
}

/// For a primitive without a rule for batches.
Arrays one_by_one(const Application& call, const Arrays& tangents, Int count) {
  std::vector<Arrays> columns(call.outputs.size());
  for (Int c = 0; c < count; ++c) {
    check_interrupt();
    Arrays own = tangents;
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!own[i].defined()) continue;
      own[i] = prim::reshape(prim::narrow(own[i], own[i].rank() - 1, c, 1), call.inputs[i].shape());
    }
    const Arrays found = tangents_through(call, std::move(own), {});
    for (std::size_t k = 0; k < found.size(); ++k) {
      const Array& y = call.outputs[k];
      columns[k].push_back(prim::reshape(
          found[k].defined() ? found[k] : compute::constant_like(y, 0), joined(y.shape(), 1)));
    }
  }
  Arrays stacked;
  for (const Arrays& parts : columns) stacked.push_back(prim::concat(parts, parts[0].rank() - 1));
  return stacked;
}

Arrays tangents_through(const Application& call, Arrays tangents, const Shape& batch) {
  if (Arrays own = call.jvp(tangents, batch); !own.empty()) return own;
  const PrimitiveKind kind = call.kind();
  if (has(kind, PrimitiveKind::Elementwise)) return {elementwise_tangent(call, tangents, batch)};
  const bool is_linear = has(kind, PrimitiveKind::Linear);
  if (const std::optional<Reads> reads = is_linear ? call.reads() : std::nullopt;
      reads && reads->is_exact) {
    return {follow(reads->paths, std::move(tangents), call.outputs[0].shape(), batch,
                   {sum_of_tangents, summed_along})};
  }
  if (!batch.empty()) return one_by_one(call, tangents, batch[0]);
  if (is_linear) return {call.run(tangents)};
  if (has(kind, PrimitiveKind::Bilinear) && (tangents[0].defined() || tangents[1].defined())) {
    return {bilinear_tangent(call, tangents, call.inputs)};
  }
  return transposed_gradient(call, tangents);
}

}  // namespace

Arrays TangentLevel::push(const Application& call, Arrays tangents) {
  return tangents_through(call, std::move(tangents), batch_);
}

}  // namespace sievegrad::detail
