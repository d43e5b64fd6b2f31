#include <cmath>
#include <numbers>

#include "mlir_writer.h"

namespace sievegrad::detail::program {
namespace {

/// The operations that are one of MLIR's.
const std::map<std::string_view, std::string_view> direct_operations{
    {"neg", "arith.negf"},         {"abs", "math.absf"},          {"round", "math.roundeven"},
    {"add", "arith.addf"},         {"sub", "arith.subf"},         {"mul", "arith.mulf"},
    {"div", "arith.divf"},         {"pow", "math.powf"},          {"maximum", "arith.maximumf"},
    {"minimum", "arith.minimumf"}, {"eq", "arith.cmpf oeq,"},     {"ne", "arith.cmpf une,"},
    {"lt", "arith.cmpf olt,"},     {"le", "arith.cmpf ole,"},     {"gt", "arith.cmpf ogt,"},
    {"ge", "arith.cmpf oge,"},     {"logical_and", "arith.andi"}, {"logical_or", "arith.ori"}};

constexpr std::string_view in_math_dialect =
    "floor ceil trunc exp expm1 log log1p sqrt rsqrt sin cos tan asin atan sinh cosh asinh atanh "
    "tanh erf";

constexpr std::string_view composed_operations =
    "square reciprocal relu sign sigmoid silu gelu leaky_relu clamp logical_not where";

/// One element of the step's result, from its operands in `dtype`.
std::string element_of(MlirWriter& writer, const Step& step, const Scalars& v, DType dtype) {
  const auto op = [&](std::string_view name, const Scalars& given) {
    return writer.apply(name, given, dtype);
  };
  const auto number = [&](double value) { return writer.constant(value, dtype); };
  const auto times = [&](const std::string& a, const std::string& b) {
    return op("arith.mulf", {a, b});
  };
  const auto if_positive = [&](const std::string& then, const std::string& otherwise) {
    return op("arith.select", {op("arith.cmpf ogt,", {v[0], number(0)}), then, otherwise});
  };
  const std::string name(step.name());
  if (const auto found = direct_operations.find(name); found != direct_operations.end())
    return op(found->second, v);
  if (step.is_any_of(in_math_dialect)) return op("math." + name, v);
  if (name == "where") return op("arith.select", v);
  if (name == "logical_not") return op("arith.xori", {v[0], number(1)});
  if (name == "square") return times(v[0], v[0]);
  if (name == "reciprocal") return op("arith.divf", {number(1), v[0]});
  if (name == "relu") return op("arith.maximumf", {v[0], number(0)});
  if (name == "leaky_relu")
    return if_positive(v[0], times(v[0], number(step.number("negative_slope"))));
  if (name == "sign") {
    const std::string is_negative = op("arith.cmpf olt,", {v[0], number(0)});
    const std::string rest = op("arith.select", {is_negative, number(-1), number(0)});
    return if_positive(number(1), rest);
  }
  if (name == "clamp") {
    const std::string raised = op("arith.maximumf", {v[0], number(step.number("min", -HUGE_VAL))});
    return op("arith.minimumf", {raised, number(step.number("max", HUGE_VAL))});
  }
  if (name == "gelu") {
    std::string error;
    if (step.find("approximate") == nullptr) {
      error = op("math.erf", {times(v[0], number(1 / std::numbers::sqrt2))});
    } else {
      const std::string cube = times(times(v[0], v[0]), v[0]);
      const std::string sum = op("arith.addf", {v[0], times(cube, number(0.044715))});
      error = op("math.tanh", {times(sum, number(std::sqrt(2 / std::numbers::pi)))});
    }
    const std::string half = times(v[0], number(0.5));
    return times(half, op("arith.addf", {error, number(1)}));
  }
  const std::string divisor = op("arith.addf", {op("math.exp", {op("arith.negf", v)}), number(1)});
  return op("arith.divf", {name == "silu" ? v[0] : number(1), divisor});
}

}  // namespace

Lowered where_present(MlirWriter& writer, const std::vector<Lowered>& operands, const Type& result,
                      const Formula& formula, Lone lone) {
  const Sizes& shape = result.shape;
  const auto as_result = [&](const Ssa& x) {
    return result.is_sparse() ? x : writer.converted(x, {});
  };
  std::vector<Ssa> data;
  std::optional<Ssa> mask;
  for (const Lowered& x : operands) {
    data.push_back(as_result(x.data));
    if (!x.mask) continue;
    const Ssa own = as_result(*x.mask);
    mask = !mask ? own : writer.pointwise({*mask, own}, shape, boolean, [&](const Scalars& v) {
      return writer.apply("arith.andi", v, boolean);
    });
  }
  if (!mask) return {writer.pointwise(data, shape, result.dtype, formula, lone)};

  Ssa flags = *mask;
  const auto last = [](const Scalars& v) { return v.back(); };
  if (flags.shape != shape) flags = writer.pointwise({flags}, shape, boolean, last);
  if (result.is_sparse()) {
    if (!flags.is_sparse()) flags = writer.converted(flags, csr_encoding);
    // On the mask's pattern, so that a present entry which an operand does not store is a zero.
    for (Ssa& x : data) x = writer.pointwise({flags, x}, shape, x.dtype, last, {.left = true});
  }
  const Ssa values = writer.pointwise(data, shape, result.dtype, formula);
  const auto present_or_zero = [&](const Scalars& v) {
    return writer.apply("arith.select", {v[0], v[1], writer.constant(0, result.dtype)},
                        result.dtype);
  };
  return {writer.pointwise({flags, values}, shape, result.dtype, present_or_zero), flags};
}

std::optional<Lowered> lower_elementwise(MlirWriter& writer, const Step& step,
                                         const std::vector<Lowered>& operands, const Type& result) {
  if (!direct_operations.contains(std::string(step.name())) && !step.is_any_of(in_math_dialect) &&
      !step.is_any_of(composed_operations)) {
    return {};
  }
  if (operands.empty()) writer.refuse("has no tensor");
  const auto is_sparse = [](const Lowered& x) { return x.data.is_sparse(); };
  const bool is_where = step.name() == "where";
  const bool compares = step.is_any_of("eq ne lt le gt ge");
  const DType dtype = compares ? operands[0].data.dtype : result.dtype;
  if (!step.name().starts_with("logical_")) check_computable(writer, dtype);
  if (compares && operands.back().data.dtype != dtype) writer.refuse("compares two dtypes");
  if (is_where && (result.is_masked || result.is_sparse())) writer.refuse("is sparse or masked");
  if (result.is_sparse() && !result.is_masked && !std::ranges::all_of(operands, is_sparse) &&
      !step.is_any_of("mul div logical_and")) {
    writer.refuse("mixes sparse and strided operands");
  }

  const auto formula = [&](const Scalars& elements) {
    Scalars v;
    std::size_t next = 0;
    for (const Argument& argument : step.arguments) {
      if (!argument.values.empty()) {
        const DType wanted = is_where && next == 0 ? boolean : dtype;
        v.push_back(writer.cast(elements[next], operands[next].data.dtype, wanted));
        ++next;
      } else if (argument.parameter->type.kind == ValueType::Kind::Operand) {
        v.push_back(argument.sizes.empty()
                        ? writer.constant(std::get<Scalar>(argument.given).to_double(), dtype)
                        : writer.size_as(argument.sizes[0], dtype));
      }
    }
    return element_of(writer, step, v, dtype);
  };
  const bool unites = !step.is_any_of("mul logical_and");
  return where_present(writer, operands, result, formula, {unites, unites});
}

}  // namespace sievegrad::detail::program
