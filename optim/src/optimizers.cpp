#include <sievegrad/optim/detail/steps.h>

namespace sievegrad::optim {
namespace {

std::vector<double> betas_setting(const Betas& betas) { return {betas.first, betas.second}; }

}  // namespace

BuiltInOptimizer::BuiltInOptimizer(const Tensors& params, double lr, double weight_decay,
                                   std::string_view rule, Settings settings)
    : Optimizer(params, lr, weight_decay),
      rule_name_(rule),
      settings_(std::move(settings)),
      rule_(std::make_shared<detail::UpdateRule>(detail::update_rule(rule, settings_))) {}

StateNames BuiltInOptimizer::state_names() const {
  std::vector<std::string> names = rule_->state;
  for (const auto& [name, is_used] : rule_->optional_state) {
    if (is_used) names.push_back(name);
  }
  return names;
}

void BuiltInOptimizer::set_momentum(double momentum) {
  Settings changed = detail::with_momentum(settings_, momentum);
  rule_ = std::make_shared<detail::UpdateRule>(detail::update_rule(rule_name_, changed));
  settings_ = std::move(changed);
}

void BuiltInOptimizer::update(const Tensor& param, State& state, const ParamGroup& group) {
  rule_->update(param, state, group);
}

SGD::SGD(const Tensors& params, const SGDOptions& options)
    : BuiltInOptimizer(params, options.lr, options.weight_decay, "SGD",
                       {{"momentum", options.momentum},
                        {"dampening", options.dampening},
                        {"nesterov", options.nesterov}}) {}

Adam::Adam(const Tensors& params, const AdamOptions& options) : Adam(params, options, false) {}

Adam::Adam(const Tensors& params, const AdamOptions& options, bool decoupled_weight_decay)
    : BuiltInOptimizer(params, options.lr, options.weight_decay, "Adam",
                       {{"betas", betas_setting(options.betas)},
                        {"eps", options.eps},
                        {"decoupled_weight_decay", decoupled_weight_decay},
                        {"amsgrad", options.amsgrad}}) {}

AdamW::AdamW(const Tensors& params, const AdamWOptions& options)
    : Adam(params, {options.lr, options.betas, options.eps, options.weight_decay, options.amsgrad},
           true) {}

SparseAdam::SparseAdam(const Tensors& params, const SparseAdamOptions& options)
    : BuiltInOptimizer(params, options.lr, 0, "SparseAdam",
                       {{"betas", betas_setting(options.betas)}, {"eps", options.eps}}) {}

Adagrad::Adagrad(const Tensors& params, const AdagradOptions& options)
    : BuiltInOptimizer(params, options.lr, options.weight_decay, "Adagrad",
                       {{"lr_decay", options.lr_decay},
                        {"initial_accumulator_value", options.initial_accumulator_value},
                        {"eps", options.eps}}) {}

RMSprop::RMSprop(const Tensors& params, const RMSpropOptions& options)
    : BuiltInOptimizer(params, options.lr, options.weight_decay, "RMSprop",
                       {{"alpha", options.alpha},
                        {"eps", options.eps},
                        {"momentum", options.momentum},
                        {"centered", options.centered}}) {}

}  // namespace sievegrad::optim
