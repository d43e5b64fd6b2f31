#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/dependencies.h>
#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangent_level.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/repeated_draws.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/coloured_jacobian.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/sparse_derivatives.h>
#include <sievegrad/pattern/detail/keys.h>

#include <numeric>

#include "variables.h"

namespace sievegrad::detail {

/// A pattern, and how its entries are computed.
struct ColouredJacobian::Plan {
  /// One call of the function with a batch of tangents, or one backward pass.
  struct Pass {
    bool is_by_row = false;
    Int first_colour = 0;
    Int colours = 1;
    IndexMap entries{};  ///< Takes this pass's entries from its result.
  };

  /// For each colour of a pass, 1 at the rows or columns that have it, along the last dimension.
  Array seeds_of(const Pass& pass, DType dtype) const {
    if (!pass.is_by_row && only_seeds.defined()) return compute::cast(only_seeds, dtype);
    const Array& colours = pass.is_by_row ? row_colours : column_colours;
    const Array own = compute::iota(pass.colours, colours.device()) + pass.first_colour;
    return compute::cast(prim::compare(CompareOp::Equal, colours, compute::cast(own, int32)),
                         dtype);
  }

  std::uint64_t fingerprint = 0;
  Pattern pattern;
  Int colours = 0;
  Array column_colours;      ///< [columns, 1]
  Array row_colours;         ///< [rows, 1]
  std::vector<Pass> passes;  ///< Those by column come first.
  IndexMap order;            ///< Puts the passes' entries in the pattern's order.
  Array only_seeds;          ///< Kept where one pass takes all columns.
  /// Whether the latest call depended on leaves of the caller's. The next most likely does too.
  mutable std::atomic<bool> had_parameters = false;
};

namespace {

using JacobianPlan = ColouredJacobian::Plan;

/// A call of the function takes a batch of this many tangents, so that its memory stays a small
/// multiple of the function's own. A small function takes more, up to that many elements in all.
constexpr Int usual_tangent_batch = 16;
constexpr Int small_tangent_elements = Int{1} << 22;

/// One call of the function, or of its gradient, on variables of its own.
class Evaluation {
 public:
  Evaluation(const Tensor& x, bool create_graph)
      : variables_({x}, create_graph),
        x_(raw_values(variables_.tensors()[0])),
        edge_(edge_of(x_)) {}

  /// Returns the fingerprint of the result. The levels that are open by now see the call too.
  std::uint64_t run(const ColouredJacobian::Function& function, bool is_hessian) {
    const FingerprintLevel fingerprints(x_);
    Tensor result = [&] {
      const ErrorScope users_code("");
      return function(variables_.tensors()[0]);
    }();
    if (is_hessian) result = gradient_of_scalar(result, variables_.tensors(), true)[0];
    y_ = filled(result);
    return fingerprints.fingerprint_of(y_);
  }

  const Array& x() const { return x_; }
  const Array& y() const { return y_; }
  bool leads_outside() const { return variables_.leads_outside(y_); }

  /// Undefined where it is zero.
  Array gradient(const Array& seed, bool create_graph) const {
    if (!requires_grad(y_)) return {};
    const WithoutAutocast as_in_forward;
    const BackwardPass pass{
        {edge_of(y_)}, {compute::reshape(seed, y_.shape())}, true, create_graph};
    return whole(run_grad(pass, {edge_})[0]);
  }

 private:
  /// The function's work arrays would otherwise require grad from now on, and their graph grow.
  TemporaryWrites to_work_arrays_;
  Variables variables_;
  Array x_;
  Edge edge_;
  Array y_;
};

/// Lists the passes, and where each finds its entries. `width` is the most colours of one.
void plan_passes(const SparseRows& rows, const Colouring& colouring, Int width, Device device,
                 JacobianPlan& plan) {
  for (Int first = 0; first < colouring.columns.count; first += width) {
    plan.passes.push_back({false, first, std::min(width, colouring.columns.count - first)});
  }
  const Int by_column = std::ssize(plan.passes);
  for (Int colour = 0; colour < colouring.rows.count; ++colour)
    plan.passes.push_back({true, colour});
  const auto for_each_entry = [&](const auto& visit) {
    for (Int i = 0; i < rows.rows(); ++i) {
      for (const std::int32_t j : rows.row(i)) {
        const auto [is_by_row, colour, position] = colouring.source_of(i, j);
        const Int pass = is_by_row ? by_column + colour : by_column == 1 ? 0 : colour / width;
        const JacobianPlan::Pass& own = plan.passes[pass];
        visit(pass, position * own.colours + colour - own.first_colour);
      }
    }
  };
  const Int count = std::ssize(rows.indices);
  const bool is_mixed = plan.passes.size() > 1;
  std::vector<Int> ends(plan.passes.size() + 1);
  if (is_mixed) for_each_entry([&](Int pass, Int /*source*/) { ++ends[pass + 1]; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const Array sources = compute::empty(count, int64, cpu);
  const Array order = compute::empty(is_mixed ? count : 0, int64, cpu);
  Int* const source_list = sources.view().as<Int>();
  Int* next_place = order.view().as<Int>();
  for_each_entry([&](Int pass, Int source) {
    if (is_mixed) *next_place++ = ends[pass];
    source_list[ends[pass]++] = source;
  });
  using enum IndexMap::Sources;
  const auto as_map = [&](const Array& list, Int size, IndexMap::Sources kind) {
    return IndexMap(
        compute::transfer(compute::cast(list, size <= INT32_MAX ? int32 : int64), device), size,
        kind);
  };
  if (is_mixed) plan.order = as_map(order, count, Distinct);
  Int start = 0;
  for (std::size_t p = 0; p < plan.passes.size(); start = ends[p++]) {
    JacobianPlan::Pass& pass = plan.passes[p];
    pass.entries = as_map(sources.sliced(0, start, ends[p] - start),
                          pass.is_by_row ? rows.columns : rows.rows() * pass.colours,
                          colouring.kind == Colouring::Kind::Symmetric ? MayRepeat : Distinct);
  }
}

std::shared_ptr<const JacobianPlan> new_plan(const ColouredJacobian::Function& function,
                                             const Tensor& x, bool is_hessian) {
  const Device device = x.device();
  check_has_values(device);
  const GradModeGuard recording(true);
  auto plan = std::make_shared<JacobianPlan>();
  SparseRows rows;
  Int width = 1;
  bool prefers_rows = false;
  {
    Evaluation evaluation(x, true);
    DependencyLevel dependencies(evaluation.x());
    plan->fingerprint = evaluation.run(function, is_hessian);
    if (evaluation.y().numel() > INT32_MAX) {
      fail<ValueError>("takes at most {} outputs, not {}.", INT32_MAX, evaluation.y().numel());
    }
    rows = dependencies.pattern_of(evaluation.y());
    width = std::max(usual_tangent_batch, small_tangent_elements / (dependencies.elements() + 1));
    plan->had_parameters = !x.requires_grad() && evaluation.leads_outside();
    // A backward pass can call any rule of the user's, and forward mode only a differentiable one.
    prefers_rows = dependencies.met_users_gradient_rule();
  }
  if (is_hessian) rows = symmetric_part(rows);
  const Colouring colouring =
      is_hessian ? colour_hessian(rows) : colour_jacobian(rows, prefers_rows);
  const auto column_of = [&](const Colours& colours) {
    return compute::from_host(colours.of.data(), {std::ssize(colours.of), 1}, int32, device);
  };
  plan->colours = colouring.count();
  plan->column_colours = column_of(colouring.columns);
  if (colouring.rows.count > 0) plan->row_colours = column_of(colouring.rows);
  plan->pattern = pattern_from_rows(
      compute::from_host(rows.offsets.data(), std::ssize(rows.offsets), int64, device),
      compute::from_host(rows.indices.data(), std::ssize(rows.indices), int32, device),
      {sparse_csr, {rows.rows(), rows.columns}});
  plan_passes(rows, colouring, width, device, *plan);
  if (colouring.columns.count > 0 && colouring.columns.count <= width) {
    plan->only_seeds = plan->seeds_of(plan->passes[0], x.dtype());
  }
  return plan;
}

/// The values of the matrix, or nothing if the function has taken another way than the plan's.
/// `function` draws the same random numbers at each call.
Array planned_values(const JacobianPlan& plan, const ColouredJacobian::Function& function,
                     const Tensor& x, bool is_hessian) {
  const bool create_graph = is_grad_enabled();
  const GradModeGuard recording(true);
  // Recording keeps every batch of tangents, so it is for matrices that someone differentiates.
  bool is_recorded =
      create_graph && (x.requires_grad() || plan.had_parameters || is_any_level_open());
  std::optional<Evaluation> latest;
  Arrays parts;
  bool leads_outside = false;
  // The backward passes use the graph of the last call, and may need one for that alone.
  for (std::size_t p = 0; p < plan.passes.size() || !latest;) {
    const JacobianPlan::Pass* pass = p < plan.passes.size() ? &plan.passes[p] : nullptr;
    const bool is_by_column = pass != nullptr && !pass->is_by_row;
    Array result;
    if (is_by_column || !latest) {
      latest.emplace(x, create_graph);
      TangentLevel level({.follows_grad_mode = true, .is_recorded = is_recorded},
                         is_by_column ? pass->colours : 0);
      if (is_by_column) {
        level.set_tangent(latest->x(),
                          compute::reshape(plan.seeds_of(*pass, x.dtype()),
                                           joined(latest->x().shape(), pass->colours)));
      }
      if (latest->run(function, is_hessian) != plan.fingerprint) return {};
      result = level.tangent_of(latest->y());
      leads_outside = latest->leads_outside();
      if (create_graph) plan.had_parameters = leads_outside && !x.requires_grad();
      const bool lacks_graph =
          leads_outside && !std::exchange(is_recorded, is_recorded || leads_outside);
      if (pass == nullptr) break;
      if (lacks_graph && is_by_column) continue;
    }
    if (!is_by_column)
      result = latest->gradient(plan.seeds_of(*pass, latest->y().dtype()), is_recorded);
    const Array entries =
        result.defined()
            ? prim::gather_reshaped(result, result.numel(), pass->entries)
            : compute::zeros(pass->entries.sources().shape(), x.dtype(), latest->y().device());
    parts.push_back(prim::transfer(prim::cast(entries, x.dtype()), x.device()));
    ++p;
  }
  if (parts.empty()) return compute::zeros(0, x.dtype(), x.device());
  const Array values =
      parts.size() == 1 ? parts[0] : prim::gather(prim::concat(parts, 0), plan.order);
  return leads_outside ? values : without_graph(values);
}

}  // namespace

ColouredJacobian::ColouredJacobian(const Function& function, const Tensor& x, bool is_hessian)
    : is_hessian_(is_hessian) {
  refuse_in_trace(name(), Escape::Gradient);
  const ErrorScope scope(name());
  plan_ = new_plan(function, x, is_hessian);
}

std::shared_ptr<const JacobianPlan> ColouredJacobian::plan() const {
  const std::lock_guard lock(mutex_);
  return plan_;
}

Tensor ColouredJacobian::at(const Function& function, const Tensor& x) {
  refuse_in_trace(name(), Escape::Gradient);
  const ErrorScope scope(name());
  std::shared_ptr<const Plan> own = plan();
  if (value_count(x) != own->pattern.columns() || x.device() != own->pattern.device()) {
    fail<ValueError>("was made for {} unknowns on {}, but received {} on {}. Make another.",
                     own->pattern.columns(), own->pattern.device(), value_count(x), x.device());
  }
  std::vector<RandomKey> draws;
  const auto repeatable = [&](const Tensor& at) {
    const RepeatedDraws same_numbers(draws);
    return function(at);
  };
  Array values = planned_values(*own, repeatable, x, is_hessian_);
  if (!values.defined()) {
    own = new_plan(repeatable, x, is_hessian_);
    values = planned_values(*own, repeatable, x, is_hessian_);
    const std::lock_guard lock(mutex_);
    plan_ = own;
  }
  if (!values.defined()) {
    fail<AutogradError>(
        "the function took other steps or indices in two calls at one point, so no pattern holds. "
        "Make it depend on its argument, and on nothing that it changes itself.");
  }
  return wrap(values, own->pattern);
}

Tensor ColouredJacobian::pattern() const {
  const Pattern own = plan()->pattern;
  return wrap(compute::full(own.stored(), true, boolean, own.device()), own);
}

std::int64_t ColouredJacobian::colours() const { return plan()->colours; }

}  // namespace sievegrad::detail

namespace sievegrad::autograd {

SparseJacobian::SparseJacobian(std::function<Tensor(const Tensor&)> function, const Tensor& x)
    : SparseJacobian(std::move(function), x, false) {}

SparseJacobian::SparseJacobian(std::function<Tensor(const Tensor&)> function, const Tensor& x,
                               bool is_hessian)
    : function_(std::move(function)),
      jacobian_(std::make_shared<detail::ColouredJacobian>(function_, x, is_hessian)) {}

Tensor SparseJacobian::operator()(const Tensor& x) const { return jacobian_->at(function_, x); }

Tensor SparseJacobian::pattern() const { return jacobian_->pattern(); }

std::int64_t SparseJacobian::colors() const { return jacobian_->colours(); }

}  // namespace sievegrad::autograd
