#include "cases.h"

#include "gradcheck.h"

namespace sievegrad::cli::builtin {
namespace {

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

Tensor on_values(X a, Tensor (*change)(X)) { return a.with_values(change(a.flat_values())); }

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

void Cases::jump_from_order(int order, const std::vector<std::string>& names) {
  for (const std::string& name : names)
    all.at(std::ranges::find(all, name, &detail::runner::NamedCase::name) - all.begin())
        .jumps_from_order = order;
}

Tensor positive(X a) {
  return on_values(a, [](X v) { return square(v) + 0.5; });
}
Tensor below_one(X a) {
  return on_values(a, [](X v) { return v * rsqrt(square(v) + 1) * 0.9; });
}
Tensor probability(X a) {
  return on_values(below_one(a), [](X v) { return (v + 1) / 2; });
}
Tensor first_and_last(Int size, Device device) {
  return tensor(std::vector<Int>{size - 1, 0, size - 1}, {.device = device});
}

}  // namespace sievegrad::cli::builtin

std::vector<sievegrad::detail::runner::NamedCase> sievegrad::cli::builtin_cases() {
  using namespace builtin;
  Cases cases;
  for (const auto add : {add_defined, add_elementwise, add_reductions, add_shaping, add_products,
                         add_images, add_positions, add_network})
    add(cases);
  std::ranges::sort(cases.all, {}, &detail::runner::NamedCase::name);
  return cases.all;
}
