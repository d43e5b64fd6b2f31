#include "cases.h"

namespace sievegrad::cli::builtin {

void add_elementwise(Cases& cases) {
  using Unary = std::pair<const char*, Tensor (*)(X)>;
  for (const auto& [name, call] :
       std::initializer_list<Unary>{{"abs", abs},
                                    {"asinh", asinh},
                                    {"atan", atan},
                                    {"ceil", ceil},
                                    {"erf", erf},
                                    {"expm1", expm1},
                                    {"floor", floor},
                                    {"gelu", gelu},
                                    {"neg", neg},
                                    {"relu", relu},
                                    {"round", round},
                                    {"sign", sign},
                                    {"silu", silu},
                                    {"sin", sin},
                                    {"sinh", sinh},
                                    {"square", square},
                                    {"tanh", tanh},
                                    {"trunc", trunc},
                                    {"asin", [](X a) { return asin(below_one(a)); }},
                                    {"atanh", [](X a) { return atanh(below_one(a)); }},
                                    {"tan", [](X a) { return tan(below_one(a)); }},
                                    {"log1p", [](X a) { return log1p(positive(a)); }},
                                    {"sqrt", [](X a) { return sqrt(positive(a)); }},
                                    {"pow", [](X a) { return pow(a, 3); }},
                                    {"clamp", [](X a) { return clamp(a, -0.5, 0.5); }},
                                    {"leaky_relu", [](X a) { return leaky_relu(a); }},
                                    {"dropout", [](X a) { return dropout(a); }}}) {
    cases.add(name, every_layout(), call);
  }
  for (const auto& [name, call] :
       std::initializer_list<Unary>{{"cos", cos},
                                    {"cosh", cosh},
                                    {"exp", exp},
                                    {"sigmoid", sigmoid},
                                    {"log", [](X a) { return log(positive(a)); }},
                                    {"reciprocal", [](X a) { return reciprocal(positive(a)); }},
                                    {"rsqrt", [](X a) { return rsqrt(positive(a)); }}}) {
    cases.add(name, filling(), call);
  }
  using Binary =
      std::pair<const char*, Tensor (*)(const sievegrad::Operand&, const sievegrad::Operand&)>;
  for (const auto& [name, call] : std::initializer_list<Binary>{
           {"add", add}, {"sub", sub}, {"mul", mul}, {"maximum", maximum}, {"minimum", minimum}}) {
    cases.add(name, every_layout(), {Operand::Alike},
              [call = call](In in) { return call(in[0], in[1]); });
  }
  cases.add("div", every_layout(), {Operand::Row}, [](In in) { return in[0] / in[1]; });
  cases.add("floor_divide", filling(), {Operand::Row},
            [](In in) { return floor_divide(in[0], in[1]); });
  cases.add("remainder", filling(), {Operand::Row}, [](In in) { return remainder(in[0], in[1]); });
  cases.add("where", every_layout(), {Operand::Alike},
            [](In in) { return where(in[1].detach() > 0, in[0], in[1]); });
  cases.add("mul_", every_layout(), {Operand::Row}, [](In in) { return in[0].clone() *= in[1]; });
  cases.jump_from_order(
      1, {"ceil", "floor", "round", "sign", "trunc", "floor_divide", "remainder", "where"});
  cases.jump_from_order(2, {"abs", "relu", "clamp", "leaky_relu", "maximum", "minimum"});
}

void add_reductions(Cases& cases) {
  using Reduce = std::pair<const char*, Tensor (*)(X, const Dims&, bool)>;
  for (const auto& [name, call] : std::initializer_list<Reduce>{{"sum", sum},
                                                                {"mean", mean},
                                                                {"prod", prod},
                                                                {"amax", amax},
                                                                {"amin", amin},
                                                                {"norm", norm},
                                                                {"median", median}}) {
    cases.add(name, every_layout(), [call = call](X a) {
      return cat({call(a, 0, false), call(a, 1, false)});
    });
  }
  cases.add("vector_norm", every_layout(), [](X a) { return vector_norm(a, 3, 0); });
  cases.add("var", every_layout(), [](X a) { return var(a, 0); });
  cases.add("stddev", every_layout(), [](X a) { return stddev(a, 0); });
  cases.add("normalize", every_layout(), [](X a) { return normalize(a, {.dims = 0}); });
  cases.add("logsumexp", filling(), [](X a) { return logsumexp(a, 1); });
  cases.add("softmax", filling(), [](X a) { return softmax(a, 1); });
  cases.add("log_softmax", filling(), [](X a) { return log_softmax(a, 0); });
  cases.add("cumsum", filling(), [](X a) { return cumsum(a, 1); });
  cases.add("sparse.softmax", sparse_layouts(), [](X a) { return sparse::softmax(a, 1); });
  cases.add("sparse.log_softmax", sparse_layouts(), [](X a) { return sparse::log_softmax(a, 0); });
  cases.jump_from_order(1, {"normalize"});
  cases.jump_from_order(2, {"amax", "amin", "norm", "median", "vector_norm", "stddev"});
}

}  // namespace sievegrad::cli::builtin
