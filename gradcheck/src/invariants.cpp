#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/elementwise.h>

#include <cmath>

#include "stages.h"

namespace sievegrad::detail {
namespace {

using autograd::Diagnosis;
using Breach = std::optional<autograd::GradcheckFailure>;

/// The first element at which they differ, or -1.
Int first_difference(const Numbers& a, const Numbers& b, double tolerance) {
  const auto same = [&](double x, double y) {
    return x == y || std::abs(x - y) <= tolerance || (std::isnan(x) && std::isnan(y));
  };
  const auto found = std::ranges::mismatch(a, b, same).in1;
  return found == a.end() ? -1 : found - a.begin();
}

/// One call on real leaves, and its backward.
class Run {
 public:
  Run(const RoundTrip& trip, Tensors arguments)
      : trip_(trip),
        arguments_(std::move(arguments)),
        results_(trip.entries_of(trip.call(arguments_))) {
    std::mt19937_64 random;
    Numbers weights(total_size(trip.outputs()));
    for (double& weight : weights) weight = random_weight(random);
    seeds_ = split_numbers(weights, trip.outputs());
  }

  const Tensors& arguments() const { return arguments_; }
  Numbers outputs() const { return joined_numbers(results_, trip_.outputs()); }

  /// For the variables among `tensors`.
  Tensors gradients(const Tensors& tensors, double factor = 1) const {
    Tensors seeds;
    for (const Tensor& seed : seeds_) seeds.push_back(seed * factor);
    Tensors leaves;
    for (const Slot& slot : trip_.variables()) leaves.push_back(tensors[slot.position]);
    return pull_back(results_, seeds, leaves);
  }

  Numbers gradient(double factor = 1) const {
    Tensors grads = gradients(arguments_, factor);
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (grads[i].defined()) grads[i] = trip_.variables()[i].entries.take(grads[i]);
    }
    return joined_numbers(grads, trip_.variables());
  }

 private:
  const RoundTrip& trip_;
  Tensors arguments_;
  Tensors results_;
  Tensors seeds_;
};

Breach changed_input(const RoundTrip& trip, const Run& run) {
  for (Int i = 0; i < std::ssize(trip.inputs()); ++i) {
    const Tensor& input = trip.inputs()[i];
    const Tensor& argument = run.arguments()[i];
    if (argument.shape() != input.shape()) return {{i, {}, -1, {}, 0, 0, Diagnosis::ChangesInput}};
    const StoredEntries entries(input);
    const Numbers before = entries.take(input.detach()).to_vector();
    const Numbers after = entries.take(argument.detach()).to_vector();
    if (const Int k = first_difference(after, before, 0); k >= 0) {
      return {{i, entries.index_of(k), -1, {}, after[k], before[k], Diagnosis::ChangesInput}};
    }
  }
  return {};
}

Breach differing(const Numbers& a, const Numbers& b, const std::vector<Slot>& slots,
                 bool of_outputs, double tolerance) {
  const Int k = first_difference(a, b, tolerance);
  if (k < 0) return {};
  const Place place = place_of(slots, k);
  const Shape index = place.index();
  if (of_outputs)
    return {{-1, {}, place.slot.position, index, a[k], b[k], Diagnosis::NotRepeatable}};
  return {{place.slot.position, index, -1, {}, a[k], b[k], Diagnosis::NotRepeatable}};
}

/// The Jacobian's rows come from seeds of 1, at which a backward that ignores its seed looks right.
Breach not_proportional(const RoundTrip& trip, const Run& run, double nondet_tol) {
  constexpr double factor = -2;  // Scaling by it rounds nothing.
  Numbers expected = run.gradient();
  double largest = 0;
  for (double& slope : expected) {
    slope *= factor;
    if (std::isfinite(slope)) largest = std::max(largest, std::abs(slope));
  }
  Breach breach = differing(run.gradient(factor), expected, trip.variables(), false,
                            1e-4 * largest + 3 * nondet_tol);
  if (!breach || !std::isfinite(breach->analytical + breach->numerical)) return {};
  breach->diagnosis = Diagnosis::NotProportional;
  return breach;
}

Breach misshapen_gradient(const RoundTrip& trip, const Tensors& grads) {
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    const Slot& slot = trip.variables()[i];
    const TensorType& leaf = slot.entries.type();
    const TensorType found(grads[i]);
    const bool is_some_rows = !leaf.pattern.is_sparse() && grads[i].layout() == sparse_coo;
    if ((found.pattern != leaf.pattern && !is_some_rows) || found.mask.impl() != leaf.mask.impl() ||
        found.dtype != leaf.dtype) {
      return {{slot.position, {}, -1, {}, 0, 0, Diagnosis::WrongPattern}};
    }
  }
  return {};
}

/// A function that reaches an input through a closure would pass with nothing checked.
void check_uses_arguments(const RoundTrip& trip, const Run& run, const Tensors& grads) {
  if (std::ranges::all_of(grads, &Tensor::defined)) return;
  const Tensors direct = run.gradients(trip.inputs());
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (grads[i].defined() || !direct[i].defined()) continue;
    fail<ValueError>(
        "the function uses input {} itself, and not the copy that it is given. Compute from the "
        "arguments.",
        trip.variables()[i].position);
  }
}

/// Puts NaN under the mask, and halves the absent entries until one is left that changes something.
Breach read_under_mask(const RoundTrip& trip, Int input, double tolerance) {
  const Tensor& x = trip.inputs()[input];
  const Array absent = compute::compare(CompareOp::Equal, mask_of(x), false);
  const StoredEntries hidden(wrap(raw_values(x), pattern_of(x), absent));
  const auto run_with_nan = [&](Int begin, Int end) {
    Numbers junk(hidden.size());
    std::fill(junk.begin() + begin, junk.begin() + end, NAN);
    const Array under = raw_values(hidden.rebuild(split_numbers(junk, {{input, hidden}})[0]));
    Tensors arguments = trip.copies();
    arguments[input] = wrap_like(compute::where(absent, under, raw_values(x)), x)
                           .requires_grad_(x.requires_grad());
    return Run(trip, arguments);
  };
  const Run clean = run_with_nan(0, 0);
  const Numbers expected = clean.outputs();
  const Numbers expected_gradient = clean.gradient();
  const auto change_by = [&](Int begin, Int end) {
    const Run run = run_with_nan(begin, end);
    const Breach breach = differing(run.outputs(), expected, trip.outputs(), true, tolerance);
    return breach
               ? breach
               : differing(run.gradient(), expected_gradient, trip.variables(), false, tolerance);
  };
  Int begin = 0;
  Int end = hidden.size();
  Breach breach = change_by(begin, end);
  if (!breach) return {};
  while (end - begin > 1) {
    const Int middle = begin + (end - begin) / 2;
    (change_by(begin, middle) ? end : begin) = middle;
  }
  breach->input = input;
  breach->index = hidden.index_of(begin);
  breach->diagnosis = Diagnosis::ReadsUnderMask;
  return breach;
}

}  // namespace

Breach first_breach(const RoundTrip& trip, double nondet_tol) {
  const Run run(trip, trip.copies());
  if (const Breach breach = changed_input(trip, run)) return breach;
  const Tensors grads = run.gradients(run.arguments());
  if (const Breach breach = changed_input(trip, run)) return breach;
  if (const Breach breach = misshapen_gradient(trip, grads)) return breach;
  check_uses_arguments(trip, run, grads);

  const Run again(trip, trip.copies());
  if (const Breach breach =
          differing(again.outputs(), run.outputs(), trip.outputs(), true, nondet_tol))
    return breach;
  // The second pass through one graph, against the first through another.
  if (const Breach breach =
          differing(run.gradient(), again.gradient(), trip.variables(), false, nondet_tol))
    return breach;
  if (const Breach breach = not_proportional(trip, run, nondet_tol)) return breach;
  for (Int i = 0; i < std::ssize(trip.inputs()); ++i) {
    const Tensor& x = trip.inputs()[i];
    if (!x.is_masked() || !is_floating_point(x.dtype())) continue;
    if (const Breach breach = read_under_mask(trip, i, nondet_tol)) return breach;
  }
  return {};
}

}  // namespace sievegrad::detail
