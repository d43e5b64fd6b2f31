// Each differentiable operation as a function of a matrix `a`, which may be the user's and large.
// Further operands are thin, or lie on a's pattern.

#include <sievegrad/sievegrad.h>

#include "gradcheck.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;
using In = const Tensors&;
using X = const Tensor&;
using Layouts = std::vector<std::string>;

const Layouts& every_layout() { return autograd::gradcheck_layouts(); }
Layouts plain_layouts() { return {"strided", "coo", "csr", "csc", "bsr", "bsc"}; }
Layouts sparse_layouts() { return {"coo", "csr", "csc", "bsr", "bsc"}; }
/// For operations that would fill a plain sparse tensor.
Layouts filling() { return {"strided", "masked", "masked-csr"}; }

/// 6 x 4, with an empty row and a stored zero.
Tensor sample_matrix() {
  const Tensor positions =
      tensor({{0, 0, 0, 1, 1, 3, 3, 3, 4, 4, 5, 5}, {0, 1, 3, 1, 2, 0, 2, 3, 0, 3, 1, 2}});
  return sparse_coo_tensor(positions, randn(12, {float64}) * (arange(12) != 6), {6, 4});
}

enum class Operand : std::uint8_t {
  Alike,  ///< On a's pattern.
  Row,    ///< [columns], away from zero.
  Thin,   ///< [columns, 2]
  Tall,   ///< [rows, 2]
};

Tensor make(Operand operand, X a) {
  switch (operand) {
    case Operand::Alike: return randn_like(a);
    case Operand::Row: return rand(a.size(1), {float64}) + 0.5;
    case Operand::Thin: return randn({a.size(1), 2}, {float64});
    case Operand::Tall: break;
  }
  return randn({a.size(0), 2}, {float64});
}

class Cases {
 public:
  void add(std::string name, Layouts layouts, const std::vector<Operand>& operands,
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

  void add(std::string name, Layouts layouts, const std::function<Tensor(X)>& call) {
    add(std::move(name), std::move(layouts), {}, [call](In in) { return call(in[0]); });
  }

  std::vector<autograd::NamedCase> all;
};

Tensor on_values(X a, Tensor (*change)(X)) { return a.with_values(change(a.flat_values())); }
/// Stored values moved into a function's domain.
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
}

void add_shaping(Cases& cases) {
  using Unary = std::pair<const char*, Tensor (*)(X)>;
  for (const auto& [name, call] : std::initializer_list<Unary>{
           {"reshape",
            [](X a) {
              return reshape(a, {a.size(1), a.size(0)});
            }},
           {"flatten", [](X a) { return flatten(a); }},
           {"unsqueeze", [](X a) { return unsqueeze(a, 1); }},
           {"squeeze", [](X a) { return squeeze(unsqueeze(a, 0), 0); }},
           {"expand",
            [](X a) {
              return expand(a, {2, -1, -1});
            }},
           {"transpose", [](X a) { return a.t(); }},
           {"permute",
            [](X a) {
              return permute(unsqueeze(a, 0), {2, 0, 1});
            }},
           {"index",
            [](X a) {
              return a.index({Slice{.step = 2}, Slice{.step = 3}});
            }},
           {"slice", [](X a) { return slice(a, 1, {.step = 2}); }},
           {"narrow", [](X a) { return narrow(a, 0, 0, (a.size(0) + 1) / 2); }},
           {"select", [](X a) { return select(a, 0, 0); }},
           {"index_select",
            [](X a) { return index_select(a, 0, first_and_last(a.size(0), a.device())); }},
           {"cat",
            [](X a) {
              return cat({a, square(a)}, 1);
            }},
           {"stack",
            [](X a) {
              return stack({a, square(a)});
            }},
           {"block_diag",
            [](X a) {
              return block_diag({a, square(a)});
            }},
           {"diagonal", [](X a) { return diagonal(a); }},
           {"tril", [](X a) { return tril(a); }},
           {"triu", [](X a) { return triu(a); }},
           {"to_dense", [](X a) { return a.to_dense(); }},
           {"to_sparse", [](X a) { return positive(a).to_sparse_csc(); }},
           {"with_values", [](X a) { return positive(a); }},
           {"sparse_mask",
            [](X a) { return a.sparse_mask(ones_like(a).get_data().to_sparse_csc()); }},
           {"as_masked_tensor",
            [](X a) { return masked::as_masked_tensor(a, tril(ones_like(a, {boolean}))); }}}) {
    cases.add(name, every_layout(), call);
  }
  const Layouts masked{"masked", "masked-csr"};
  cases.add("to_tensor", masked, [](X a) { return a.to_tensor(0); });
  cases.add("forward_fill", masked, [](X a) { return forward_fill(a, 0); });
  cases.add("index_put_", {"strided", "masked"}, {Operand::Row},
            [](In in) { return in[0].clone().index_put_({0}, in[1]); });
  cases.add("sparse_csr_tensor", {"csr"}, [](X a) {
    return sparse_csr_tensor(a.crow_indices(), a.col_indices(), a.values(), a.shape());
  });
}

/// The leading square of `a`, scaled, with 4 added to its diagonal so that it is far from singular.
Tensor regular(X a) {
  const Int side = std::min(a.size(0), a.size(1));
  const Tensor corner = a.index({Slice{.stop = side}, Slice{.stop = side}});
  const Tensor scale = sqrt(sum(square(corner)) + 1);
  return corner / scale + sparse::eye(side, sparse_csr, {a.dtype(), a.device()}) * 4;
}

void add_products(Cases& cases) {
  using enum Operand;
  cases.add("matmul", every_layout(), {Thin}, [](In in) { return matmul(in[0], in[1]); });
  cases.add("matmul/transposed", every_layout(), {Tall},
            [](In in) { return matmul(in[1].t(), in[0]); });
  cases.add("matmul/alike", every_layout(), {Alike},
            [](In in) { return matmul(in[0].t(), in[1]); });
  cases.add("bmm", every_layout(), {Thin}, [](In in) {
    return bmm(stack({in[0], -in[0]}), stack({in[1], in[1]}));
  });
  cases.add("addmm", every_layout(), {Thin, Tall}, [](In in) {
    return addmm(in[2], in[0], in[1], {0.5, 2});
  });
  cases.add("linear", every_layout(), {Thin, Tall},
            [](In in) { return linear(in[1].t(), in[0], select(in[2], 1, 0)); });
  cases.add("sparse.sampled_addmm", sparse_layouts(), {Tall, Thin},
            [](In in) { return sparse::sampled_addmm(in[0], in[1], in[2].t()); });
  cases.add("sparse.mm", sparse_layouts(), {Thin}, [](In in) {
    using enum sparse::Reduce;
    return cat({sparse::mm(in[0], in[1], Mean), sparse::mm(in[0], in[1], Amax),
                sparse::mm(in[0], in[1], Amin)});
  });
  const auto right_side = [](In in) {
    return narrow(in[1], 0, 0, std::min(in[0].size(0), in[0].size(1)));
  };
  cases.add("linalg.solve", plain_layouts(), {Thin}, [=](In in) {
    const auto method = in[0].device().is_cpu() ? linalg::Method::Lu : linalg::Method::Bicgstab;
    return linalg::solve(regular(in[0]), right_side(in), {method, 1e-14});
  });
  cases.add("linalg.solve_triangular", plain_layouts(), {Thin},
            [=](In in) { return linalg::solve_triangular(regular(in[0]), right_side(in), {}); });
  cases.add("scaled_dot_product_attention", plain_layouts(), {Tall, Thin, Thin}, [](In in) {
    return scaled_dot_product_attention(in[1], in[2], in[3],
                                        {.attn_mask = ones_like(in[0], {boolean}), .bias = in[0]});
  });
}

void add_images(Cases& cases) {
  const Layouts whole{"strided", "masked"};
  const auto image = [](X a) { return unsqueeze(a, 0); };
  cases.add("conv1d", every_layout(), {Operand::Thin},
            [](In in) { return conv1d(in[1], unsqueeze(in[0], 2), {}, {.padding = 1}); });
  cases.add("conv2d", every_layout(), {Operand::Thin}, [=](In in) {
    return conv2d(image(in[1]), reshape(in[0], {in[0].size(0), 1, -1, 1}), {}, {.padding = 1});
  });
  cases.add("max_pool2d", whole, [=](X a) { return max_pool2d(image(a), 2, {.padding = 1}); });
  cases.add("avg_pool2d", whole, [=](X a) { return avg_pool2d(image(a), 3, {2, 1}); });
  cases.add("adaptive_avg_pool2d", whole, [=](X a) { return adaptive_avg_pool2d(image(a), 3); });
  cases.add("batch_norm", filling(), {Operand::Row},
            [](In in) { return batch_norm(in[0], {.weight = in[1], .training = true}); });
}

void add_positions(Cases& cases) {
  const auto rows = [](X a) { return first_and_last(a.size(0), a.device()); };
  const auto three_rows = [=](X a) { return expand(unsqueeze(rows(a), 1), {3, a.size(1)}); };
  cases.add("gather", every_layout(), [=](X a) { return gather(a, 0, three_rows(a)); });
  cases.add("index/arrays", every_layout(), [=](X a) {
    return index(a, {rows(a), first_and_last(a.size(1), a.device())});
  });
  cases.add("flip", every_layout(), [](X a) { return flip(a, 0); });
  cases.add("pad", every_layout(), [](X a) { return pad(a, {1, 2}); });
  cases.add("repeat_interleave", every_layout(), [](X a) { return repeat_interleave(a, 2, 0); });
  cases.add("nan_to_num", every_layout(), [](X a) { return nan_to_num(a); });
  cases.add("sort", {"strided", "masked"}, [](X a) { return sort(a).values; });
  cases.add("index_add", {"strided"},
            [=](X a) { return index_add(a, 0, rows(a), sin(index_select(a, 0, rows(a)))); });
  cases.add("scatter_reduce", {"strided"}, [=](X a) {
    return scatter_reduce(a, 0, three_rows(a), cos(index_select(a, 0, rows(a))),
                          ScatterReduce::Prod);
  });
  cases.add("einsum", {"strided"}, {Operand::Thin, Operand::Tall},
            [](In in) { return einsum("ij,jk,ik->k", in); });
}

void add_network(Cases& cases) {
  using enum Operand;
  const LossOptions each{Reduction::None};
  cases.add("layer_norm", filling(), {Row, Row}, [](In in) {
    return layer_norm(in[0], in[0].size(1), {in[1], in[2]});
  });
  cases.add("embedding", {"strided"}, [](X a) {
    return embedding(first_and_last(a.size(0), a.device()), a, {.sparse = true});
  });
  cases.add("mse_loss", filling(), {Alike}, [=](In in) { return mse_loss(in[0], in[1], each); });
  cases.add("binary_cross_entropy", filling(), {Alike}, [=](In in) {
    return binary_cross_entropy(probability(in[0]), probability(in[1]), each);
  });
  cases.add("binary_cross_entropy_with_logits", filling(), {Alike}, [=](In in) {
    return binary_cross_entropy_with_logits(in[0], probability(in[1]), each);
  });
  cases.add("cross_entropy", filling(), [](X a) {
    return cross_entropy(a, remainder(arange(a.size(0), {.device = a.device()}), a.size(1)),
                         {Reduction::None, {}, 0, 0.1});
  });
}

}  // namespace

std::vector<autograd::NamedCase> builtin_cases() {
  Cases cases;
  for (const auto add : {add_elementwise, add_reductions, add_shaping, add_products, add_images,
                         add_positions, add_network})
    add(cases);
  std::ranges::sort(cases.all, {}, &autograd::NamedCase::name);
  return cases.all;
}

}  // namespace sievegrad::cli
