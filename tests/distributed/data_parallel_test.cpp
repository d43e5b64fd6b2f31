// In one process, so that sanitizers and GPUs see it. tests/python/rank_cases.py has real ranks.

#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// Rank 0 of two, whose twin sends whatever it does.
class Twins final : public distributed::Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 2; }
  std::function<Tensor()> start_sum(const Tensor& own) override {
    return [own] { return own * 2; };
  }
  Tensor broadcast(const Tensor& bytes) override { return bytes; }
  Tensor gather(const Tensor& bytes, const std::vector<std::int64_t>& /*counts*/) override {
    return cat({bytes, bytes});
  }
};

Tensors trained_by(const std::shared_ptr<Twins>& twins) {
  manual_seed(1);
  nn::Sequential model{nn::Embedding(9, 8, {.sparse = true}, on_device()),
                       nn::SparseLinear(8, 4, {0.5, sparse_csr, true, float64, test_device()})};
  std::optional<distributed::DataParallel> parallel;
  if (twins) parallel.emplace(model, twins, distributed::DataParallelOptions{.bucket_bytes = 16});
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  sparsity::RigL rewiring(model, optimizer, {.interval = 2});
  for (int step = 0; step < 4; ++step) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(model(whole({step, 7, 7})), whole({0, 1, 3}));
    if (twins) {
      EXPECT_DOUBLE_EQ(parallel->backward(loss, 3), loss.item());
    } else {
      loss.backward();
    }
    optimizer.step();
    EXPECT_EQ(rewiring.step(), step % 2 == 1);
  }
  if (twins) {
    EXPECT_GE(parallel->traffic().rewiring, 2 * 8 * 4 * 8);
  }
  return model.parameters();
}

TEST(DataParallel, TwoEqualRanksTrainAsOne) {
  const Tensors got = trained_by(std::make_shared<Twins>());
  const Tensors want = trained_by(nullptr);
  for (std::size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(same_pattern(got[i], want[i]));
    EXPECT_TRUE(is_close(got[i], want[i]));
  }
}

TEST(DataParallel, RefusesBadArguments) {
  const nn::Linear layer(2, 2);
  EXPECT_REFUSES(ValueError, "communicator is null", distributed::DataParallel(layer, nullptr));
  const distributed::DataParallel parallel(layer, std::make_shared<Twins>());
  EXPECT_REFUSES(ValueError, "weight is -1", parallel.backward(sum(layer.weight()), -1));
  EXPECT_REFUSES(ShapeError, "not one element", parallel.backward(layer.weight()));
}

}  // namespace
}  // namespace sievegrad::test
