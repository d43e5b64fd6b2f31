#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/pattern/detail/keys.h>

namespace sievegrad::detail {
namespace {

thread_local bool is_in_meta_call = false;

/// With a symbol for whatever is unknown. `number` tells one operand's symbols from another's.
program::Type type_with_symbols(const Tensor& x, std::size_t number) {
  program::Type type(x);
  for (Int d = 0; d < type.rank(); ++d) {
    if (unknown_dims(x)[d])
      type.shape[d] = Size::symbol(fmt::format("x{}_{}", number, d), type.form.shape[d]);
  }
  if (type.has_count() && !pattern_of(x).count())
    type.stored = Size::symbol(fmt::format("x{}", number), 0);
  return type;
}

/// The call as a shape rule reads it. Its tensors go to `operands`, which it refers to by position.
program::Step step_of(const AnyOperation& operation, std::span<const Value> values,
                      std::vector<Tensor>& operands) {
  program::Step step{.operation = &operation};
  for (const Value& value : values) {
    program::Argument& argument =
        step.arguments.emplace_back(operation.parameters[step.arguments.size()], value);
    for (const Tensor& x : tensors_in(value)) {
      argument.values.push_back(x.defined() ? std::ssize(operands) : program::no_value);
      if (x.defined()) operands.push_back(x);
    }
  }
  return step;
}

/// A new pattern that was built from placeholders may have any count.
void forget_count(const Tensor& result, const std::vector<Tensor>& operands) {
  TensorImpl& impl = *TensorAccess::impl(result);
  const auto shares_pattern = [&](const Tensor& x) {
    return x.is_sparse() && &pattern_of(x).structure() == &impl.pattern.structure();
  };
  if (!impl.pattern.count() || std::ranges::any_of(operands, shares_pattern)) return;
  impl.pattern = meta_pattern(impl.pattern.form(), {});
  if (is_leaf(impl.values) && requires_grad(impl.values)) {
    impl.values = impl.values.sliced(0, 0, 0);
    set_requires_grad(impl.values, true);
  } else {
    impl.values = prim::narrow(impl.values, 0, 0, 0);
  }
  if (impl.mask.defined()) impl.mask = impl.mask.sliced(0, 0, 0);
}

}  // namespace

MetaCall::MetaCall(std::span<const Input> inputs)
    : is_nested_(std::exchange(is_in_meta_call, true)) {
  const auto is_unsized = [](const Input& input) { return unknown_dims(*input.tensor).any(); };
  if (std::ranges::any_of(inputs, is_unsized)) placeholders_.emplace();
}

MetaCall::~MetaCall() { is_in_meta_call = is_nested_; }

void MetaCall::mark_unknown_sizes(const AnyOperation& operation, std::span<const Value> arguments,
                                  std::span<const Tensor> results) const {
  if (is_nested_) return;
  std::vector<Tensor> operands;
  const program::Step step = step_of(operation, arguments, operands);
  std::vector<program::Type> types;
  types.reserve(operands.size());
  for (const Tensor& x : operands) types.push_back(type_with_symbols(x, types.size()));
  if (!operation.result_count && step.find("dim") != nullptr &&
      !operands[0].is_size_known(step.sizes("dim")[0].example())) {
    fail<DeviceError>(
        "the count of pieces depends on the size of that dimension. Cut along another.");
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    const auto is_result = [&](const Tensor& x) { return x.is_same(result); };
    if (!result.defined() || std::ranges::any_of(operands, is_result)) continue;
    const program::Type type(result);
    ShapeQuery query{step, {}, i, type};
    for (const program::Type& operand : types) query.operands.push_back(&operand);
    const Prediction shape = predict_shape(query);
    DimSet& unknown = TensorAccess::impl(result)->unknown_dims;
    for (Int d = 0; d < type.rank(); ++d)
      unknown[d] = !shape[d].value_or(Size::symbol("unknown", 0)).is_constant();
    if (placeholders_ && type.has_count()) forget_count(result, operands);
  }
}

}  // namespace sievegrad::detail
