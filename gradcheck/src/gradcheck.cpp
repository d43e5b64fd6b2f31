#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/creation.h>

#include <cmath>

#include "stages.h"

namespace sievegrad {

using namespace detail;
using namespace autograd;

namespace {

constexpr Int largest_jacobian = Int{1} << 26;
/// Full mode calls the function a few times for each variable, and backward once for each output.
constexpr Int most_calls_by_default = 2000;

Tolerances tolerances_for(const RoundTrip& trip, const GradcheckOptions& options) {
  bool is_single = false;
  for (const auto& [role, slots] :
       {std::pair("input", &trip.variables()), std::pair("output", &trip.outputs())}) {
    for (const auto& [position, entries] : *slots) {
      const DType dtype = entries.type().dtype;
      if (dtype != float64 && dtype != float32) {
        fail<DTypeError>("{} {} is {}, too coarse for finite differences. Use float64.", role,
                         position, dtype);
      }
      is_single = is_single || dtype == float32;
    }
  }
  const Tolerances tolerances{epsilon_of(is_single ? float32 : float64),
                              options.eps.value_or(is_single ? 1e-3 : 1e-6), options.atol,
                              options.rtol.value_or(is_single ? 2e-2 : 1e-3)};
  if (!(tolerances.eps > 0 && tolerances.eps <= 1 && tolerances.atol >= 0 && tolerances.rtol >= 0 &&
        options.nondet_tol >= 0)) {
    fail<ValueError>("eps must be above 0 and at most 1, and the tolerances at least 0.");
  }
  return tolerances;
}

bool takes_fast_mode(Int variables, Int outputs, const GradcheckOptions& options) {
  if (variables == 0 || outputs == 0) {
    fail<ValueError>(
        "there is nothing to check: the inputs that require grad store {} entries, and the "
        "floating outputs {}.",
        variables, outputs);
  }
  const bool fast = options.fast_mode.value_or(2 * variables + outputs > most_calls_by_default);
  if (!fast && outputs > largest_jacobian / variables) {
    fail<ValueError>("a Jacobian of {} by {} is above the limit of {} entries. Use fast mode.",
                     outputs, variables, largest_jacobian);
  }
  return fast;
}

void compare(const RoundTrip& trip, const Tolerances& tolerances, const GradcheckOptions& options,
             GradcheckReport& report) {
  const FlatFunction f(trip, tolerances, joined_numbers(trip.vectors(), trip.variables()));
  if (std::ranges::none_of(f.value(), [](double y) { return std::isfinite(y); })) {
    fail<ValueError>("there is nothing to check: the function is not finite at these inputs.");
  }
  Findings findings{report};
  if (report.fast_mode) {
    check_by_probes(f, options.seed, findings);
  } else {
    check_fully(f, findings);
  }
  report.checked = std::ssize(f.point()) * std::ssize(f.value());
  report.failures = diagnosed(f, findings.mismatches);
  if (!options.check_forward_ad || !report.failures.empty()) return;
  // An entry that is judged a second time must not be counted twice.
  GradcheckReport forward;
  Findings of_tangents{report.undecided == 0 ? report : forward};
  const Int kinks = report.kinks;
  check_forward_mode(f, options.seed, of_tangents);
  report.kinks = kinks;
  report.failures = diagnosed(f, of_tangents.mismatches);
  for (GradcheckFailure& failure : report.failures) failure.diagnosis = Diagnosis::ForwardMode;
}

Tensors tracked(const Tensors& tensors) {
  Tensors kept;
  std::ranges::copy_if(tensors, std::back_inserter(kept),
                       [](const Tensor& x) { return x.defined() && x.requires_grad(); });
  return kept;
}

Tensors weights_for(const Tensors& outputs, const Tensors& given, std::uint64_t seed) {
  if (!given.empty() && given.size() != outputs.size()) {
    fail<ValueError>("received {} grad_outputs for {} outputs that require grad.", given.size(),
                     outputs.size());
  }
  Tensors weights;
  for (const Tensor& y : outputs) {
    // A key of its own, so that checking leaves the user's random numbers alone.
    const Array values = given.empty()
                             ? compute::random(Distribution::Normal, {seed, ~weights.size()},
                                               raw_values(y).shape(), y.dtype(), y.device())
                             : project_gradient(given[weights.size()].detach(), y, "a grad_output");
    weights.push_back(wrap_like(values.alias(), y).requires_grad_());
  }
  return weights;
}

}  // namespace

GradcheckReport autograd::gradcheck(const CheckedFunction& function, const Tensors& inputs,
                                    const GradcheckOptions& options) {
  const ErrorScope scope("gradcheck");
  const GradModeGuard recording(true);
  const RoundTrip trip(function, options.masked ? inputs : with_stored_zeros(inputs));
  const Tolerances tolerances = tolerances_for(trip, options);
  GradcheckReport report{.fast_mode = takes_fast_mode(total_size(trip.variables()),
                                                      total_size(trip.outputs()), options),
                         .allows_undecided = options.allow_undecided};
  for (const Tensor& x : trip.inputs()) report.inputs.push_back(x.detach());
  if (const auto breach = first_breach(trip, options.nondet_tol)) {
    report.failures.push_back(*breach);
  } else {
    compare(trip, tolerances, options, report);
  }
  report.verdict = !report.failures.empty() ? Verdict::Failed
                   : report.undecided > 0   ? Verdict::Undecided
                                            : Verdict::Passed;
  if (!report && options.raise_exception) fail<GradcheckError>("{}", to_string(report));
  return report;
}

GradcheckReport autograd::gradgradcheck(const CheckedFunction& function, const Tensors& inputs,
                                        const GradcheckOptions& options) {
  const ErrorScope scope("gradgradcheck");
  const GradModeGuard recording(true);
  Tensors extended = options.masked ? inputs : with_stored_zeros(inputs);
  const RoundTrip trip(function, extended);
  for (const Tensor& weight :
       weights_for(tracked(trip.call(trip.copies())), options.grad_outputs, options.seed)) {
    extended.push_back(weight);
  }
  if (extended.size() == inputs.size())
    fail<ValueError>("there is nothing to check: no output requires grad.");
  const auto gradient = [&](const Tensors& all) {
    const auto split = all.begin() + std::ssize(inputs);
    const Tensors arguments(all.begin(), split);
    const Tensors variables = tracked(arguments);
    Tensors grads =
        pull_back(tracked(function(arguments)), Tensors(split, all.end()), variables, true);
    if (std::ranges::none_of(grads, &Tensor::defined)) {
      fail<ValueError>("there is nothing to check: no gradient reaches the function's arguments.");
    }
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined()) grads[i] = zeros_like(variables[i]);
    }
    return grads;
  };
  GradcheckOptions on_stored = options;
  on_stored.masked = true;
  return gradcheck(gradient, extended, on_stored);
}

StridedForm autograd::to_strided_form(const CheckedFunction& function, const Tensors& inputs,
                                      bool masked) {
  const ErrorScope scope("to_strided_form");
  const GradModeGuard recording(true);
  const RoundTrip trip(function, masked ? inputs : with_stored_zeros(inputs));
  return {trip, trip.vectors()};
}

sparse::Checker sparse::as_sparse_gradcheck(Checker check, bool masked) {
  return
      [check = std::move(check), masked](const CheckedFunction& function, const Tensors& inputs) {
        const StridedForm form = to_strided_form(function, inputs, masked);
        return check(form.function, form.inputs);
      };
}

}  // namespace sievegrad
