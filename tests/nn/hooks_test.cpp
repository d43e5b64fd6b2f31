// The hooks and parametrizations of modules. The Python tests compare their like with PyTorch.

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using nn::utils::parametrizations::weight_norm;
using nn::utils::parametrize::is_parametrized;
using nn::utils::parametrize::register_parametrization;
using nn::utils::parametrize::remove_parametrizations;

nn::ForwardHook counting_into(int& calls) {
  return [&calls](In /*inputs*/, In /*outputs*/) {
    ++calls;
    return Tensors();
  };
}

TEST(ModuleHooks, ReplaceInputsAndOutputsInOrderUntilRemoved) {
  nn::Identity layer;
  HookHandle added = layer.register_forward_pre_hook([](In in) { return Tensors{in[0] + 1}; });
  layer.register_forward_pre_hook([](In in) { return Tensors{in[0] * 2}; }, true);
  HookHandle scaled =
      layer.register_forward_hook([](In in, In out) { return Tensors{10 * out[0] + in[0]}; });
  EXPECT_TRUE(holds(layer(real({1, 2})), {33, 55}));
  EXPECT_TRUE(holds(layer.forward(real({1, 2})), {1, 2}));
  added.remove();
  scaled.remove();
  EXPECT_TRUE(holds(layer(real({1, 2})), {2, 4}));
  layer.register_forward_hook([](In in, In out) { return Tensors{in[0], out[0]}; });
  EXPECT_REFUSES(ValueError, "must return 1", layer(real(1)));
  EXPECT_REFUSES(ValueError, "empty function", layer.register_forward_hook({}));
}

TEST(ModuleHooks, MayRemoveThemselves) {
  nn::Identity layer;
  HookHandle handle;
  handle = layer.register_forward_pre_hook([&handle, factor = real(3)](In in) {
    handle.remove();
    return Tensors{in[0] * factor};
  });
  EXPECT_TRUE(holds(layer(real(1)), 3));
  EXPECT_FALSE(layer.has_hooks());
}

TEST(ModuleHooks, ChangeGradientsAfterTheModuleIsGone) {
  const Tensor x = sparse_leaf({{1, 0}, {0, -2}});
  Tensor y, seen;
  {
    nn::ReLU layer;
    layer.register_full_backward_pre_hook([](In grads) { return Tensors{grads[0] * 2}; });
    layer.register_full_backward_hook([&](In grad_input, In grad_output) {
      seen = grad_output[0];
      return Tensors{grad_input[0] * 3};
    });
    y = layer(x);
  }
  sum(y).backward();
  EXPECT_TRUE(holds(seen, {{2, 0}, {0, 2}}) && same_pattern(seen, x));
  EXPECT_TRUE(holds(x.grad(), {{6, 0}, {0, 0}}));
}

TEST(ModuleHooks, RunInBackwardWhereNoInputRequiresGrad) {
  nn::Linear layer(2, 1, {.dtype = float64, .device = test_device()});
  Tensors seen;
  layer.register_full_backward_hook([&](In grad_input, In grad_output) {
    seen = {grad_input[0], grad_output[0]};
    return Tensors();
  });
  sum(layer(real({1, 2}))).backward();
  EXPECT_TRUE(!seen.at(0).defined() && holds(seen.at(1), {1}));
}

TEST(ModuleHooks, AreNotSkippedByFusedLayers) {
  const nn::SparseLinearOptions options{.sparsity = 0.9, .device = test_device()};
  nn::Sequential model{nn::SparseLinear(64, 64, options), nn::ReLU(),
                       nn::SparseLinear(64, 64, options), nn::ReLU(),
                       nn::SparseLinear(64, 64, options)};
  const Tensor x = randn({64, 64}, on_device(float32));
  const Tensor plain = model(x);
  for (std::size_t position = 0; position < model.size(); ++position) {
    int calls = 0;
    HookHandle handle = model[position].register_forward_hook(counting_into(calls));
    EXPECT_TRUE(is_close(model(x), plain, 1e-5));
    EXPECT_EQ(calls, 1) << position;
    handle.remove();
  }
}

TEST(ModuleHooks, SeeCallsWithSeveralArguments) {
  const Device device = test_device();
  const Tensor x = randn({3, 2, 4}, on_device(float32));
  int calls = 0;
  const auto hooked = [&](auto module) {
    module.register_forward_hook(counting_into(calls));
    return module;
  };
  hooked(nn::GRU(4, 4, {.device = device}))(x, Tensor());
  hooked(nn::LSTM(4, 4, {.device = device}))(x, nn::LSTMState());
  hooked(nn::GRUCell(4, 4, {.device = device}))(x[0], x[1]);
  hooked(nn::LSTMCell(4, 4, {.device = device}))(x[0], {x[1], x[2]});
  hooked(nn::EmbeddingBag(4, 4, {}, {.device = device}))(whole({1, 2}), whole({0}));
  hooked(nn::MultiheadAttention(4, 2, {.device = device})).forward_with_weights(x, x, x);
  hooked(nn::MSELoss())(x, x);
  EXPECT_EQ(std::exchange(calls, 0), 7);

  const nn::TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 4, .device = device});
  nn::TransformerEncoder encoder(layer, 2);
  for (const char* name : {"", "layers.1", "layers.0.self_attn", "layers.0.linear1"})
    encoder.get_submodule(name).register_forward_hook(counting_into(calls));
  encoder(x, {.is_causal = true});
  EXPECT_EQ(calls, 4);
  EXPECT_REFUSES(ValueError, "hooks or parametrizations", nn::TransformerEncoder(hooked(layer), 2));
}

TEST(ModuleHooks, AreExported) {
  nn::Identity layer;
  layer.register_forward_hook([](In /*inputs*/, In out) { return Tensors{out[0] * 2}; });
  EXPECT_TRUE(holds(export_program(layer, real({1, 2}))({real({3, 4})})[0], {6, 8}));
}

TEST(WeightNorm, TrainsLengthsAndDirectionsOnThePattern) {
  nn::Linear layer = nn::SparseLinear::from_weight(sparse_leaf({{3, 0, 4}, {0, 0, 0}, {0, 1, 0}}));
  weight_norm(layer);
  const Tensor g = layer.get_parameter("parametrizations.weight.original0");
  const Tensor v = layer.get_parameter("parametrizations.weight.original1");
  EXPECT_EQ(layer.parameters().size(), 2U);
  EXPECT_TRUE(holds(g, {{5}, {2}, {1}}) && same_pattern(layer.weight(), v));
  sum(layer(real({1, 1, 0}))).backward();
  EXPECT_TRUE(holds(g.grad(), {{0.6}, {0}, {1}}));
  EXPECT_TRUE(holds(v.grad(), {{0.64, 0, -0.48}, {0, 0, 0}, {0, 0, 0}}));
  EXPECT_REFUSES(ValueError, "remove_parametrizations", layer.reset_parameters());
  g.detach().fill_(10);
  remove_parametrizations(layer, "weight");
  EXPECT_FALSE(is_parametrized(layer));
  EXPECT_TRUE(holds(layer.get_parameter("weight"), {{6, 0, 8}, {0, 0, 0}, {0, 10, 0}}));
}

TEST(WeightNorm, ReachesEveryKindOfLayer) {
  const Device device = test_device();
  const Tensor x = randn({3, 4, 4}, on_device(float32));
  const auto check = [&](auto layer, const std::string& path, const std::string& name,
                         const Tensor& input) {
    const Tensor before = layer(input);
    weight_norm(layer.get_submodule(path), name);
    const Tensor after = layer(input);
    EXPECT_TRUE(is_close(after, before, 1e-5)) << name;
    sum(after).backward();
    for (const auto& [key, parameter] : layer.named_parameters())
      EXPECT_TRUE(parameter.grad().defined()) << key;
  };
  check(nn::Conv1d(4, 2, 3, {.device = device}), "", "weight", x);
  check(nn::GRUCell(4, 2, {.device = device}), "", "weight_ih", x[0]);
  check(nn::LSTM(4, 2, {.device = device}), "", "weight_hh_l0", x);
  check(nn::MultiheadAttention(4, 2, {.device = device}), "", "in_proj_weight", x);
  check(nn::MultiheadAttention(4, 2, {.device = device}), "out_proj", "weight", x);
}

TEST(WeightNorm, LeavesTheDirectionsToSparsify) {
  nn::Linear layer(4, 4, {.device = test_device()});
  weight_norm(layer);
  EXPECT_EQ(sparsity::sparsify(layer, 0.5).size(), 1U);
  EXPECT_EQ(layer.weight().nnz(), 8);
}

TEST(Parametrization, KeepsTheOriginalAndChainsSteps) {
  const Tensor weight = leaf({{1, -2}});
  nn::Linear layer = nn::Linear::from_weight(weight);
  register_parametrization(layer, "weight", nn::ReLU());
  const nn::Linear copy = layer;
  register_parametrization(layer, "weight", nn::Sigmoid());
  EXPECT_TRUE(layer.get_parameter("parametrizations.weight.original").is_same(weight));
  EXPECT_TRUE(holds(layer(real({0, 1})), {0.5}));
  EXPECT_REFUSES(ValueError, "unsafe", register_parametrization(layer, "weight", nn::Flatten(0)));
  remove_parametrizations(layer, "weight", false);
  EXPECT_TRUE(layer.weight().is_same(weight) && holds(weight, {{1, -2}}));
  EXPECT_TRUE(holds(copy.weight(), {{1, 0}}));
}

TEST(Parametrization, RefusesATensorThatTheModuleMayHaveKept) {
  nn::Module own;
  own.register_parameter("weight", real({{1, 2}}));
  EXPECT_REFUSES(ValueError, "own_tensor", weight_norm(own));
  EXPECT_REFUSES(ValueError, "no parameter or buffer", weight_norm(own, "bias"));
}

}  // namespace
}  // namespace sievegrad::test
