#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;
using sparsity::Distribution;

/// For each position, 1 where the weight stores nothing.
Tensor holes(const Tensor& weight) { return 1 - ones_like(weight.detach()).to_dense(); }

TEST(SparseConv2d, StartsAtTheScaleOfADenseOne) {
  manual_seed(0);
  nn::SparseConv2d thin(32, 32, 3, 0.9, {.device = test_device()});
  nn::Conv2d whole(32, 32, 3, {.device = test_device()});
  EXPECT_EQ(thin.weight().layout(), sparse_coo);
  EXPECT_EQ(thin.weight().nnz(), 922);
  const Tensor x = randn({2, 32, 5, 5}, on_device(float32));
  EXPECT_NEAR(stddev(thin(x)).item() / stddev(whole(x)).item(), 1, 0.15);
}

TEST(Convolution, NeverHoldsTheUnfoldedInput) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "It counts the CPU's memory.";
  const Tensor x = randn({4, 8, 64, 64}, {.requires_grad = true});
  for (const Tensor& weight :
       {randn({8, 8, 9, 9}), sparse::random({8, 8, 9, 9}, 0.05, {sparse_coo})}) {
    reset_peak_memory_stats();
    const Int before = memory_stats().allocated;
    sum(conv2d(x, weight.requires_grad_(), {}, {.same_padding = true})).backward();
    EXPECT_LT(memory_stats().peak - before, 81 * x.nbytes() / 4);
  }
}

TEST(Convolution, ShowsRigLTheGradientOfItsDenseTwin) {
  manual_seed(0);
  const Tensor x = randn({2, 4, 5, 5}, on_device());
  const Tensor start = sparse::random({6, 2, 3, 3}, 0.2, {sparse_coo, float64, test_device()});
  for (const Layout layout : {sparse_coo, sparse_csc}) {
    const Tensor weight = start.to_sparse(layout).detach().requires_grad_();
    const Tensor twin = start.to_dense().requires_grad_();
    const sparsity::GradientRecorder recorder(weight);
    for (const Tensor& w : {weight, twin}) {
      for (const Tensor& images : {x, sin(x)})
        sum(square(conv2d(images, w, {}, {.groups = 2}))).backward();
    }
    const Tensor scores = abs(twin.grad()) * holes(weight);
    const Tensor grown = sparsity::top_unstored_gradients(recorder, 7);
    EXPECT_TRUE(is_close(sort(index(scores, unbind(grown)), 0, true).values,
                         topk(flatten(scores), 7).values));
    EXPECT_TRUE(equal(grown, sparsity::top_unstored_gradients(recorder, 7, {weight.numel()})));
    sparsity::rewire(weight, sparsity::smallest_entries(weight, 7), grown);
    EXPECT_EQ(sum(index(holes(weight), unbind(grown))).item(), 0);
  }
}

template <class Rule, class Options>
void expect_rewires_convolutions(const Options& options, Int stored_after) {
  manual_seed(0);
  nn::SparseConv2d layer(2, 5, 2, 0.5, {.device = test_device()});
  optim::Adam optimizer(layer.parameters());
  Rule rule(layer, optimizer, options);
  const Tensor before = holes(layer.weight());
  for (int step = 0; step < 4; ++step) {
    optimizer.zero_grad();
    sum(square(layer(randn({2, 2, 3, 3}, on_device(float32))))).backward();
    optimizer.step();
    rule.step();
  }
  EXPECT_EQ(layer.weight().nnz(), stored_after);
  EXPECT_FALSE(equal(holes(layer.weight()), before));
  EXPECT_TRUE(
      same_pattern(optimizer.state(layer.weight()).tensors.begin()->second, layer.weight()));
}

TEST(Convolution, TakesEverySchedule) {
  expect_rewires_convolutions<sparsity::SET>(sparsity::SETOptions{.interval = 2}, 20);
  expect_rewires_convolutions<sparsity::RigL>(sparsity::RigLOptions{.interval = 2}, 20);
  expect_rewires_convolutions<sparsity::RigL>(
      sparsity::RigLOptions{.interval = 2, .candidates_per_entry = 2}, 20);
  expect_rewires_convolutions<sparsity::GradualPruning>(
      sparsity::GradualPruningOptions{0.8, 0, 4, 2}, 8);
}

TEST(LayerDensities, ShareOutTheBudget) {
  const Tensors weights{ones({2, 2}, on_device()) * 3, ones({10, 10}, on_device()),
                        ones({10, 10, 2, 2}, on_device()) * 2};
  const auto densities = [&](Distribution how) {
    return tensor(sparsity::layer_densities(weights, 0.75, how), on_device());
  };
  EXPECT_TRUE(holds(densities(Distribution::Uniform), {0.25, 0.25, 0.25}));
  // Of 126 entries, the first weight takes its 4, and the others share 122 as 20 to 24.
  EXPECT_TRUE(holds(densities(Distribution::ErdosRenyiKernel),
                    {1.0, 122.0 * 20 / 44 / 100, 122.0 * 24 / 44 / 400}));
  EXPECT_TRUE(holds(densities(Distribution::GlobalMagnitude), {1.0, 0.0, 122.0 / 400}));
}

TEST(Sparsify, ExcludesATiedWeightByEitherName) {
  nn::Linear tied(4, 4);
  tied.register_parameter("again", tied.weight());
  const nn::Sequential model{tied, nn::Linear(4, 4)};
  EXPECT_EQ(sparsity::sparsify(model, 0.5, {.exclude = {"0.again"}}).size(), 1);
  EXPECT_FALSE(tied.weight().is_sparse());
}

TEST(Sparsify, PrunesWeightsAloneAndSparesTiedAndExcludedOnes) {
  const nn::Embedding table(6, 4);
  nn::Sequential model{table,
                       nn::Linear::from_weight(table.weight()),
                       nn::Conv1d(4, 4, 2),
                       nn::LayerNorm(Shape{4, 4}),
                       nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 4}),
                       nn::GRUCell(4, 4)};
  model.to(test_device());
  EXPECT_REFUSES(ValueError, "cannot exclude '4.linear'",
                 sparsity::sparsify(model, 0.5, {.exclude = {"4.linear"}}));
  sparsity::sparsify(model, 0.5, {.exclude = {"4.linear1", "5.weight_ih"}});
  std::string pruned;
  for (const auto& [name, weight] : model.named_parameters()) {
    if (weight.is_sparse() && weight.nnz() * 2 == weight.numel() && weight.requires_grad())
      pruned += name + " ";
  }
  EXPECT_EQ(pruned,
            "2.weight 4.self_attn.in_proj_weight 4.self_attn.out_proj.weight 4.linear2.weight "
            "5.weight_hh ");
}

TEST(TransformerEncoderLayer, SeesWhatItsMaskLists) {
  for (const bool norm_first : {false, true}) {
    manual_seed(0);
    nn::TransformerEncoderLayer layer(8, 2,
                                      {.dim_feedforward = 8,
                                       .batch_first = true,
                                       .norm_first = norm_first,
                                       .sparsity = 0.5,
                                       .dtype = float64,
                                       .device = test_device()});
    layer.eval();
    const Tensor x = randn({1, 6, 8}, on_device()).requires_grad_();
    const Tensor seen = attention::sliding_window_mask(6, 2, {.device = test_device()});
    const Tensor y = layer.forward(x, {.is_causal = true, .attend = seen});
    EXPECT_TRUE(is_close(y, layer.forward(x, {.attn_mask = logical_not(tril(seen).to_dense())})));
    EXPECT_TRUE(is_close(y, layer.forward(x, {.attend = tril(seen).to_dense()})));
    const Tensor future = logical_not(tril(ones({6, 6}, on_device(boolean))));
    EXPECT_TRUE(is_close(y, layer.forward(x, {.attn_mask = future, .attend = seen})));
    EXPECT_REFUSES(LayoutError, "attend=", layer.forward(x, {.attn_mask = seen}));
    sum(sin(y[0][3])).backward();
    EXPECT_TRUE(holds(any(x.grad()[0], 1), {0, 0, 1, 1, 0, 0}));
  }
}

TEST(Cells, FollowTheirFormulas) {
  nn::LSTMCell lstm(1, 1, {.bias = false, .dtype = float64, .device = test_device()});
  nn::GRUCell gru(1, 1, {.bias = false, .sparsity = 0, .dtype = float64, .device = test_device()});
  for (const Tensors& weights : {lstm.parameters(), gru.parameters()}) {
    for (const Tensor& weight : weights) nn::init::ones_(weight);
  }
  const double gate = 1 / (1 + std::exp(-1.5));
  const nn::LSTMState next = lstm.forward(real({1}), {real({0.5}), real({2})});
  EXPECT_NEAR(next.hidden.item(), gate * std::tanh(gate * (2 + std::tanh(1.5))), 1e-12);
  EXPECT_NEAR(gru.forward(real({1}), real({0.5})).item(),
              (1 - gate) * std::tanh(1 + gate / 2) + gate / 2, 1e-12);
  EXPECT_REFUSES(ShapeError, "needs a state of [1]", gru.forward(real({1}), real({1, 2})));
}

TEST(BatchNorm, TracksThePresentEntries) {
  nn::BatchNorm norm(2, {.momentum = 1, .dtype = float64, .device = test_device()});
  const Tensor x = real({{1, NAN}, {3, 5}, {NAN, NAN}});
  norm(masked::as_masked_tensor(x, x == x));
  EXPECT_TRUE(holds(norm.state_dict().at("running_mean"), {2, 5}));
  EXPECT_TRUE(holds(norm.state_dict().at("running_var"), {2, 1}));
}

class Doubling : public nn::SparseLinear {
 public:
  using SparseLinear::SparseLinear;
  Tensor forward(const Tensor& input) override { return 2 * SparseLinear::forward(input); }
};

TEST(Sequential, FusesReluIntoSparseLayersButLeavesSubclassesTheirForward) {
  const nn::SparseLinearOptions options{.sparsity = 0.7, .dtype = float64, .device = test_device()};
  nn::SparseLinear first(40, 64, options), second(64, 48, options);
  Doubling third(48, 32, options);
  nn::Sequential model{first, nn::ReLU(), second, nn::ReLU(), third};
  const Tensor x = randn({32, 40}, on_device()).requires_grad_();
  const Tensor y = model(x);
  const Tensor expected = third(relu(second(relu(first(x)))));
  EXPECT_TRUE(is_close(y, expected));
  const Tensors leaves{x, first.weight(), first.bias(), second.weight()};
  const Tensors grads = autograd::grad({sum(square(y))}, leaves);
  const Tensors separate = autograd::grad({sum(square(expected))}, leaves);
  for (std::size_t i = 0; i < leaves.size(); ++i)
    EXPECT_TRUE(is_close(grads[i], separate[i], 1e-9));
}

TEST(LearningRates, WarmUpAndThenDrop) {
  using namespace optim::lr_scheduler;
  optim::SGD optimizer({leaf({1})}, {.lr = 4});
  SequentialLR rates(optimizer,
                     {std::make_shared<LinearLR>(optimizer, 0.25, 1, 3),
                      std::make_shared<MultiStepLR>(optimizer, std::vector<Int>{1, 3}, 0.5)},
                     {4});
  for (const double expected : {1, 2, 3, 4, 4, 2, 2, 1}) {
    EXPECT_DOUBLE_EQ(rates.get_last_lr()[0], expected);
    rates.step();
  }
}

}  // namespace
}  // namespace sievegrad::test
