#include <fstream>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Checksums = std::map<std::string, double>;

/// The same as LAYERS in tests/python/test_layers.py.
std::map<std::string, std::function<nn::AnyModule()>> layers_of_both_languages() {
  using namespace nn;
  return {
      {"Linear", [] { return Linear(6, 3); }},
      {"SparseLinear", [] { return SparseLinear(6, 3, {.sparsity = 0.5}); }},
      {"BlockLinear",
       [] {
         return SparseLinear(
             6, 4,
             {.sparsity = 0.5, .layout = sparse_bsr, .bias = false, .blocksize = Shape{2, 2}});
       }},
      {"Conv1d", [] { return Conv1d(4, 6, 3, {.groups = 2, .same_padding = true}); }},
      {"Conv2d",
       [] {
         return Conv2d(2, 3, {2, 3}, {.stride = 2});
       }},
      {"SparseConv2d", [] { return SparseConv2d(2, 3, 2, 0.5); }},
      {"Embedding", [] { return Embedding(5, 3, {.padding_idx = -1}); }},
      {"LayerNorm",
       [] {
         return LayerNorm({4, 6}, 1e-5, {.bias = false});
       }},
      {"BatchNorm1d", [] { return BatchNorm1d(4); }},
      {"CumulativeBatchNorm",
       [] { return BatchNorm1d(4, {.momentum = std::nullopt, .affine = false}); }},
      {"UntrackedBatchNorm", [] { return BatchNorm1d(4, {.track_running_stats = false}); }},
      {"GRUCell", [] { return GRUCell(6, 3); }},
      {"SparseLSTMCell", [] { return LSTMCell(6, 3, {.sparsity = 0.7}); }},
      {"MultiheadAttention", [] { return MultiheadAttention(6, 2, {.dropout = 0.25}); }},
      {"Encoder", [] { return TransformerEncoderLayer(6, 2, {.dim_feedforward = 5}); }},
      {"SparseEncoder",
       [] {
         return TransformerEncoderLayer(6, 3,
                                        {.dim_feedforward = 5,
                                         .activation = GELU(),
                                         .batch_first = true,
                                         .norm_first = true,
                                         .bias = false,
                                         .sparsity = 0.5});
       }},
      {"TwoEncoders",
       [] {
         const TransformerEncoderLayer layer(6, 2, {.dim_feedforward = 5, .sparsity = 0.5});
         return Sequential{TransformerEncoder(layer, 2, GroupNorm(2, 4)), Linear(6, 2)};
       }},
      {"GRU", [] { return GRU(6, 3, {.num_layers = 2, .batch_first = true, .dropout = 0.5}); }},
      {"SparseLSTM",
       [] { return LSTM(6, 3, {.bias = false, .bidirectional = true, .sparsity = 0.5}); }},
      {"Activations",
       [] {
         return Sequential{LeakyReLU(0.2), SiLU(), Softmax(1), LogSoftmax(2), Flatten(0, 1)};
       }},
      {"Pooling",
       [] {
         return Sequential{MaxPool1d(2, {.stride = 1}), AvgPool1d(2, {.padding = 1}),
                           AdaptiveMaxPool2d({3, 2})};
       }},
  };
}

/// Of the state, and of the outputs of two training calls and one in eval mode.
Checksums checksums_of(nn::Module& layer, bool takes_indices) {
  Tensors outputs;
  for (int call = 0; call < 3; ++call) {
    layer.train(call < 2);
    outputs.push_back(layer(takes_indices ? randint(0, 5, {2, 4}) : randn({2, 4, 6})));
  }
  nn::StateDict tensors = layer.state_dict();
  tensors.emplace("outputs", stack(outputs));
  Checksums found;
  for (const auto& [key, x] : tensors) {
    const Tensor values = flatten(x.detach().to_dense().to(float64));
    found[key] = sum(values * cos(arange(values.numel()).to(float64))).item();
  }
  return found;
}

TEST(Layers, GiveTheNumbersThatOneSeedGivesInPython) {
  std::map<std::string, Checksums> expected;
  std::ifstream file(SIEVEGRAD_LAYER_NUMBERS);
  for (std::string name, key; file >> name >> key;) file >> expected[name][key];
  ASSERT_EQ(expected.size(), layers_of_both_languages().size());
  for (const auto& [name, make] : layers_of_both_languages()) {
    manual_seed(1);
    const Checksums found = checksums_of(*make().module, name == "Embedding");
    ASSERT_EQ(found.size(), expected.at(name).size()) << name;
    for (const auto& [key, number] : found) {
      EXPECT_NEAR(number, expected.at(name).at(key), 1e-3) << name << ' ' << key;
    }
  }
}

TEST(Layers, TakeTheirSizesInBraces) {
  EXPECT_EQ(nn::LayerNorm({256}).weight().shape(), Shape{256});
  EXPECT_EQ(nn::LayerNorm({4, 5}).weight().shape(), (Shape{4, 5}));
  EXPECT_EQ((nn::LayerNorm{4, 1e-3}.weight().shape()), Shape{4});
  const Tensor x = ones({1, 4, 6}, on_device());
  EXPECT_EQ(nn::MaxPool2d({2})(x).shape(), (Shape{1, 2, 3}));
  EXPECT_EQ(nn::AvgPool2d({4, 2})(x).shape(), (Shape{1, 1, 3}));
  EXPECT_EQ(nn::AvgPool2d({2}, {.stride = 1})(x).shape(), (Shape{1, 3, 5}));
  EXPECT_EQ(nn::AdaptiveAvgPool2d({1})(x).shape(), (Shape{1, 1, 1}));
  EXPECT_EQ(nn::AdaptiveAvgPool1d({2})(x).shape(), (Shape{1, 4, 2}));
  EXPECT_EQ(nn::AdaptiveMaxPool1d(3)(x).shape(), (Shape{1, 4, 3}));
}

TEST(Activations, FollowTheirFormulas) {
  const Tensor x = real({-1, 2});
  EXPECT_TRUE(holds(nn::LeakyReLU()(x), {-0.01, 2}));
  EXPECT_TRUE(holds(nn::SiLU()(x), {-1 / (1 + std::exp(1)), 2 / (1 + std::exp(-2))}));
  EXPECT_TRUE(holds(nn::Softmax(0)(log(real({1, 3}))), {0.25, 0.75}));
  EXPECT_TRUE(holds(exp(nn::LogSoftmax(0)(log(real({1, 3})))), {0.25, 0.75}));
  EXPECT_TRUE(holds(nn::GELU()(x), {-0.158655254, 1.954499736}, 1e-8));
  EXPECT_TRUE(holds(nn::GELU({.approximate = GeluApproximation::Tanh})(x),
                    {-0.158808009, 1.954597694}, 1e-8));
  EXPECT_TRUE(nn::Identity()(x).is_same(x));
}

TEST(Losses, KeepTheirOptions) {
  const Tensor half = real({0.5, 0.5});
  EXPECT_TRUE(holds(nn::MSELoss()(real({1, 3}), real({0, 0})), 5));
  EXPECT_TRUE(holds(nn::MSELoss({.reduction = Reduction::Sum})(real({1, 3}), real({0, 0})), 10));
  EXPECT_TRUE(holds(nn::BCELoss()(half, real({0, 1})), std::log(2)));
  EXPECT_TRUE(holds(nn::BCEWithLogitsLoss()(half * 0, real({0, 1})), std::log(2)));
  EXPECT_TRUE(
      holds(nn::NLLLoss({.ignore_index = 0})(real({{-1, -2}, {-3, -4}}), whole({0, 1})), 4));
}

TEST(Losses, MoveTheirClassWeightsWithTheModel) {
  nn::CrossEntropyLoss loss({.reduction = Reduction::Sum, .weight = tensor({1.0, 3.0})});
  loss.to(float64);
  loss.to(test_device());
  loss.load_state_dict({{"weight", real({1, 5})}});
  EXPECT_TRUE(holds(loss(real({{0, 0}}), whole({1})), 5 * std::log(2)));
}

TEST(Containers, NameTheirItems) {
  nn::ModuleDict model{{"layers", nn::ModuleList{nn::ReLU(), nn::Linear(2, 3, {.bias = false})}},
                       {"gains", nn::ParameterList{ones(1), ones(2)}},
                       {"shifts", nn::ParameterDict{{"out", zeros(4)}}}};
  std::string names;
  for (const auto& named : model.named_parameters()) names += named.first + " ";
  EXPECT_EQ(names, "layers.1.weight gains.0 gains.1 shifts.out ");
  const auto& gains = dynamic_cast<nn::ParameterList&>(model["gains"]);
  EXPECT_EQ(gains[1].numel(), 2);
  EXPECT_EQ(dynamic_cast<nn::ParameterDict&>(model["shifts"])["out"].numel(), 4);
  EXPECT_REFUSES(IndexError, "out of range", gains[2]);
  EXPECT_REFUSES(IndexError, "no key 'gain'", model["gain"]);
}

TEST(BatchNorm, OfOneRankRefusesTheOthers) {
  EXPECT_REFUSES(ShapeError, "BatchNorm2d: takes 4", nn::BatchNorm2d(2)(ones({3, 2})));
  EXPECT_REFUSES(ShapeError, "takes 2 or 3", nn::BatchNorm1d(2)(ones({3, 2, 1, 1})));
}

TEST(MultiheadAttention, GivesItsWeightsIfAsked) {
  nn::MultiheadAttention layer(4, 2, {.dtype = float64, .device = test_device()});
  const Tensor x = randn({3, 4}, on_device());
  const nn::MultiheadResult result = layer.forward_with_weights(x, x, x);
  EXPECT_TRUE(is_close(result.output, layer(x)));
  EXPECT_TRUE(holds(sum(result.weights, 1), {1, 1, 1}));
}

}  // namespace
}  // namespace sievegrad::test
