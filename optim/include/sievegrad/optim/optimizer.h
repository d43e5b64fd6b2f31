#pragma once

// Optimizers, with PyTorch's formulas on the stored values of parameters in any layout.

#include <sievegrad/ops/autograd.h>

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sievegrad::detail {
struct UpdateRule;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::optim {

/// Parameters that share a learning rate and a weight decay.
struct ParamGroup {
  Tensors params;
  double lr = 0;
  double weight_decay = 0;
  /// `lr` as the first schedule saw it.
  std::optional<double> initial_lr{};
};

/// A new group's settings. One that is unset is the optimizer's own.
struct GroupOptions {
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
};

/// What an optimizer remembers of one parameter. Every tensor lies on the parameter's pattern, so
/// state is as small as the stored values. The built-in optimizers flush subnormal state to zero.
struct State {
  std::int64_t step = 0;  ///< Updates so far.
  std::map<std::string, Tensor> tensors{};
  /// For each entry, `step` at the time it was grown, as int32. Undefined until one is.
  Tensor growth_step{};
};

/// Options under their names in Python. A checkpoint holds them, so that it is not restored into
/// an optimizer or a schedule that would go on differently.
using Settings =
    std::map<std::string, std::variant<bool, std::int64_t, double, std::vector<double>>>;
/// The names of the tensors in a `State`. Unset: any.
using StateNames = std::optional<std::vector<std::string>>;

/// Moves state onto the parameter's present pattern, dtype and device. Entries that stay keep their
/// state, and new ones start from zero.
void carry_state(State& state, const Tensor& param);

/// The base of optimizers: override `update`.
///
/// The built-in ones treat a row-sparse gradient, from `embedding`, as its dense form. Plain SGD
/// and Adagrad without weight decay then leave the other rows as they are, and so cost only the
/// rows touched. SparseAdam skips them by design.
///
/// They step a float16 or bfloat16 parameter through a float32 copy, the state "master", so that
/// steps too small for the parameter's precision add up. You may overwrite the parameter: at the
/// next step, each entry that differs from its rounded master value replaces that value.
class Optimizer {
 public:
  Optimizer(const Tensors& params, double lr, double weight_decay = 0);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient.
  void step();
  /// Clears the gradients.
  void zero_grad();
  /// `carry_state` for every parameter. `step` does it too; calling it frees old patterns sooner.
  virtual void follow_patterns();

  /// Adds parameters with a learning rate and a weight decay of their own.
  void add_param_group(const Tensors& params, const GroupOptions& options = {});
  /// The groups, whose settings may be changed between steps.
  std::deque<ParamGroup>& param_groups() { return groups_; }
  const std::deque<ParamGroup>& param_groups() const { return groups_; }
  /// What is remembered of one of this optimizer's parameters.
  State& state(const Tensor& param);

  /// The options that are not in the groups.
  virtual Settings settings() const { return {}; }
  /// The tensors that a step leaves in the state, besides "master". Unset: any.
  virtual StateNames state_names() const { return {}; }
  /// Sets the momentum, or the first beta, for all groups. It throws if there is neither.
  virtual void set_momentum(double momentum);

 protected:
  /// One parameter's step, in no-grad mode. `state.step` counts the steps before this one.
  virtual void update(const Tensor& param, State& state, const ParamGroup& group) = 0;

 private:
  struct Entry {
    Tensor param;
    State state;
  };

  double lr_;
  double weight_decay_;
  std::deque<ParamGroup> groups_;
  std::map<const void*, Entry> entries_;
};

/// The base of the optimizers below, whose update rules are those that Python's classes call.
class BuiltInOptimizer : public Optimizer {
 public:
  Settings settings() const override { return settings_; }
  StateNames state_names() const override;
  void set_momentum(double momentum) override;

 protected:
  BuiltInOptimizer(const Tensors& params, double lr, double weight_decay, std::string_view rule,
                   Settings settings);
  void update(const Tensor& param, State& state, const ParamGroup& group) override;

 private:
  std::string rule_name_;
  Settings settings_;
  std::shared_ptr<const detail::UpdateRule> rule_;
};

/// Options of `SGD`.
struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// g += weight_decay p; b = momentum b + (1 - dampening) g, starting as g; p -= lr b, or with
/// Nesterov p -= lr (g + momentum b). State: "momentum_buffer".
class SGD : public BuiltInOptimizer {
 public:
  explicit SGD(const Tensors& params, const SGDOptions& options = {});
};

/// The decay rates of Adam's first and second moments.
struct Betas {
  double first = 0.9;
  double second = 0.999;
};

/// Options of `Adam`.
struct AdamOptions {
  double lr = 1e-3;
  Betas betas{};
  double eps = 1e-8;
  double weight_decay = 0;
  /// Use the largest v so far, the state "max_exp_avg_sq".
  bool amsgrad = false;
};

/// p -= lr m / (sqrt(v) + eps), for the bias-corrected moments of g + weight_decay p. The
/// correction counts an entry's own steps, so a regrown one starts like a new parameter. State:
/// "exp_avg" and "exp_avg_sq".
class Adam : public BuiltInOptimizer {
 public:
  explicit Adam(const Tensors& params, const AdamOptions& options = {});

 protected:
  Adam(const Tensors& params, const AdamOptions& options, bool decoupled_weight_decay);
};

/// Options of `AdamW`.
struct AdamWOptions {
  double lr = 1e-3;
  Betas betas{};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

/// Adam on g alone, after p *= 1 - lr weight_decay.
class AdamW : public Adam {
 public:
  explicit AdamW(const Tensors& params, const AdamWOptions& options = {});
};

/// Options of `SparseAdam`.
struct SparseAdamOptions {
  double lr = 1e-3;
  Betas betas{};
  double eps = 1e-8;
};

/// Adam on the entries that the gradient stores, with eps added before the bias correction. The
/// others, and their moments, stay as they are.
class SparseAdam : public BuiltInOptimizer {
 public:
  explicit SparseAdam(const Tensors& params, const SparseAdamOptions& options = {});
};

/// Options of `Adagrad`.
struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// g += weight_decay p; s += g^2; p -= lr g / (sqrt(s) + eps) / (1 + earlier steps x lr_decay).
/// State: "sum".
class Adagrad : public BuiltInOptimizer {
 public:
  explicit Adagrad(const Tensors& params, const AdagradOptions& options = {});
};

/// Options of `RMSprop`.
struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  /// Take the squared running mean of g from v.
  bool centered = false;
};

/// g += weight_decay p; v = alpha v + (1 - alpha) g^2; b = momentum b + g / (sqrt(v) + eps);
/// p -= lr b. State: "square_avg", and if used "momentum_buffer" and "grad_avg".
class RMSprop : public BuiltInOptimizer {
 public:
  explicit RMSprop(const Tensors& params, const RMSpropOptions& options = {});
};

}  // namespace sievegrad::optim
#pragma GCC visibility pop
