// The C++ side of test_same_numbers.py: `cpp_training CASES RESULTS` trains a small model once for
// each case, with the classes that the case names, and saves what came of it.

#include <sievegrad/sievegrad.h>

#include <iostream>
#include <stdexcept>

namespace {

using namespace sievegrad;
using namespace optim::lr_scheduler;
using io::Value;

// Each `read` sets an option if the case gives it, so that the others keep their C++ defaults.
void read(const Value& given, const char* name, double& option) {
  if (given.contains(name)) option = given.at(name).as_real();
}

void read(const Value& given, const char* name, bool& option) {
  if (given.contains(name)) option = given.at(name).as_bool();
}

void read(const Value& given, const char* name, std::int64_t& option) {
  if (given.contains(name)) option = given.at(name).as_int();
}

void read(const Value& given, const char* name, std::optional<std::int64_t>& option) {
  if (given.contains(name)) option = given.at(name).as_int();
}

void read(const Value& given, const char* name, optim::Betas& option) {
  if (!given.contains(name)) return;
  option = {given.at(name).items().at(0).as_real(), given.at(name).items().at(1).as_real()};
}

void read(const Value& given, const char* name, sparsity::Distribution& option) {
  using enum sparsity::Distribution;
  const std::map<std::string, sparsity::Distribution> named{
      {"uniform", Uniform}, {"erk", ErdosRenyiKernel}, {"global", GlobalMagnitude}};
  if (given.contains(name)) option = named.at(given.at(name).as_text());
}

void read(const Value& given, const char* name, std::vector<double>& option) {
  if (!given.contains(name)) return;
  option.clear();
  for (const Value& item : given.at(name).items()) option.push_back(item.as_real());
}

/// For a choice of two. A case names only the second, which is not the default.
template <class Choice>
void read(const Value& given, const char* name, Choice& option) {
  if (given.contains(name)) option = static_cast<Choice>(1);
}

/// The options of any optimizer or schedule. Each struct takes the fields that it has.
template <class Options>
Options options_from(const Value& given) {
  Options options;
#define READ(field) \
  if constexpr (requires { options.field; }) read(given, #field, options.field)
  READ(lr);
  READ(weight_decay);
  READ(momentum);
  READ(dampening);
  READ(nesterov);
  READ(betas);
  READ(eps);
  READ(lr_decay);
  READ(initial_accumulator_value);
  READ(alpha);
  READ(centered);
  READ(interval);
  READ(drop_fraction);
  READ(begin_step);
  READ(end_step);
  READ(candidates_per_entry);
  READ(final_sparsity);
  READ(distribution);
  READ(amsgrad);
  READ(pct_start);
  READ(anneal_strategy);
  READ(cycle_momentum);
  READ(base_momentum);
  READ(max_momentum);
  READ(div_factor);
  READ(final_div_factor);
  READ(three_phase);
  READ(mode);
  READ(factor);
  READ(patience);
  READ(threshold);
  READ(threshold_mode);
  READ(cooldown);
  READ(min_lr);
#undef READ
  return options;
}

std::unique_ptr<optim::Optimizer> make_optimizer(const Value& given, const Tensors& params) {
  using namespace optim;
  const std::string& kind = given.at("kind").as_text();
  if (kind == "SGD") return std::make_unique<SGD>(params, options_from<SGDOptions>(given));
  if (kind == "Adam") return std::make_unique<Adam>(params, options_from<AdamOptions>(given));
  if (kind == "AdamW") return std::make_unique<AdamW>(params, options_from<AdamWOptions>(given));
  if (kind == "SparseAdam") {
    return std::make_unique<SparseAdam>(params, options_from<SparseAdamOptions>(given));
  }
  if (kind == "Adagrad") {
    return std::make_unique<Adagrad>(params, options_from<AdagradOptions>(given));
  }
  if (kind == "RMSprop") {
    return std::make_unique<RMSprop>(params, options_from<RMSpropOptions>(given));
  }
  throw std::invalid_argument("no optimizer is named " + kind);
}

std::vector<std::int64_t> integers(const Value& list) {
  std::vector<std::int64_t> numbers;
  for (const Value& item : list.items()) numbers.push_back(item.as_int());
  return numbers;
}

/// A case gives each function as its list of values.
LambdaLR::Factor factor_from(const Value& table) {
  return [table](std::int64_t steps) { return table.items().at(steps).as_real(); };
}

/// A case gives either all of a schedule's optional arguments, or none.
std::shared_ptr<LRScheduler> make_rates(const Value& given, optim::Optimizer& optimizer) {
  const std::string& kind = given.at("kind").as_text();
  const auto real = [&](const char* name) { return given.at(name).as_real(); };
  const auto whole = [&](const char* name) { return given.at(name).as_int(); };
  if (kind == "StepLR") {
    if (!given.contains("gamma")) return std::make_shared<StepLR>(optimizer, whole("step_size"));
    return std::make_shared<StepLR>(optimizer, whole("step_size"), real("gamma"));
  }
  if (kind == "MultiStepLR") {
    const std::vector<std::int64_t> milestones = integers(given.at("milestones"));
    if (!given.contains("gamma")) return std::make_shared<MultiStepLR>(optimizer, milestones);
    return std::make_shared<MultiStepLR>(optimizer, milestones, real("gamma"));
  }
  if (kind == "CosineAnnealingLR") {
    const std::int64_t t_max = whole("T_max");
    if (!given.contains("eta_min")) return std::make_shared<CosineAnnealingLR>(optimizer, t_max);
    return std::make_shared<CosineAnnealingLR>(optimizer, t_max, real("eta_min"));
  }
  if (kind == "LinearLR") {
    if (!given.contains("total_iters")) return std::make_shared<LinearLR>(optimizer);
    return std::make_shared<LinearLR>(optimizer, real("start_factor"), real("end_factor"),
                                      whole("total_iters"));
  }
  if (kind == "ExponentialLR") return std::make_shared<ExponentialLR>(optimizer, real("gamma"));
  if (kind == "ConstantLR") {
    if (!given.contains("factor")) return std::make_shared<ConstantLR>(optimizer);
    return std::make_shared<ConstantLR>(optimizer, real("factor"), whole("total_iters"));
  }
  if (kind == "PolynomialLR") {
    if (!given.contains("power")) return std::make_shared<PolynomialLR>(optimizer);
    return std::make_shared<PolynomialLR>(optimizer, whole("total_iters"), real("power"));
  }
  if (kind == "CosineAnnealingWarmRestarts") {
    using Restarts = CosineAnnealingWarmRestarts;
    if (!given.contains("T_mult")) return std::make_shared<Restarts>(optimizer, whole("T_0"));
    return std::make_shared<Restarts>(optimizer, whole("T_0"), whole("T_mult"), real("eta_min"));
  }
  if (kind == "OneCycleLR") {
    const std::int64_t steps = given.contains("epochs") ? whole("epochs") * whole("steps_per_epoch")
                                                        : whole("total_steps");
    return std::make_shared<OneCycleLR>(optimizer, real("max_lr"), steps,
                                        options_from<OneCycleOptions>(given));
  }
  if (kind == "ReduceLROnPlateau") {
    return std::make_shared<ReduceLROnPlateau>(optimizer, options_from<PlateauOptions>(given));
  }
  if (kind == "LambdaLR") {
    std::vector<LambdaLR::Factor> factors;
    for (const Value& table : given.at("lr_lambda").items()) factors.push_back(factor_from(table));
    if (factors.size() == 1) return std::make_shared<LambdaLR>(optimizer, factors[0]);
    return std::make_shared<LambdaLR>(optimizer, factors);
  }
  std::vector<std::shared_ptr<LRScheduler>> parts;
  if (given.contains("schedulers")) {
    for (const Value& part : given.at("schedulers").items()) {
      parts.push_back(make_rates(part, optimizer));
    }
  }
  if (kind == "ChainedScheduler") return std::make_shared<ChainedScheduler>(optimizer, parts);
  if (kind == "SequentialLR") {
    return std::make_shared<SequentialLR>(optimizer, parts, integers(given.at("milestones")));
  }
  throw std::invalid_argument("no learning-rate schedule is named " + kind);
}

std::unique_ptr<sparsity::Schedule> make_rewiring(const Value& given, const nn::Module& model,
                                                  optim::Optimizer& optimizer) {
  using namespace sparsity;
  const std::string& kind = given.at("kind").as_text();
  if (kind == "SET")
    return std::make_unique<SET>(model, optimizer, options_from<SETOptions>(given));
  if (kind == "RigL") {
    return std::make_unique<RigL>(model, optimizer, options_from<RigLOptions>(given));
  }
  if (kind == "GradualPruning") {
    return std::make_unique<GradualPruning>(model, optimizer,
                                            options_from<GradualPruningOptions>(given));
  }
  throw std::invalid_argument("no sparsity schedule is named " + kind);
}

/// Line for line, this is `train` in the Python test.
Value train(const Value& given, const Value& inputs) {
  nn::Module model;
  std::map<std::string, Tensor> p;
  for (const auto& [name, start] : inputs.at("parameters").entries()) {
    p[name.as_text()] = model.register_parameter(name.as_text(), start.as_tensor().clone());
  }
  manual_seed(1);
  const auto optimizer = make_optimizer(given.at("optimizer"), {p["table"], p["csr"], p["idle"]});
  optimizer->add_param_group({p["dense"], p["bsr"], p["halves"]}, {.lr = 0.03});
  std::shared_ptr<LRScheduler> rates;
  if (given.contains("rates")) rates = make_rates(given.at("rates"), *optimizer);
  std::unique_ptr<sparsity::Schedule> rewiring;
  if (given.contains("rewiring")) rewiring = make_rewiring(given.at("rewiring"), model, *optimizer);

  io::List seen;
  for (const Value& rows : inputs.at("batches").items()) {
    optimizer->zero_grad();
    Tensor x = embedding(rows.as_tensor(), p["table"], {.sparse = true});
    for (const char* name : {"csr", "dense", "bsr"}) x = tanh(linear(x, p[name]));
    mean(square(x - p["halves"].to(float32))).backward();
    optimizer->step();
    if (rewiring) rewiring->step();
    for (const optim::ParamGroup& group : optimizer->param_groups()) seen.emplace_back(group.lr);
    if (seen.size() == 4) optimizer->param_groups()[0].lr *= 0.75;
    if (auto* plateau = dynamic_cast<ReduceLROnPlateau*>(rates.get())) {
      plateau->step(static_cast<double>(seen.size() % 10));
    } else if (rates) {
      rates->step();
    }
  }
  io::Dict result = io::checkpoint({&model, optimizer.get(), rates.get(), rewiring.get()});
  result.emplace_back("rates", seen);
  return result;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("usage: cpp_training CASES RESULTS");
  const Value inputs = load(arguments[1]);
  io::Dict results;
  for (const auto& [name, given] : inputs.at("cases").entries()) {
    results.emplace_back(name, train(given, inputs));
  }
  save(results, arguments[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
