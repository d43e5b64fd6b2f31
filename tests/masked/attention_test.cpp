#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;

Tensor normal(const Shape& shape) { return randn(shape, on_device()).requires_grad_(); }

Tensor coin_flips(const Shape& shape, double chance) { return rand(shape, on_device()) < chance; }

/// With the whole square of scores.
Tensor plain_attention(const Tensors& in, const Tensor& mask) {
  Tensor scores = matmul(in[0], transpose(in[1], -2, -1)) / std::sqrt(in[0].size(-1));
  if (in.size() > 3) scores = scores + in[3].to_dense();
  const Tensor weights = where(mask, exp(scores), 0);
  return matmul(weights / clamp(sum(weights, -1, true), 1e-100), in[2]);
}

void expect_like_plain(const Tensors& in, const Tensor& mask) {
  const Tensor got = scaled_dot_product_attention(
      in[0], in[1], in[2], {.attn_mask = mask, .bias = in.size() > 3 ? in[3] : Tensor()});
  const Tensor want = plain_attention(in, mask.get_data().to_dense());
  EXPECT_TRUE(is_close(got, want, 1e-10));
  const autograd::GradOptions seed{.grad_outputs = {randn_like(want)}};
  const Tensors grads = autograd::grad({got}, in, seed);
  const Tensors wanted = autograd::grad({want}, in, seed);
  for (std::size_t i = 0; i < in.size(); ++i) EXPECT_TRUE(is_close(grads[i], wanted[i], 1e-10));
}

TEST(Attention, TakesMasksOfEveryLayoutAndBatch) {
  manual_seed(0);
  for (const Shape& shape : {Shape{6, 4}, Shape{3, 6, 4}, Shape{2, 1, 6, 4}, Shape{2, 3, 1, 4}}) {
    const Tensor mask = coin_flips(shape, 0.4);
    const Tensor blocks = mask.to_sparse_bsr({1, 2});
    for (const Tensor& given :
         {mask, mask.to_sparse_coo(), mask.to_sparse_csr(), mask.to_sparse_csc(), blocks,
          masked::masked_tensor(ones_like(blocks), mask)}) {
      SCOPED_TRACE(to_string(given));
      Tensors in{normal({2, 3, 6, 5}), normal({2, 1, 4, 5}), normal({3, 4, 2})};
      expect_like_plain(in, given);
      in.push_back(where(coin_flips({3, 6, 4}, 0.5), normal({}).detach(), 0)
                       .to_sparse_csr()
                       .requires_grad_());
      expect_like_plain(in, given);
    }
  }
}

TEST(Attention, TakesWideHeadsAndManyStrips) {
  manual_seed(0);
  const Int length = test_device().is_cpu() ? 300 : 20;
  const Tensor mask =
      logical_or(attention::sliding_window_mask(length, 9, {.device = test_device()}),
                 attention::global_token_mask(length, {7}, {.device = test_device()}));
  for (const Int width : {1, 32, 75}) {
    expect_like_plain(
        {normal({2, length, width}), normal({2, length, width}), normal({2, length, 70})}, mask);
  }
}

TEST(Attention, ExcludedKeysAndEmptyRowsReachNothing) {
  const Tensor q = leaf({{1}, {NAN}});
  const Tensor k = leaf({{2}, {NAN}});
  const Tensor v = leaf({{3}, {INFINITY}});
  for (const Tensor& mask :
       {real({{1, 0}, {0, 0}}) != 0, real({{0, -INFINITY}, {-INFINITY, -INFINITY}})}) {
    const Tensor y = scaled_dot_product_attention(q, k, v, {mask});
    EXPECT_TRUE(holds(y, {{3}, {0}}));
    const Tensors grads = autograd::grad({sum(y)}, {q, k, v});
    EXPECT_TRUE(holds(cat(grads, 1), {{0, 0, 1}, {0, 0, 0}}));
  }
}

TEST(Attention, DropoutIsRepeatedInBackward) {
  const auto dropped = [](In in) {
    manual_seed(3);
    return Tensors{scaled_dot_product_attention(
        in[0], in[1], in[2], {.dropout_p = 0.4, .is_causal = true, .bias = in[3]})};
  };
  const Tensors in{normal({2, 4, 2}), normal({4, 2}), normal({4, 1}), normal(4)};
  EXPECT_TRUE(autograd::gradcheck(dropped, in));
  EXPECT_TRUE(autograd::gradgradcheck(dropped, in));
  const Tensor ones_in = ones({400, 1}, on_device());
  const Tensor y = scaled_dot_product_attention(
      ones_in, ones_in, ones_in,
      {attention::sliding_window_mask(400, 1, {.device = test_device()}), 0.75});
  EXPECT_TRUE(all(logical_or(y == 0, y == 4)).item<bool>());
  EXPECT_NEAR(mean(y).item(), 1, 0.3);
}

TEST(Attention, GivesTheSameBitsOnAnyThreads) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "Threads are the CPU's.";
  const Tensors in{normal({3, 500, 8}), normal({3, 500, 8}), normal({3, 500, 8})};
  const int threads = get_num_threads();
  std::vector<Tensor> runs;
  for (const int count : {1, 3}) {
    set_num_threads(count);
    const Tensor y = scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = true});
    runs.push_back(cat(autograd::grad({sum(square(y))}, in)));
  }
  set_num_threads(threads);
  EXPECT_TRUE(equal(runs[0], runs[1]));
}

TEST(AttentionMasks, HoldWhatTheirNamesSay) {
  using namespace attention;
  EXPECT_TRUE(holds(causal_mask(3, 2), {{1, 0}, {1, 1}, {1, 1}}));
  EXPECT_TRUE(holds(sliding_window_mask(3, 2), {{1, 1, 0}, {1, 1, 1}, {0, 1, 1}}));
  EXPECT_TRUE(
      holds(sliding_window_mask(3, 2, {.causal = true}), {{1, 0, 0}, {1, 1, 0}, {0, 1, 1}}));
  EXPECT_TRUE(holds(global_token_mask(3, {1, 1}), {{0, 1, 0}, {1, 1, 1}, {0, 1, 0}}));
  EXPECT_TRUE(
      holds(global_token_mask(3, {1}, {.causal = true}), {{0, 0, 0}, {1, 1, 0}, {0, 1, 0}}));
  EXPECT_TRUE(holds(block_mask(real({{0, 1}, {1, 0}}) != 0, {1, 2}), {{0, 0, 1, 1}, {1, 1, 0, 0}}));
  EXPECT_EQ(sliding_window_mask(1'000'000, 1).nnz(), 1'000'000);
  EXPECT_EQ(causal_mask(0).nnz(), 0);
  EXPECT_REFUSES(OutOfMemoryError, "too many", causal_mask(10'000'000));
  EXPECT_REFUSES(IndexError, "token 3", global_token_mask(3, {3}));
  EXPECT_REFUSES(ValueError, "window is 0", sliding_window_mask(3, 0));
}

}  // namespace
}  // namespace sievegrad::test
