#include <sstream>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

TEST(Creation, LiteralsChooseTheirDtype) {
  EXPECT_EQ(tensor({1, 2}).dtype(), int64);
  EXPECT_EQ(tensor({1, 2.5}).dtype(), float32);
  EXPECT_EQ(tensor({true, false}).dtype(), boolean);
  EXPECT_EQ(tensor(std::vector<double>{1, 2}).dtype(), float64);
  EXPECT_EQ(tensor({{1}, {2}}).shape(), Shape({2, 1}));
  EXPECT_EQ(tensor(3).shape(), Shape());
  EXPECT_EQ(tensor(INT64_MAX).item<std::int64_t>(), INT64_MAX);
  EXPECT_EQ(real(0.1).item(), 0.1);
}

TEST(Creation, Fills) {
  EXPECT_TRUE(holds(eye(2, on_device()), {{1, 0}, {0, 1}}));
  EXPECT_TRUE(holds(full({2}, 7, on_device(int8)), {7, 7}));
  EXPECT_TRUE(holds(arange(5, -1, -2, on_device()), {5, 3, 1}));
  EXPECT_TRUE(holds(arange(0, 1, 0.25), {0, 0.25, 0.5, 0.75}));
  EXPECT_TRUE(holds(ones_like(sparse_leaf({{0, 5}, {3, 0}})), {{0, 1}, {1, 0}}));
}

TEST(Creation, RefusesWhatCannotBeMade) {
  EXPECT_REFUSES(ShapeError, "zeros: the shape [2, -1]", zeros({2, -1}));
  EXPECT_REFUSES(ShapeError, "2^63", zeros({1L << 32, 1L << 32, 0}));
  EXPECT_REFUSES(OutOfMemoryError, "cannot allocate", zeros({1L << 25, 1L << 25}));
  EXPECT_REFUSES(ShapeError, "must be equal", tensor({{1, 2}, {3}}));
  EXPECT_REFUSES(ValueError, "300 is outside the range of uint8", full(1, 300, {.dtype = uint8}));
  EXPECT_REFUSES(ValueError, "do not lead", arange(0, 1, 0));
  EXPECT_REFUSES(DTypeError, "only floating", ones(2, {.dtype = int64, .requires_grad = true}));
  EXPECT_REFUSES(DeviceError, "unknown device 'gpu'", zeros(1, {.device = "gpu"}));
}

TEST(Random, FollowsTheSeedAndItsState) {
  manual_seed(5);
  const Tensor first = randn(100, on_device());
  const RngState state = get_rng_state();
  const Tensor second = randn(100, on_device());
  EXPECT_FALSE(equal(first, second));
  set_rng_state(state);
  EXPECT_TRUE(equal(randn(100, on_device()), second));
  manual_seed(5);
  EXPECT_TRUE(is_close(randn(100, {.dtype = float64}), first));
}

TEST(Random, HasTheStatedDistributions) {
  manual_seed(0);
  const Tensor normal = randn(20'000, on_device(float32));
  EXPECT_NEAR(mean(normal).item(), 0, 0.03);
  EXPECT_NEAR(var(normal).item(), 1, 0.04);
  const Tensor uniform = rand(20'000, on_device(bfloat16));
  EXPECT_NEAR(mean(uniform).item(), 0.5, 0.02);
  EXPECT_LT(amax(uniform).item(), 1);
  const Tensor dice = randint(1, 7, 600, on_device(int64));
  EXPECT_EQ(amin(dice).item(), 1);
  EXPECT_EQ(amax(dice).item(), 6);
  std::vector<double> order = randperm(50, on_device(int64)).to_vector();
  EXPECT_FALSE(std::is_sorted(order.begin(), order.end()));
  std::sort(order.begin(), order.end());
  EXPECT_EQ(order, arange(50).to_vector());
}

TEST(Random, DropoutKeepsTheMeanAndDropsNaN) {
  const Tensor kept = dropout(ones(20'000, on_device()), 0.2);
  EXPECT_NEAR(mean(kept).item(), 1, 0.02);
  EXPECT_NEAR(sum(kept == 0).item(), 4000, 250);
  EXPECT_TRUE(holds(dropout(real({NAN, 1}), 1), {0, 0}));
  EXPECT_TRUE(holds(dropout(real({1, 2}), 0.9, false), {1, 2}));
  EXPECT_REFUSES(ValueError, "from 0 to 1", dropout(kept, NAN));
}

TEST(HostMemory, IsSharedAndItsOwnerReleased) {
  auto memory = std::make_shared<std::array<float, 6>>(std::array<float, 6>{0, 1, 2, 3, 4, 5});
  Tensor row =
      from_blob(memory->data(), {3, 2}, float32, {.strides = Shape{1, 3}, .owner = memory})[1];
  row += 10;
  EXPECT_EQ(*memory, (std::array<float, 6>{0, 11, 2, 3, 14, 5}));
  EXPECT_EQ(memory.use_count(), 2);
  row = {};
  EXPECT_EQ(memory.use_count(), 1);
}

TEST(HostMemory, TypedAccessChecksWhatItHandsOut) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  EXPECT_EQ(x.data<float>()[2], 3);
  EXPECT_EQ(x.t().to_vector<int>(), (std::vector{1, 3, 2, 4}));
  EXPECT_REFUSES(DTypeError, "holds float32, not float64", x.data<double>());
  EXPECT_REFUSES(LayoutError, "contiguous()", x.t().data<float>());
  EXPECT_REFUSES(LayoutError, "to_dense()", x.to_sparse_csr().to_vector());
  EXPECT_REFUSES(ShapeError, "item: the tensor has shape [2, 2]", x.item());
  EXPECT_REFUSES(ValueError, "negative",
                 from_blob(x.data_ptr(), 2, float32, {.strides = Shape{-1}}));
  EXPECT_REFUSES(ValueError, "null", from_blob(nullptr, 2, float32));
}

TEST(Printing, ShowsValuesAndType) {
  EXPECT_EQ(to_string(tensor({{1, 2}, {3, 4}})),
            "tensor([[1, 2],\n        [3, 4]], shape=[2, 2], dtype=int64)");
  EXPECT_EQ(to_string(arange(1000)),
            "tensor([0, 1, 2, ..., 997, 998, 999], shape=[1000], dtype=int64)");
  EXPECT_EQ(to_string(tensor({{0, 2.5}}).to_sparse_csr().requires_grad_()),
            "tensor(crow_indices=[0, 1],\n       col_indices=[1],\n       values=[2.5],\n"
            "       nnz=1, layout=sparse_csr, shape=[1, 2], dtype=float32, requires_grad=True)");
}

}  // namespace
}  // namespace sievegrad::test
