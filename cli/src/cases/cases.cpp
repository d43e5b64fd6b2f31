#include "cases.h"

#include <sievegrad/ops/detail/operation.h>

#include "gradcheck.h"

namespace sievegrad::cli::builtin {
namespace {

using detail::AnyOperation;
using detail::Domain;
using Kind = detail::ValueType::Kind;

/// 6 x 4, with an empty row and a stored zero.
Tensor sample_matrix() {
  const Tensor positions =
      tensor({{0, 0, 0, 1, 1, 3, 3, 3, 4, 4, 5, 5}, {0, 1, 3, 1, 2, 0, 2, 3, 0, 3, 1, 2}});
  return sparse_coo_tensor(positions, randn(12, {float64}) * (arange(12) != 6), {6, 4});
}

Tensor make(Operand operand, X a) {
  switch (operand) {
    case Operand::Alike: return randn_like(a);
    case Operand::Row: return rand(a.size(1), {float64}) + 0.5;
    case Operand::Thin: return randn({a.size(1), 2}, {float64});
    case Operand::Tall: break;
  }
  return randn({a.size(0), 2}, {float64});
}

bool is_required_tensor(const detail::Parameter& parameter) {
  const Kind kind = parameter.type.kind;
  return (kind == Kind::Tensor || kind == Kind::Operand) && parameter.default_text.empty();
}

Tensor run_along(const AnyOperation& operation, In inputs, Int dim) {
  std::vector<detail::Value> arguments;
  auto next = inputs.begin();
  for (const detail::Parameter& parameter : operation.parameters) {
    detail::Value& value = arguments.emplace_back(parameter.default_value);
    if (is_required_tensor(parameter)) value = *next++;
    if (parameter.type.kind == Kind::Tensors) value = Tensors{inputs[0], square(inputs[0])};
    if (parameter.name != "dim") continue;
    value = parameter.type.kind == Kind::Int ? detail::Value(Scalar(dim)) : std::vector{dim};
  }
  return operation.run(arguments)[0];
}

Tensor run_defined(const AnyOperation& operation, Tensors inputs) {
  if (operation.traits.domain == Domain::Positive) inputs[0] = positive(inputs[0]);
  if (operation.traits.domain == Domain::BelowOne) inputs[0] = below_one(inputs[0]);
  if (operation.traits.sample != nullptr) return operation.traits.sample(inputs[0]);
  if (std::ranges::count(operation.parameters, "dim", &detail::Parameter::name) == 0) {
    return run_along(operation, inputs, 0);
  }
  return cat({run_along(operation, inputs, 0).flat_values(),
              run_along(operation, inputs, 1).flat_values()});
}

}  // namespace

void Cases::add(std::string name, Layouts layouts, const std::vector<Operand>& operands,
                std::function<Tensor(In)> call) {
  const auto build = [operands, call = std::move(call)](X given) {
    const Tensor a = given.defined() ? given : sample_matrix();
    Tensors inputs{a.detach().requires_grad_()};
    for (const Operand operand : operands) inputs.push_back(make(operand, a).requires_grad_());
    // Large values saturate tanh and softmax, whose slopes are then the rounding error of 1.
    return autograd::GradcheckCase{
        [call](In in) { return Tensors{call(in)}; }, inputs, {.atol = 1e-14}};
  };
  all.push_back({std::move(name), build, std::move(layouts)});
}

void Cases::add(std::string name, Layouts layouts, const std::function<Tensor(X)>& call) {
  add(std::move(name), std::move(layouts), {}, [call](In in) { return call(in[0]); });
}

void Cases::derive(std::string_view key, Layouts layouts) {
  using namespace detail::tags;
  const AnyOperation& operation = *detail::operations().at(key);
  const Int tensors = std::ranges::count_if(operation.parameters, is_required_tensor);
  const Int others = operation.traits.sample != nullptr ? 0 : std::max<Int>(tensors - 1, 0);
  add(std::string(key), std::move(layouts), std::vector(others, Operand::Alike),
      [&operation](In in) { return run_defined(operation, in); });
  all.back().jumps_from_order = operation.has(Jumps) ? 1 : operation.has(Kinks) ? 2 : 0;
}

void Cases::jump_from_order(int order, const std::vector<std::string>& names) {
  for (const std::string& name : names)
    all.at(std::ranges::find(all, name, &detail::runner::NamedCase::name) - all.begin())
        .jumps_from_order = order;
}

Tensor positive(X a) { return a.with_values(square(a.flat_values()) + 0.5); }

Tensor below_one(X a) {
  const Tensor values = a.flat_values();
  return a.with_values(values * rsqrt(square(values) + 1) * 0.9);
}

}  // namespace sievegrad::cli::builtin

std::vector<sievegrad::detail::runner::NamedCase> sievegrad::cli::builtin_cases() {
  using namespace builtin;
  Cases cases;
  for (const auto& [key, operation] : detail::operations()) {
    if (operation->traits.domain == Domain::Unchecked && operation->traits.sample == nullptr)
      continue;
    cases.derive(key, operation->has(detail::tags::Fills) ? filling() : every_layout());
  }
  add_written(cases);
  add_composed(cases);
  std::ranges::sort(cases.all, {}, &detail::runner::NamedCase::name);
  return cases.all;
}
