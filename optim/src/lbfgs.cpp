#include <sievegrad/core/detail/fail.h>
#include <sievegrad/optim/detail/lbfgs_step.h>

namespace sievegrad::optim {

LBFGS::LBFGS(const Tensors& params, const LBFGSOptions& options)
    : Optimizer(params, options.lr), options_(options) {
  detail::check_lbfgs(options, 1);
  if (!options_.max_eval) options_.max_eval = options.max_iter + options.max_iter / 4;
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) {
  if (!closure) detail::fail<ValueError>("LBFGS: the closure is an empty function.");
  const ParamGroup& group = param_groups().at(0);
  options_.lr = group.lr;
  detail::check_lbfgs(options_, param_groups().size());
  if (group.weight_decay != 0)
    detail::fail<ValueError>("LBFGS: has no weight decay. Add the penalty to the loss.");
  std::vector<State*> states;
  for (const Tensor& param : group.params) states.push_back(&state(param));
  Tensor first_loss;
  detail::lbfgs_step(group.params, states, options_, [&] {
    const Tensor loss = closure();
    if (!loss.defined()) detail::fail<ValueError>("LBFGS: the closure must return the loss.");
    if (!first_loss.defined()) first_loss = loss;
    return loss.item();
  });
  return first_loss;
}

Settings LBFGS::settings() const {
  return {{"max_iter", options_.max_iter},
          {"max_eval", options_.max_eval.value_or(0)},
          {"tolerance_grad", options_.tolerance_grad},
          {"tolerance_change", options_.tolerance_change},
          {"history_size", options_.history_size},
          {"line_search_fn", options_.line_search_fn == LineSearch::StrongWolfe},
          {"maximize", options_.maximize}};
}

StateNames LBFGS::state_names() const { return std::vector<std::string>{"last_step", "last_grad"}; }

void LBFGS::update(const Tensor& /*param*/, State& /*state*/, const ParamGroup& /*group*/) {
  detail::fail<ValueError>("LBFGS: a step needs a closure. Call LBFGS::step with one.");
}

}  // namespace sievegrad::optim
