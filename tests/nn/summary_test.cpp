#include "support/checks.h"

namespace sievegrad::test {
namespace {

TEST(Summary, CountsALayersOwnShareOnTheMetaDevice) {
  constexpr std::int64_t side = 1'000'000;
  nn::Sequential model{nn::Embedding(side, side, {}, {.device = "meta"}),
                       nn::SparseLinear(side, side, {.sparsity = 0.75, .device = "meta"}),
                       nn::Dropout(), nn::LayerNorm(side, 1e-5, {.device = "meta"})};
  model[2].eval();
  const Summary found = summary(model, zeros(3, {int64, "meta"}));
  ASSERT_EQ(found.layers.size(), 3U);
  const LayerSummary& layer = found.layers[1];
  EXPECT_EQ(layer.name, "1");
  EXPECT_EQ(layer.parameters, side * side / 4 + side);
  EXPECT_EQ(layer.bytes, side * side / 4 * (4 + 8) + (side + 1) * 8 + side * 4);
  EXPECT_EQ(layer.flops, 1.5e12);
  EXPECT_EQ(layer.dense_flops, 6e12);
  EXPECT_EQ(found.total.dense_parameters, 2 * side * side + 3 * side);
  EXPECT_NE(to_string(found).find("total"), std::string::npos);
  EXPECT_TRUE(model[1].is_training() && !model[2].is_training());
}

TEST(Meta, RefusesToReadValuesOrAnUnknownCount) {
  const Tensor x = empty({1 << 20, 1 << 20}, {.device = "meta"});
  EXPECT_REFUSES(DeviceError, "meta device has none", x.to_vector());
  EXPECT_REFUSES(DeviceError, "meta device has none", x.data<float>());
  EXPECT_REFUSES(DeviceError, "is_nnz_known", x.to_sparse_csr().nnz());
  EXPECT_REFUSES(DeviceError, "not a CUDA device", cuda::synchronize("meta"));
}

}  // namespace
}  // namespace sievegrad::test
