// Between steps the history lies on the parameters' patterns, like any optimizer's state, so it is
// saved and follows rewiring as theirs does. Within a step it is a list of flat vectors.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/optim/detail/lbfgs_step.h>
#include <sievegrad/optim/detail/steps.h>
#include <sievegrad/sparse/detail/product_observer.h>

#include <algorithm>
#include <deque>

#include "line_search.h"

namespace sievegrad::detail {
namespace {

double inner_product(const Array& a, const Array& b) {
  return compute::item(compute::reduce(ReduceOp::Sum, a * b, 0)).to_double();
}

/// The sum or the largest of a vector's magnitudes.
double reduced_magnitude(ReduceOp op, const Array& x) {
  if (x.numel() == 0) return 0;
  return compute::item(compute::reduce(op, compute::unary(UnaryOp::Abs, x), 0)).to_double();
}

/// The stored values of all parameters as one vector, with zeros at the absent ones.
class ParameterVector {
 public:
  explicit ParameterVector(const Tensors& params) : params_(params) {
    check_inputs(std::vector<Input>(params.begin(), params.end()));
    for (const Tensor& param : params) {
      check_floating(param);
      dtype_ = promote_types(dtype_, param.dtype());
      types_.emplace_back(pattern_of(param), raw_values(param).shape());
    }
  }

  /// Joins a tensor on each parameter's pattern. An undefined one counts as zeros.
  Array joined(const std::function<Tensor(std::size_t)>& part_of) const {
    std::vector<Array> parts;
    for (std::size_t i = 0; i < params_.size(); ++i) {
      const Tensor& param = params_[i];
      if (pattern_of(param) != types_[i].first || raw_values(param).shape() != types_[i].second)
        fail<ValueError>("LBFGS: the closure changed a pattern or a shape. Do that between steps.");
      const Tensor part = part_of(i);
      const Array values =
          part.defined()
              ? selected(mask_of(param), raw_values(param.is_sparse() ? part : part.to_dense()))
              : compute::zeros(types_[i].second, dtype_, param.device());
      parts.push_back(compute::reshape(compute::cast(values, dtype_), values.numel()));
    }
    return compute::concat(parts, 0);
  }
  Array values() const {
    return joined([&](std::size_t i) { return params_[i]; });
  }
  Array gradient() const {
    return joined([&](std::size_t i) {
      refuse_tangents(params_[i]);
      return params_[i].grad();
    });
  }

  /// The reverse of `joined`, as plain tensors on the vector's memory.
  Tensors split(const Array& vector) const {
    Tensors parts;
    Int start = 0;
    for (const auto& [pattern, shape] : types_) {
      const Int count = checked_numel(shape);
      parts.push_back(wrap(compute::reshape(vector.sliced(0, start, count), shape), pattern));
      start += count;
    }
    return parts;
  }
  void assign(const Array& vector) const {
    const Tensors parts = split(vector);
    for (std::size_t i = 0; i < params_.size(); ++i) {
      const Tensor& param = params_[i];
      param.copy_(wrap_like(compute::cast(values_of(parts[i]), param.dtype()), param));
    }
  }

 private:
  const Tensors& params_;
  DType dtype_ = float32;
  std::vector<std::pair<Pattern, Shape>> types_;  ///< Of the values, when the step began.
};

std::string history_key(char letter, std::size_t number) { return letter + std::to_string(number); }

std::size_t pairs_in(const optim::State& state) {
  std::size_t count = 0;
  while (state.tensors.contains(history_key('s', count))) ++count;
  return count;
}

/// Past steps s and their changes y of the gradient, which stand for the inverse of the Hessian.
class CurvatureHistory {
 public:
  explicit CurvatureHistory(Int capacity) : capacity_(capacity) {}

  /// A pair without positive curvature is left out, so that every direction descends.
  void add(const Array& s, const Array& y) {
    const double curvature = inner_product(y, s);
    if (!(curvature > 1e-10)) return;
    if (std::ssize(pairs_) == capacity_) pairs_.pop_front();
    pairs_.push_back({s, y, curvature});
  }

  /// -H^-1 g, by the two-loop recursion.
  Array direction(const Array& gradient) const {
    Array d = -gradient;
    if (pairs_.empty()) return d;
    std::vector<double> shares(pairs_.size());
    for (std::size_t i = pairs_.size(); i-- > 0;) {
      shares[i] = inner_product(pairs_[i].s, d) / pairs_[i].curvature;
      d = d - pairs_[i].y * shares[i];
    }
    d = d * (pairs_.back().curvature / inner_product(pairs_.back().y, pairs_.back().y));
    for (std::size_t i = 0; i < pairs_.size(); ++i)
      d = d + pairs_[i].s * (shares[i] - inner_product(pairs_[i].y, d) / pairs_[i].curvature);
    return d;
  }

  std::map<std::string, Array> named_vectors() const {
    std::map<std::string, Array> named;
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      named[history_key('s', i)] = pairs_[i].s;
      named[history_key('y', i)] = pairs_[i].y;
    }
    return named;
  }

 private:
  struct Pair {
    Array s, y;
    double curvature;  ///< y . s
  };

  Int capacity_;
  std::deque<Pair> pairs_;
};

class LBFGSRun {
 public:
  LBFGSRun(const Tensors& params, std::span<optim::State* const> states,
           const optim::LBFGSOptions& options, const std::function<double()>& evaluate)
      : vector_(params),
        states_(states),
        options_(options),
        evaluate_(evaluate),
        history_(options.history_size),
        saved_pairs_(pairs_in(*states[0])),
        iterations_(states[0]->step) {
    if (iterations_ == 0) return;
    const auto saved = [&](const std::string& name) {
      return vector_.joined([&](std::size_t i) { return states[i]->tensors.at(name); });
    };
    for (std::size_t i = 0; i < saved_pairs_; ++i)
      history_.add(saved(history_key('s', i)), saved(history_key('y', i)));
    last_step_ = saved("last_step");
    last_gradient_ = saved("last_grad");
  }

  void iterate() {
    const Int most_evaluations =
        options_.max_eval.value_or(options_.max_iter + options_.max_iter / 4);
    LinePoint here = evaluated();
    for (Int left = options_.max_iter; left > 0 && !is_stationary(here); --left) {
      check_interrupt();
      const Array direction = next_direction(here.gradient);
      // The first direction has no scale yet, so that step is held to a 1-norm of lr.
      double length = options_.lr;
      if (iterations_ == 1)
        length *= std::min(1.0, 1 / reduced_magnitude(ReduceOp::Sum, here.gradient));
      const LinePoint start{0, here.loss, inner_product(here.gradient, direction), here.gradient};
      if (start.slope > -options_.tolerance_change) return;

      const Array origin = vector_.values();
      if (options_.line_search_fn == optim::LineSearch::StrongWolfe) {
        here = searched(origin, direction, start, length, most_evaluations - evaluations_);
        length = here.length;
      }
      last_step_ = direction * length;
      vector_.assign(origin + last_step_);
      if (left == 1) return;
      if (options_.line_search_fn == optim::LineSearch::None) here = evaluated();
      if (evaluations_ >= most_evaluations ||
          reduced_magnitude(ReduceOp::Max, last_step_) <= options_.tolerance_change ||
          std::abs(here.loss - start.loss) < options_.tolerance_change)
        return;
    }
  }

  void save() const {
    if (iterations_ == 0) return;
    std::map<std::string, Array> vectors = history_.named_vectors();
    vectors["last_step"] = last_step_;
    vectors["last_grad"] = last_gradient_;
    for (optim::State* state : states_) {
      state->step = iterations_;
      for (std::size_t i = 0; i < saved_pairs_; ++i) {
        state->tensors.erase(history_key('s', i));
        state->tensors.erase(history_key('y', i));
      }
    }
    for (const auto& [name, vector] : vectors) {
      const Tensors parts = vector_.split(vector);
      for (std::size_t i = 0; i < parts.size(); ++i) states_[i]->tensors[name] = parts[i];
    }
  }

 private:
  LinePoint evaluated() {
    const double sign = options_.maximize ? -1 : 1;
    const double loss = [&] {
      const GradModeGuard recording(true);
      return evaluate_();
    }();
    ++evaluations_;
    return {0, sign * loss, 0, vector_.gradient() * sign};
  }

  bool is_stationary(const LinePoint& point) const {
    return reduced_magnitude(ReduceOp::Max, point.gradient) <= options_.tolerance_grad;
  }

  /// Begins an iteration, which has taken no step yet.
  Array next_direction(const Array& gradient) {
    if (iterations_ > 0) history_.add(last_step_, gradient - last_gradient_);
    last_gradient_ = gradient;
    last_step_ = compute::zeros(gradient.shape(), gradient.dtype(), gradient.device());
    ++iterations_;
    return history_.direction(gradient);
  }

  LinePoint searched(const Array& origin, const Array& direction, const LinePoint& start,
                     double first_length, Int retries) {
    const auto point_at = [&](double length) {
      vector_.assign(origin + direction * length);
      const LinePoint point = evaluated();
      return LinePoint{length, point.loss, inner_product(point.gradient, direction),
                       point.gradient};
    };
    try {
      return strong_wolfe_search(point_at, start, first_length,
                                 reduced_magnitude(ReduceOp::Max, direction), retries);
    } catch (const std::exception&) {
      vector_.assign(origin);  // A trial point may be far worse than the last accepted one.
      throw;
    }
  }

  ParameterVector vector_;
  std::span<optim::State* const> states_;
  const optim::LBFGSOptions& options_;
  const std::function<double()>& evaluate_;
  CurvatureHistory history_;
  std::size_t saved_pairs_;
  Int iterations_;  ///< Of all steps so far.
  Int evaluations_ = 0;
  Array last_step_, last_gradient_;
};

}  // namespace

void check_lbfgs(const optim::LBFGSOptions& options, std::size_t group_count) {
  const ErrorScope scope("LBFGS");
  if (group_count != 1)
    fail<ValueError>("takes one group of parameters, not {}. Put them in one list.", group_count);
  check_at_least("lr", options.lr, 0);
  check_at_least("max_iter", options.max_iter, 0);
  check_at_least("max_eval", options.max_eval.value_or(0), 0);
  check_at_least("history_size", options.history_size, 1);
  if (std::isnan(options.tolerance_grad) || std::isnan(options.tolerance_change))
    fail<ValueError>("a tolerance is NaN, but must be a number.");
}

void check_lbfgs_states(std::span<optim::State* const> states) {
  const ErrorScope scope("LBFGS");
  std::vector<std::string> names;
  if (states[0]->step > 0) names = {"last_step", "last_grad"};
  for (std::size_t i = 0, count = pairs_in(*states[0]); i < count; ++i)
    names.insert(names.end(), {history_key('s', i), history_key('y', i)});
  for (const optim::State* state : states) {
    const auto is_saved = [&](const std::string& name) { return state->tensors.contains(name); };
    if (state->step != states[0]->step || pairs_in(*state) != pairs_in(*states[0]) ||
        !std::ranges::all_of(names, is_saved) || (state->step == 0 && !state->tensors.empty())) {
      fail<ValueError>(
          "the state is not whole, or of another kind of optimizer, or a parameter has changed its "
          "shape. Clear the state of all parameters.");
    }
  }
}

void lbfgs_step(const Tensors& params, std::span<optim::State* const> states,
                const optim::LBFGSOptions& options, const std::function<double()>& evaluate) {
  const NoGradGuard no_grad;
  if (params.empty()) fail<ValueError>("LBFGS: the optimizer has no parameters.");
  if (params[0].device().is_meta())
    fail<DeviceError>("LBFGS: its steps depend on values, which the meta device does not hold.");
  check_lbfgs_states(states);
  for (std::size_t i = 0; i < params.size(); ++i) {
    note_step_settings(params[i],
                       std::array{options.lr, 0.0, static_cast<double>(states[i]->step)});
    carry_state(*states[i], params[i]);
  }
  LBFGSRun run(params, states, options, evaluate);
  try {
    run.iterate();
  } catch (const std::exception&) {
    run.save();
    throw;
  }
  run.save();
  for (const Tensor& param : params) update_observers(param);
}

}  // namespace sievegrad::detail
