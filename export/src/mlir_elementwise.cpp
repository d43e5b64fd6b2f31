#include <cmath>
#include <numbers>

#include "mlir_writer.h"

namespace sievegrad::detail::program {
namespace {

/// Writes one element of a step's result, from the operands' elements `v` in `dtype`.
struct Element {
  using Text = std::string;

  Text op(std::string_view name, const Scalars& given) const {
    return writer.apply(name, given, dtype);
  }
  Text number(double value) const { return writer.constant(value, dtype); }
  Text times(const Text& a, const Text& b) const { return op("arith.mulf", {a, b}); }
  Text plus_one(const Text& a) const { return op("arith.addf", {a, number(1)}); }
  Text if_positive(const Text& then, const Text& otherwise) const {
    return op("arith.select", {op("arith.cmpf ogt,", {v[0], number(0)}), then, otherwise});
  }

  Text logical_not() const { return op("arith.xori", {v[0], number(1)}); }
  Text square() const { return times(v[0], v[0]); }
  Text reciprocal() const { return op("arith.divf", {number(1), v[0]}); }
  Text relu() const { return op("arith.maximumf", {v[0], number(0)}); }
  Text leaky_relu() const {
    return if_positive(v[0], times(v[0], number(step.number("negative_slope"))));
  }
  Text softplus() const {
    const Text beta = number(step.number("beta"));
    const Text z = times(v[0], beta);
    const Text tail =
        op("math.log1p", {op("math.exp", {op("arith.negf", {op("math.absf", {z})})})});
    const Text sum = op("arith.addf", {op("arith.maximumf", {z, number(0)}), tail});
    const Text is_linear = op("arith.cmpf ogt,", {z, number(step.number("threshold"))});
    return op("arith.select", {is_linear, v[0], op("arith.divf", {sum, beta})});
  }
  Text silu() const { return times(v[0], sigmoid()); }
  Text sigmoid() const {
    return op("arith.divf", {number(1), plus_one(op("math.exp", {op("arith.negf", v)}))});
  }
  Text sign() const {
    const Text rest =
        op("arith.select", {op("arith.cmpf olt,", {v[0], number(0)}), number(-1), number(0)});
    return if_positive(number(1), rest);
  }
  Text clamp() const {
    const Text raised = step.find("min") != nullptr ? op("arith.maximumf", {v[0], v[1]}) : v[0];
    return step.find("max") != nullptr ? op("arith.minimumf", {raised, v.back()}) : raised;
  }
  Text masked_fill() const { return op("arith.select", {v[1], v[2], v[0]}); }
  Text gelu() const {
    const Text half = times(v[0], number(0.5));
    if (std::get<std::string>(step.find("approximate")->given) == "none")
      return times(half, plus_one(op("math.erf", {times(v[0], number(1 / std::numbers::sqrt2))})));
    const Text cube = times(square(), v[0]);
    const Text sum = op("arith.addf", {v[0], times(cube, number(0.044715))});
    const Text scaled = times(sum, number(std::sqrt(2 / std::numbers::pi)));
    return times(half, plus_one(op("math.tanh", {scaled})));
  }

  MlirWriter& writer;
  const Step& step;
  DType dtype;
  Scalars v{};
};

enum : std::uint8_t {
  Compares = 1,       ///< It computes in its operands' dtype, not its result's.
  OnBools = 2,        ///< It computes in bool.
  Selects = 4,        ///< Its argument `condition` or `mask` stays bool.
  Intersects = 8,     ///< A sparse result stores only what both operands store.
  TakesStrided = 16,  ///< A sparse operand may meet a strided one.
};

struct Elementwise {
  /// An operation of MLIR's, or a composition of several.
  std::variant<std::string_view, std::string (Element::*)() const> formula;
  unsigned traits = 0;

  Lowered operator()(const Call& call) const {
    const auto& [writer, step, operands, result] = call;
    const auto has = [&](unsigned trait) { return (traits & trait) != 0; };
    if (operands.empty()) writer.refuse("has no tensor");
    const auto is_sparse = [](const Lowered& x) { return x.data.is_sparse(); };
    const DType dtype = has(Compares) ? operands[0].data.dtype : result.dtype;
    if (!has(OnBools)) check_computable(writer, dtype);
    if (has(OnBools) && dtype != boolean) writer.refuse("works on integers");
    if (has(Compares) && operands.back().data.dtype != dtype) writer.refuse("compares two dtypes");
    if (has(Selects) && (result.is_masked || result.is_sparse()))
      writer.refuse("is sparse or masked");
    if (result.is_sparse() && !result.is_masked && !std::ranges::all_of(operands, is_sparse) &&
        !has(TakesStrided))
      writer.refuse("mixes sparse and strided operands");

    const auto write_element = [&](const Scalars& elements) {
      Element element{call.writer, call.step, dtype};
      for (std::size_t next = 0; const Argument& argument : call.step.arguments) {
        if (!argument.values.empty()) {
          const std::string_view name = argument.parameter->name;
          const DType wanted = name == "condition" || name == "mask" ? boolean : dtype;
          element.v.push_back(
              call.writer.cast(elements[next], call.operands[next].data.dtype, wanted));
          ++next;
        } else if (argument.parameter->type.kind == ValueType::Kind::Operand &&
                   !std::holds_alternative<std::monostate>(argument.given)) {
          element.v.push_back(argument.sizes.empty()
                                  ? element.number(std::get<Scalar>(argument.given).to_double())
                                  : call.writer.size_as(argument.sizes[0], dtype));
        }
      }
      return formula.index() == 0 ? element.op(std::get<0>(formula), element.v)
                                  : (element.*std::get<1>(formula))();
    };
    return where_present(writer, operands, result, write_element,
                         {!has(Intersects), !has(Intersects)});
  }
};

}  // namespace

Lowerings elementwise_lowerings() {
  const std::map<std::string_view, Elementwise> table{
      // clang-format off
      {"add", {"arith.addf"}},         {"mul", {"arith.mulf", Intersects | TakesStrided}},
      {"sub", {"arith.subf"}},         {"div", {"arith.divf", TakesStrided}},
      {"maximum", {"arith.maximumf"}}, {"where", {"arith.select", Selects}},
      {"minimum", {"arith.minimumf"}}, {"logical_not", {&Element::logical_not, OnBools}},
      {"logical_or", {"arith.ori", OnBools}},
      {"logical_and", {"arith.andi", OnBools | Intersects | TakesStrided}},
      {"bitwise_or", {"arith.ori", OnBools}}, {"bitwise_not", {&Element::logical_not, OnBools}},
      {"bitwise_xor", {"arith.xori", OnBools}}, {"logical_xor", {"arith.xori", OnBools}},
      {"bitwise_and", {"arith.andi", OnBools | Intersects | TakesStrided}},
      {"masked_fill", {&Element::masked_fill, Selects}},
      {"eq", {"arith.cmpf oeq,", Compares}}, {"ne", {"arith.cmpf une,", Compares}},
      {"lt", {"arith.cmpf olt,", Compares}}, {"le", {"arith.cmpf ole,", Compares}},
      {"gt", {"arith.cmpf ogt,", Compares}}, {"ge", {"arith.cmpf oge,", Compares}},
      {"neg", {"arith.negf"}},     {"abs", {"math.absf"}},         {"round", {"math.roundeven"}},
      {"floor", {"math.floor"}},   {"ceil", {"math.ceil"}},        {"trunc", {"math.trunc"}},
      {"exp", {"math.exp"}},       {"log", {"math.log"}},          {"sqrt", {"math.sqrt"}},
      {"expm1", {"math.expm1"}},   {"log1p", {"math.log1p"}},      {"rsqrt", {"math.rsqrt"}},
      {"sin", {"math.sin"}},       {"cos", {"math.cos"}},          {"tan", {"math.tan"}},
      {"sinh", {"math.sinh"}},     {"cosh", {"math.cosh"}},        {"tanh", {"math.tanh"}},
      {"asin", {"math.asin"}},     {"atan", {"math.atan"}},        {"erf", {"math.erf"}},
      {"asinh", {"math.asinh"}},   {"atanh", {"math.atanh"}},      {"pow", {"math.powf"}},
      {"exp2", {"math.exp2"}},     {"log2", {"math.log2"}},        {"log10", {"math.log10"}},
      {"acos", {"math.acos"}},     {"acosh", {"math.acosh"}},
      {"sign", {&Element::sign}},  {"square", {&Element::square}}, {"clamp", {&Element::clamp}},
      {"relu", {&Element::relu}},  {"silu", {&Element::silu}},     {"gelu", {&Element::gelu}},
      {"sigmoid", {&Element::sigmoid}}, {"leaky_relu", {&Element::leaky_relu}},
      {"softplus", {&Element::softplus}},
      {"reciprocal", {&Element::reciprocal}},
      // clang-format on
  };
  return {table.begin(), table.end()};
}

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
    // Each operand moves to the mask's pattern, so a present entry that it lacks becomes a zero.
    for (Ssa& x : data) x = writer.pointwise({flags, x}, shape, x.dtype, last, {.left = true});
  }
  const Ssa values = writer.pointwise(data, shape, result.dtype, formula);
  const auto present_or_zero = [&](const Scalars& v) {
    return writer.apply("arith.select", {v[0], v[1], writer.constant(0, result.dtype)},
                        result.dtype);
  };
  return {writer.pointwise({flags, values}, shape, result.dtype, present_or_zero), flags};
}

}  // namespace sievegrad::detail::program
