#include <sievegrad/ops/detail/operation.h>

#include "cases.h"

namespace sievegrad::cli::builtin {
namespace {

using detail::AnyOperation;
using detail::Domain;
using Kind = detail::ValueType::Kind;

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

void add_defined(Cases& cases) {
  using namespace detail::tags;
  for (const auto& entry : detail::operations()) {
    const AnyOperation& operation = *entry.second;
    const bool has_sample = operation.traits.sample != nullptr;
    if (operation.traits.domain == Domain::Unchecked && !has_sample) continue;
    const auto others =
        has_sample ? 0 : std::ranges::count_if(operation.parameters, is_required_tensor) - 1;
    cases.add(std::string(operation.key), operation.has(Fills) ? filling() : every_layout(),
              std::vector(others, Operand::Alike),
              [&operation](In in) { return run_defined(operation, in); });
    cases.all.back().jumps_from_order = operation.has(Jumps) ? 1 : operation.has(Kinks) ? 2 : 0;
  }
}

}  // namespace sievegrad::cli::builtin
