// Checks the kinds that primitives declare against the numbers that they compute.
//
// The kinds of a graph's nodes bound the degree of its result as a polynomial in the inputs, and
// say whether it is elementwise. Finite differences then test both claims.

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/core/detail/tensor_impl.h>

#include <map>
#include <set>

#include "inputs.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using detail::Node;
using detail::PrimitiveKind;
using Function = std::function<Tensor(In)>;
using KindOf = std::function<PrimitiveKind(const Node&)>;

/// Higher differences would drown in rounding errors.
constexpr int highest_degree = 2;
/// The table's values are farther than three such steps from any kink.
constexpr double small_step = 1e-3;

PrimitiveKind declared(const Node& node) { return node.kind(); }

const Node* node_of(const Tensor& x) { return detail::edge_of(detail::raw_values(x)).node.get(); }

/// The stored values, with zeros under a mask.
Tensor numbers_of(const Tensor& x) {
  const Tensor values = detail::wrap(detail::raw_values(x).alias());
  if (!x.is_masked()) return reshape(values, {values.numel()});
  return reshape(where(detail::wrap(detail::mask_of(x)), values, 0), {values.numel()});
}

Tensor moved(const Tensor& x, const Tensor& change) {
  const Tensor values = detail::wrap(detail::raw_values(x).alias());
  return detail::wrap_like(detail::raw_values(values + reshape(change, values.shape())), x);
}

/// What the kinds in a graph promise about its result, as a function of all its leaves.
class Promises {
 public:
  Promises(const Node* root, KindOf kind_of) : kind_of_(std::move(kind_of)) {
    degree = degree_of(root);
  }

  int degree = 0;  ///< Above `highest_degree` where nothing is promised.
  bool is_elementwise = true;
  std::set<std::string_view> names;

 private:
  int degree_of(const Node* node) {
    if (node == nullptr) return 0;
    if (node->inputs.empty()) return 1;
    if (const auto found = degrees_.find(node); found != degrees_.end()) return found->second;
    const PrimitiveKind kind = kind_of_(*node);
    names.insert(node->name());
    // A reshape keeps the row-major order, in which the elements are compared.
    is_elementwise &= has(kind, PrimitiveKind::Elementwise) || node->name() == "reshape";
    std::vector<int> degrees;
    degrees.reserve(node->inputs.size());
    for (const detail::Edge& input : node->inputs) degrees.push_back(degree_of(input.node.get()));
    int result = std::ranges::max(degrees);
    if (has(kind, PrimitiveKind::Bilinear)) {
      result = std::max(result, degrees[0] + degrees[1]);
    } else if (!has(kind, PrimitiveKind::Linear)) {
      result = highest_degree + 1;
    }
    return degrees_[node] = std::min(result, highest_degree + 1);
  }

  KindOf kind_of_;
  std::map<const Node*, int> degrees_;
};

/// Varies the inputs at the positions `varied`, and holds the others constant.
testing::AssertionResult keeps_promises_for(const Function& function, const Tensors& inputs,
                                            const std::vector<std::size_t>& varied, double step,
                                            const KindOf& kind_of) {
  const auto evaluate = [&](const std::function<Tensor(const Tensor&)>& change) {
    Tensors arguments = inputs;
    for (const std::size_t i : varied) {
      const Tensor positions = arange(detail::value_count(inputs[i]), on_device(float64));
      arguments[i] = moved(inputs[i], change(positions) * step).requires_grad_();
    }
    manual_seed(1);
    return function(arguments);
  };
  const Tensor start = evaluate([](const Tensor& positions) { return positions * 0; });
  if (!start.requires_grad() || detail::value_count(start) == 0) return testing::AssertionSuccess();
  const Promises promises(node_of(start), kind_of);
  const Tensor before = numbers_of(start);
  const auto broken = [&](std::string_view promise) {
    auto failure = testing::AssertionFailure() << "not " << promise << ", though made of:";
    for (const std::string_view name : promises.names) failure << " " << name;
    return failure;
  };
  if (promises.degree <= highest_degree) {
    Tensors differences{before};
    for (int k = 1; k <= promises.degree + 1; ++k) {
      differences.push_back(numbers_of(evaluate([&](const Tensor& at) { return cos(at) * k; })));
    }
    for (; differences.size() > 1; differences.pop_back()) {
      for (std::size_t k = 0; k + 1 < differences.size(); ++k) {
        differences[k] = differences[k + 1] - differences[k];
      }
    }
    const Tensor rounding = (abs(before) + 1) * 1e-11;
    if (any(abs(differences[0]) > rounding).item<bool>()) {
      return broken(promises.degree == 1 ? "linear" : "quadratic");
    }
  }
  if (promises.is_elementwise) {
    const Tensor after =
        numbers_of(evaluate([](const Tensor& at) { return (at == 0).to(float64); }));
    const Tensor is_other = arange(before.numel(), on_device(int64)) > 0;
    if (any(logical_and(abs(after - before) > 0, is_other)).item<bool>()) {
      return broken("elementwise");
    }
  }
  return testing::AssertionSuccess();
}

/// Varies each input alone, and then all together.
testing::AssertionResult keeps_promises(const Function& function, const Tensors& inputs,
                                        double step, const KindOf& kind_of = declared) {
  std::vector<std::size_t> all;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    all.push_back(i);
    auto result = keeps_promises_for(function, inputs, {i}, step, kind_of);
    if (!result) return result << " (in input " << i << ")";
  }
  return all.size() > 1 ? keeps_promises_for(function, inputs, all, step, kind_of)
                        : testing::AssertionSuccess();
}

/// The gradient of the sum of f^2 / 2 at the first input, which reaches the primitives that only
/// gradient rules call.
Function gradient_of(const Function& function) {
  return [function](Tensors inputs) {
    if (!inputs[0].requires_grad()) return inputs[0];
    Tensor y = function(inputs);
    if (!y.requires_grad()) return y;
    const Tensor gradient = autograd::grad(
        {y}, {inputs[0]}, {.grad_outputs = {y}, .create_graph = true, .allow_unused = true})[0];
    return gradient.defined() ? gradient : y;
  };
}

class DeclaredKinds : public testing::TestWithParam<OpCase> {};

TEST_P(DeclaredKinds, HoldForTheOperationAndItsGradient) {
  const OpCase& op = GetParam();
  for (const Sample& sample : op.samples) {
    for_each_layout(sample, float64, [&](const Tensors& inputs, PlainIn) {
      EXPECT_TRUE(keeps_promises(op.call, inputs, small_step));
      if (&sample != op.samples.data()) return;
      EXPECT_TRUE(keeps_promises(gradient_of(op.call), inputs, small_step));
      if (op.takes_masks && (op.takes_sparse_masks || !first_sparse(inputs).is_sparse())) {
        EXPECT_TRUE(keeps_promises(op.call, with_gaps(inputs, 3), small_step));
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Table, DeclaredKinds, testing::ValuesIn(differentiable_cases()),
                         case_name);

Tensors two_matrices() {
  manual_seed(3);
  return {randn({4, 4}, on_device(float64)), randn({4, 4}, on_device(float64))};
}

KindOf with_claim(std::string_view name, PrimitiveKind kind) {
  return [=](const Node& node) { return node.name() == name ? kind : node.kind(); };
}

TEST(Kinds, AFalseDeclarationIsCaught) {
  struct Claim {
    std::string_view name;
    PrimitiveKind kind;
    Function function;
  };
  using enum PrimitiveKind;
  const std::vector<Claim> claims{
      {"exp", Linear, [](In in) { return exp(in[0]); }},
      {"mul", Linear, [](In in) { return in[0] * in[1]; }},
      {"div", Bilinear, [](In in) { return in[0] / in[1]; }},
      {"matmul", Linear, [](In in) { return matmul(in[0], in[1]); }},
      {"matmul", Elementwise, [](In in) { return matmul(in[0], in[1]); }},
      {"softmax", Elementwise, [](In in) { return softmax(in[0], 1); }}};
  for (const auto& [name, kind, function] : claims) {
    EXPECT_TRUE(keeps_promises(function, two_matrices(), small_step)) << name;
    EXPECT_FALSE(keeps_promises(function, two_matrices(), small_step, with_claim(name, kind)))
        << name;
  }
}

// Small steps cannot tell these from linear functions.
TEST(Kinds, PiecewiseLinearPrimitivesAreNotDeclaredLinear) {
  const std::vector<std::pair<std::string_view, Function>> functions{
      {"relu", [](In in) { return relu(in[0]); }},
      {"abs", [](In in) { return abs(in[0]); }},
      {"floor", [](In in) { return floor(in[0]); }},
      {"maximum", [](In in) { return maximum(in[0], in[1]); }},
      {"remainder", [](In in) { return remainder(in[0], in[1]); }},
      {"amax", [](In in) { return amax(in[0], {1}); }},
      {"amax", [](In in) { return amax(in[0].to_sparse_csr(), {1}).to_dense(); }},
      {"amax", [](In in) { return amax(with_gaps(in, 3)[0], {1}); }},
      {"max_pool", [](In in) { return max_pool2d(unsqueeze(in[0], 0), 2); }}};
  for (const auto& [name, function] : functions) {
    EXPECT_TRUE(keeps_promises(function, two_matrices(), 2)) << name;
    EXPECT_FALSE(
        keeps_promises(function, two_matrices(), 2, with_claim(name, PrimitiveKind::Linear)))
        << name;
  }
}

}  // namespace
}  // namespace sievegrad::test
