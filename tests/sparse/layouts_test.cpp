#include <future>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;

TEST(Coo, SortsAndSumsDuplicatesDifferentiably) {
  const Tensor values = leaf({{1, 2}, {3, 4}, {5, 6}});
  const Tensor x = sparse_coo_tensor(whole({{2, 0, 2}, {1, 1, 1}}), values, {3, 2, 2});
  EXPECT_TRUE(holds(x.indices(), {{0, 2}, {1, 1}}));
  EXPECT_TRUE(holds(x.values(), {{3, 4}, {6, 8}}));
  EXPECT_EQ(Shape({x.sparse_dim(), x.dense_dim(), x.nnz()}), Shape({2, 1, 4}));
  sum(square(x)).backward();
  EXPECT_TRUE(holds(values.grad(), {{12, 16}, {6, 8}, {12, 16}}));
}

TEST(Coo, NamesTheFirstBadIndex) {
  EXPECT_REFUSES(IndexError, "indices[1, 0] is 3, but must be at least 0 and below 3",
                 sparse_coo_tensor(whole({{0, -1}, {3, 0}}), real({1, 2}), {2, 3}));
  EXPECT_REFUSES(ShapeError, "must be transposed",
                 sparse_coo_tensor(whole({{0, 0}, {1, 1}, {1, 0}}), real({1, 2, 3}), {2, 2}));
  EXPECT_REFUSES(ShapeError, "need values of shape [1, 3]",
                 sparse_coo_tensor(reshape(whole(0), {1, 1}), real({1, 2}), {2, 3}));
  EXPECT_REFUSES(
      ShapeError, "2^63",
      sparse_coo_tensor(whole({{0, 1}, {0, 1}}), real({1, 2}), {Int{1} << 32, Int{1} << 32}));
}

TEST(Coo, TakesNoSparseDimensions) {
  EXPECT_TRUE(holds(real(3).to_sparse() * 2, 6));
  EXPECT_EQ(real(0).to_sparse().nnz(), 0);
}

TEST(Coo, AllocatesNothingPerRow) {
  constexpr Int side = 3'000'000'000;
  const Tensor values = leaf({2, 3});
  const Tensor a = sparse_coo_tensor(whole({{7, side - 1}, {side - 1, 7}}), values, {side, side});
  const Tensor picked = index_select(slice(a + a.t(), 1, {.start = 1}), 0, whole({7, 7}));
  const Tensor total = sum(matmul(a, a)) + sum(sparse::softmax(a, 0)) + sum(picked) + sum(tril(a)) +
                       amax(a) + sum(diagonal(a * a.t())) + sum(a[7]) + sum(flatten(a));
  EXPECT_TRUE(holds(total, 12 + 2 + 10 + 3 + 3 + 0 + 2 + 5));
  total.backward();
  EXPECT_TRUE(holds(values.grad(), {6 + 2 + 1 + 1, 4 + 2 + 1 + 1 + 1}));
}

TEST(Batches, ShowPyTorchsShapesWhenCountsAreEqual) {
  const Tensor x =
      sparse_csr_tensor(whole({{0, 1, 2}, {0, 2, 2}}).to(int32), whole({{1, 0}, {1, 0}}).to(int32),
                        real({{1, 2}, {3, 4}}), {2, 2, 2});
  EXPECT_TRUE(holds(x, {{{0, 1}, {2, 0}}, {{4, 3}, {0, 0}}}));
  EXPECT_TRUE(holds(x.crow_indices(), {{0, 1, 2}, {0, 2, 2}}));
  EXPECT_TRUE(holds(x.col_indices(), {{1, 0}, {0, 1}}));
  EXPECT_EQ(x.col_indices().dtype(), int32);
  EXPECT_TRUE(holds(x.with_values(x.values() * 2).values(), {{2, 4}, {8, 6}}));
}

TEST(Batches, MayStoreDifferentCounts) {
  const Tensor x = sparse_csc_tensor(whole({{0, 1, 1}, {0, 0, 2}}), whole({1, 0, 1}),
                                     real({1, 2, 3}), {2, 2, 2});
  EXPECT_TRUE(holds(x, {{{0, 0}, {1, 0}}, {{0, 2}, {0, 3}}}));
  EXPECT_TRUE(holds(x[1].values(), {2, 3}));
  EXPECT_REFUSES(ShapeError, "x[i], or use flat_values()", x.values());
  EXPECT_REFUSES(ShapeError, "x[i]", x.ccol_indices());
}

TEST(Batches, NameTheFirstBadOffset) {
  const auto build = [](const Literal& offsets, const Literal& indices) {
    sparse_csr_tensor(whole(offsets), whole(indices), real(indices), {2, 2, 2});
  };
  EXPECT_REFUSES(ValueError, "crow_indices[1, 0] is 1",
                 build({{0, 1, 2}, {1, 1, 2}}, {{0, 0}, {0, 0}}));
  EXPECT_REFUSES(ValueError, "crow_indices[1, 2] is 2, below the 3",
                 build({{0, 1, 2}, {0, 3, 2}}, {{0, 0}, {0, 0}}));
  EXPECT_REFUSES(ValueError, "crow_indices[1, 2] is 1, but must end",
                 build({{0, 1, 2}, {0, 1, 1}}, {{0, 0}, {0, 0}}));
  EXPECT_REFUSES(ValueError, "a total of 4, but there are 3",
                 build({{0, 1, 2}, {0, 1, 2}}, {0, 0, 0}));
  EXPECT_REFUSES(IndexError, "col_indices[1, 1] is 2",
                 build({{0, 1, 2}, {0, 1, 2}}, {{0, 0}, {0, 2}}));
}

TEST(Blocks, AddStoredZerosAndKeepThem) {
  const Tensor x = real({{0, 0, 0, 1}, {0, 0, 0, 0}}).to_sparse_bsc({2, 2});
  EXPECT_TRUE(holds(x.values()[0], {{0, 1}, {0, 0}}));
  EXPECT_EQ(x.to_sparse_csr().nnz(), 4);
  EXPECT_EQ(x.to_sparse_bsr({1, 4}).nnz(), 8);
  EXPECT_EQ(x.t().values().data_ptr(), x.values().data_ptr());
  EXPECT_REFUSES(ShapeError, "not a multiple of the blocksize [2, 3]", x.to_sparse_bsr({2, 3}));
  EXPECT_REFUSES(ValueError, "needs a blocksize", x.to_dense().to_sparse(sparse_bsr));
  EXPECT_REFUSES(ValueError, "has no blocks", x.to_sparse(sparse_csr, {Shape{1, 1}}));
}

TEST(Blocks, DoNotMultiplyNanByWhatTheOtherDoesNotStore) {
  const Tensor blocks = real({{NAN, 2}, {3, INFINITY}}).to_sparse_bsr({2, 2});
  EXPECT_TRUE(holds(blocks * real({{0, 5}, {0, 0}}).to_sparse_coo(), {{0, 10}, {0, 0}}));
}

TEST(Conversions, Copy) {
  const Tensor x = real({{1, 0}, {0, 2}}).to_sparse_coo();
  for (const Tensor& made : {x.to_sparse_csr(), tril(x), cat({x}), x.to_sparse_bsr({1, 1})}) {
    made.zero_();
  }
  EXPECT_REFUSES(ValueError, "stands for a view", x.t().zero_());
  EXPECT_REFUSES(ValueError, "stands for a view", x.index({}).zero_());
  EXPECT_TRUE(holds(x.values(), {1, 2}));
}

TEST(Assembler, TakesValuesInTheCallersOrderOnOnePattern) {
  for (const sparse::AssemblerOptions& options :
       {sparse::AssemblerOptions{}, {sparse_coo}, {sparse_bsc, Shape{2, 1}}}) {
    const sparse::Assembler build(whole({{1, 0, 1}, {0, 1, 0}}), {2, 2}, options);
    const Tensor values = leaf({1, 2, 4});
    const Tensor a = build(values);
    EXPECT_EQ(a.layout(), options.layout);
    EXPECT_TRUE(holds(a, {{0, 2}, {5, 0}}));
    sum(a * build(real({1, 3, 1}))).backward();
    EXPECT_TRUE(holds(values.grad(), {2, 3, 2}));
    EXPECT_REFUSES(ShapeError, "there are 3 indices", build(real({1, 2})));
  }
}

TEST(InvariantChecks, CanBeTurnedOffButNotForParts) {
  const Tensor indices = whole({{1, 5}});
  {
    const sparse::check_sparse_tensor_invariants vouched(false);
    EXPECT_TRUE(
        holds(sparse_coo_tensor(whole({{1, 0}, {0, 0}}), real({1, 2}), {2, 1}).values(), {2, 1}));
    EXPECT_EQ(sparse_coo_tensor(reshape(indices, {1, 2}), real({1, 2}), 3).nnz(), 2);
    EXPECT_TRUE(std::async(std::launch::async, sparse::invariant_checks_enabled).get());
    EXPECT_REFUSES(IndexError, "is 5",
                   from_parts({sparse_coo, 3}, {reshape(indices, {1, 2}), real({1, 2})}));
  }
  EXPECT_TRUE(sparse::invariant_checks_enabled());
}

TEST(Reductions, ShareTiesWithUnstoredZeros) {
  const Tensor x =
      sparse_coo_tensor(whole({{0, 0, 1}, {0, 1, 2}}), real({0, -1, 4}), {2, 4}).requires_grad_();
  sum(amax(x, 1)).backward();
  EXPECT_TRUE(holds(x.grad().values(), {1.0 / 3, 0, 1}));
  EXPECT_TRUE(holds(prod(real({{NAN, 0}, {2, 3}}).to_sparse_csr(), 1), {0, 6}));
  EXPECT_TRUE(holds(all(real({{1, 0}, {2, 3}}).to_sparse_csc(), 1), {0, 1}));
}

TEST(Products, MultiplyIntegersWhenBothAreSparse) {
  const Tensor a = whole({{0, 2}, {3, 1}}).to_sparse_csr();
  EXPECT_TRUE(holds(matmul(a, a), {{6, 2}, {3, 7}}));
}

TEST(Products, CountAResultThatIsTooLargeBeforeAllocatingIt) {
  constexpr Int side = 1'000'000;
  const Tensor column = ones({side, 1}, on_device(float32)).to_sparse_csr();
  EXPECT_REFUSES(OutOfMemoryError, "1000000000000 entries", matmul(column, column.t()));
  EXPECT_REFUSES(OutOfMemoryError, "1000000000000 entries", column + column.t());
  EXPECT_REFUSES(OutOfMemoryError, "1000000000000 entries", column * column.t());
}

/// A batch of one takes the composed path where a matrix takes the fused kernels.
TEST(FusedKernels, MatchTheirCompositionsOnAnyThreadCount) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "Threads are the CPU's.";
  manual_seed(1);
  const Tensor a = cat({sparse::random({1, 300'000}, 0.02, {.dtype = float64}),
                        sparse::random({2000, 300'000}, 1e-4, {.dtype = float64})})
                       .requires_grad_();
  const Tensor b = sparse::random({300'000, 300'000}, 3e-6, {.dtype = float64}).requires_grad_();
  const auto results = [&](const Tensor& product, const Tensor& weights) {
    Tensors all = autograd::grad({sum(square(product)) + sum(weights * a)}, {a, b});
    return cat({product.flat_values(), weights.flat_values(), all[0].values(), all[1].values()});
  };
  const Tensor powers = a.with_values(exp(a.values()));
  const Tensor composed =
      results(matmul(unsqueeze(a, 0), b), powers / clamp(sum(powers, 1, true), 1e-300));
  const int threads = get_num_threads();
  Tensors runs;
  for (const int count : {1, 3}) {
    set_num_threads(count);
    runs.push_back(results(matmul(a, b), sparse::softmax(a, 1)));
  }
  set_num_threads(threads);
  EXPECT_TRUE(is_close(runs[0], composed, 1e-10));
  EXPECT_TRUE(equal(runs[0], runs[1]));
}

TEST(Diagonals, BuildMatrices) {
  const Tensor band = sparse::diags({real({1, 2}), real(-1)}, {1, -1});
  EXPECT_TRUE(holds(band, {{0, 1, 0}, {-1, 0, 2}, {0, -1, 0}}));
  EXPECT_TRUE(holds(sparse::eye(2, sparse_coo, on_device()), {{1, 0}, {0, 1}}));
  EXPECT_REFUSES(ShapeError, "diagonal 0 of a [3, 3] matrix has 3",
                 sparse::diags({real({1, 2}), real({1, 2})}, {1, 0}));
}

}  // namespace
}  // namespace sievegrad::test
