#include "support/checks.h"

namespace sievegrad::test {
namespace {

std::vector<std::string> names(const nn::NamedTensors& tensors) {
  std::vector<std::string> found;
  for (const auto& named : tensors) found.push_back(named.first);
  return found;
}

nn::Sequential small_model() {
  nn::Sequential model{nn::Flatten(), nn::SparseLinear(6, 5, {.sparsity = 0.5}), nn::LayerNorm(5),
                       nn::Dropout(), nn::Linear(5, 2, {.bias = false})};
  model.to(test_device());
  return model;
}

TEST(Module, NamesItsTensorsAndListsTiedOnesOnce) {
  const nn::SparseLinear first(3, 3, {.sparsity = 0.5, .dtype = float64});
  nn::Sequential model{first, nn::SparseLinear::from_weight(first.weight())};
  model[1].register_buffer("count", zeros(1));
  EXPECT_EQ(names(model.named_parameters()), (std::vector<std::string>{"0.weight", "0.bias"}));
  EXPECT_EQ(names(model.named_buffers()), std::vector<std::string>{"1.count"});
  EXPECT_EQ(model.state_dict().size(), 4);

  const Tensor x = ones(3, {.dtype = float64});
  const Tensor dense = first.weight().detach().to_dense().requires_grad_();
  sum(model(x)).backward();
  sum(linear(linear(x, dense, first.bias().detach()), dense)).backward();
  EXPECT_TRUE(is_close(first.weight().grad(), dense.grad().sparse_mask(first.weight())));
}

TEST(Module, EvalModeReachesEveryChild) {
  nn::Sequential model{small_model()};
  const Tensor x = randn({8, 2, 3}, on_device(float32));
  EXPECT_FALSE(equal(model(x), model(x)));
  model.eval();
  EXPECT_TRUE(equal(model(x), model(x)));
}

TEST(Module, LoadsValuesAndPatternsOrNothing) {
  const nn::Sequential source = small_model();
  nn::Sequential model = small_model();
  const Tensor weight = model.parameters()[0];
  const Tensor before = weight.detach().clone();
  nn::StateDict state = source.state_dict();
  state["4.weight"] = zeros({3, 3});
  EXPECT_REFUSES(ValueError, "'4.weight' is strided [3, 3]", model.load_state_dict(state));
  EXPECT_TRUE(equal(weight, before));
  model.load_state_dict(source.state_dict());
  EXPECT_TRUE(equal(weight, source.parameters()[0]));
  nn::init::zeros_(weight);
  EXPECT_FALSE(equal(weight, source.parameters()[0]));
}

TEST(Module, RefusesTiedIntegersThatDifferBeyondTheDigitsOfFloat64) {
  const Tensor large = full(1, std::int64_t{1} << 60, {int64});
  nn::Module model;
  model.register_buffer("b", model.register_buffer("a", large.clone()));
  const nn::StateDict state{{"a", large}, {"b", large + 1}};
  EXPECT_REFUSES(ValueError, "are tied in the model", model.load_state_dict(state));
}

TEST(Module, ConvertsBehindExistingHandles) {
  nn::Sequential model = small_model();
  const Tensor weight = model.parameters()[0];
  model.to(float64);
  sum(model(randn({4, 6}, on_device()))).backward();
  EXPECT_EQ(weight.grad().dtype(), float64);
}

TEST(Module, LoadsIntoABufferThatWasTakenFromASparseTensor) {
  const Tensor a = ones({1, 2}).to_sparse_csr();
  nn::Module model;
  const Tensor columns = model.register_buffer("columns", a.col_indices());
  model.load_state_dict({{"columns", zeros_like(columns)}});
  EXPECT_EQ(columns[1].item(), 0);
  EXPECT_EQ(a.col_indices()[1].item(), 1);
}

TEST(Module, RefusesBadRegistrations) {
  const auto model = std::make_shared<nn::Module>();
  model->register_buffer("a", zeros(1));
  EXPECT_REFUSES(ValueError, "already taken", model->register_parameter("a", zeros(1)));
  EXPECT_REFUSES(ValueError, "dot", model->register_parameter("a.b", zeros(1)));
  EXPECT_REFUSES(AutogradError, "not a leaf", model->register_parameter("b", leaf(1) * 2));
  EXPECT_REFUSES(ValueError, "contain itself", model->register_module("c", model));
  EXPECT_REFUSES(ValueError, "SparseLinear: the sparsity is 90",
                 nn::SparseLinear(2, 2, {.sparsity = 90}));
}

TEST(Module, ActivationsAreTheirFunctions) {
  nn::Sequential model{nn::GELU(), nn::Tanh(), nn::ReLU(), nn::Sigmoid()};
  const Tensor x = real({-1, 2});
  EXPECT_TRUE(is_close(model(x), sigmoid(relu(tanh(gelu(x))))));
}

TEST(Init, KeepsTheScaleOfSignalsAtAnySparsity) {
  manual_seed(0);
  const Tensor x = randn({20, 500});
  for (const double sparsity : {0.0, 0.9, 0.98}) {
    nn::SparseLinear layer(500, 400, {.sparsity = sparsity, .bias = false});
    EXPECT_NEAR(var(layer(x)).item(), 1.0 / 3, 0.04);
    nn::init::kaiming_normal_(layer.weight(), {.nonlinearity = "relu"});
    EXPECT_NEAR(var(layer(x)).item(), 2, 0.25);
    nn::init::xavier_uniform_(layer.weight());
    EXPECT_NEAR(var(layer(x)).item(), 2 * 500.0 / 900, 0.15);
  }
}

TEST(Init, ScalesEachRowByItsOwnCount) {
  const Tensor stored = ones({2, 4000});
  stored.index_put_({1, Slice{.start = 1000}}, 0);
  const Tensor weight =
      nn::init::kaiming_uniform_(stored.to_sparse_csr(), {.nonlinearity = "linear"});
  EXPECT_TRUE(holds(sum(square(weight), 1), {1, 1}, 0.05));
  const Tensor dense = nn::init::kaiming_normal_(empty({100, 4, 25}), {.mode = "fan_out"});
  EXPECT_NEAR(var(dense).item(), 2.0 / 2500, 1e-4);
  EXPECT_NEAR(mean(nn::init::uniform_(dense, 2, 4)).item(), 3, 0.05);
  EXPECT_NEAR(stddev(nn::init::normal_(dense, 1, 3)).item(), 3, 0.1);
}

}  // namespace
}  // namespace sievegrad::test
