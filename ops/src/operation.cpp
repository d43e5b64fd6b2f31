#include <sievegrad/ops/detail/autocasting.h>
#include <sievegrad/ops/detail/operation.h>

#include <charconv>

namespace sievegrad::detail {
namespace {

std::map<std::string_view, const AnyOperation*>& operation_table() {
  static std::map<std::string_view, const AnyOperation*> table;
  return table;
}

template <class Number>
Number number_from(std::string_view text) {
  Number number{};
  if (std::from_chars(text.begin(), text.end(), number).ptr != text.end()) {
    fail<Error>("the default {} is not a number of its parameter's type.", text);
  }
  return number;
}

Value default_from(std::string_view text, ValueType::Kind kind) {
  using Kind = ValueType::Kind;
  if (text.empty() || text == "None") return {};
  if (text == "True" || text == "False") return Scalar(text == "True");
  if (kind == Kind::Text) return std::string(text.substr(1, text.size() - 2));
  if (kind == Kind::Ints) return std::vector{number_from<Int>(text)};
  if (kind == Kind::Float || text.find('.') != std::string_view::npos)
    return Scalar(number_from<double>(text));
  if (kind != Kind::Layout) return Scalar(number_from<Int>(text));
  for (const Layout layout : {strided, sparse_coo, sparse_csr}) {
    if (to_string(layout) == text) return layout;
  }
  fail<Error>("{} cannot be a default layout.", text);
}

/// Reads a list such as "input, dim=None, *, keepdim=False".
std::vector<Parameter> parameters_from(std::string_view list, const std::vector<ValueType>& types) {
  std::vector<Parameter> parameters;
  bool is_keyword_only = false;
  while (!list.empty()) {
    std::string_view item = list.substr(0, list.find(", "));
    list.remove_prefix(std::min(item.size() + 2, list.size()));
    const bool is_starred = item.starts_with('*');
    is_keyword_only = is_keyword_only || is_starred;
    if (is_starred) item.remove_prefix(1);
    if (item.empty()) continue;
    if (parameters.size() == types.size()) fail<Error>("{} names no argument.", item);
    const ValueType& type = types[parameters.size()];
    const std::string_view name = item.substr(0, item.find_first_of("=?"));
    const std::string_view usual = item.substr(std::min(name.size() + 1, item.size()));
    parameters.push_back({name, type, is_keyword_only, usual == "None" || item.ends_with('?'),
                          usual, default_from(usual, type.kind), is_starred});
  }
  if (parameters.size() < types.size()) fail<Error>("the signature lacks an argument's name.");
  return parameters;
}

Tensor copy_of_constant(const Tensor& data, bool requires_grad) {
  return data.clone().requires_grad_(requires_grad);
}

const Operation constant_op(copy_of_constant, "tensor(data, requires_grad=False)",
                            "A copy of data that a program holds.", in::Nowhere);

}  // namespace

AnyOperation::AnyOperation(std::string_view signature, std::string_view summary,
                           const Traits& given, const std::vector<ValueType>& types,
                           std::optional<std::size_t> results)
    : key(signature.substr(0, signature.find('('))),
      name(key.substr(0, key.find('/'))),
      doc(summary),
      traits(given),
      result_count(results) {
  const ErrorScope scope(key);
  parameters =
      parameters_from(signature.substr(key.size() + 1, signature.size() - key.size() - 2), types);
  if (!operation_table().emplace(key, this).second) fail<Error>("is defined twice.");
}

bool AnyOperation::is_intercepted_here() const {
  return is_autocasting() || active_tracer() != nullptr ||
         (traits.cost != nullptr && Meter::is_listening());
}

std::vector<Tensor> AnyOperation::run_with_autocast(std::vector<Value> arguments) const {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (traits.is_cast != nullptr && !traits.is_cast(arguments, i)) continue;
    for (Tensor& x : tensors_in(arguments[i])) x = autocast_input(x, traits.precision);
  }
  // The operations inside this one keep the dtypes that it gives them.
  const WithoutAutocast suspended;
  return run(arguments);
}

Tensor AnyOperation::run_widened(std::vector<Value> arguments) const {
  const ErrorScope scope(name);
  Tensor& input = std::get<Tensor>(arguments[0]);
  // A target takes part in promotion, and an optional tensor such as class weights does not.
  DType dtype = input.dtype();
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const Tensor* other = std::get_if<Tensor>(&arguments[i]);
    if (other != nullptr && !parameters[i].accepts_none)
      dtype = promote_types(dtype, other->dtype());
  }
  input = input.to(accumulation_dtype(input.dtype()));
  return run(arguments)[0].to(dtype);
}

std::vector<Tensor> AnyOperation::intercept(std::vector<Value> arguments) const {
  if (!is_intercepted()) return {run_widened(std::move(arguments))};
  // Autocast comes first, so that a program records its conversions.
  if (is_autocasting()) return run_with_autocast(std::move(arguments));
  if (Tracer* tracer = active_tracer()) return tracer->record(*this, {std::move(arguments)});
  return Meter::run(*this, arguments);
}

const std::map<std::string_view, const AnyOperation*>& operations() { return operation_table(); }

Tensor traced_constant(const std::function<Tensor()>& make) {
  Tensor data;
  bool requires_grad = false;
  {
    const Untraced untraced;
    const Tensor made = make();
    requires_grad = made.requires_grad();
    data = made.detach().clone();
  }
  return constant_op.call(data, requires_grad,
                          [&] { return copy_of_constant(data, requires_grad); });
}

}  // namespace sievegrad::detail
