#include "support/checks.h"

namespace sievegrad::test {
namespace {

Tensor csr(const Literal& offsets, const Literal& columns, const Shape& size = {2, 3}) {
  return sparse_csr_tensor(whole(offsets), whole(columns), ones(columns.shape(), on_device()),
                           size);
}

TEST(Csr, SortsColumnsAndSumsDuplicates) {
  const Tensor a =
      sparse_csr_tensor(whole({0, 3, 4}), whole({2, 0, 2, 1}), real({1, 2, 3, 0}), {2, 3});
  EXPECT_TRUE(holds(a.crow_indices(), {0, 2, 3}));
  EXPECT_TRUE(holds(a.col_indices(), {0, 2, 1}));
  EXPECT_TRUE(holds(a.values(), {2, 4, 0}));
  EXPECT_EQ(a.nnz(), 3);
}

TEST(Csr, SumsDuplicateHalvesInFloat32) {
  const Tensor values = tensor({2048, 1, 1, 1, 1}, on_device(float16));
  EXPECT_TRUE(
      holds(sparse_csr_tensor(whole({0, 5}), whole({0, 0, 0, 0, 0}), values, {1, 1}), {{2052}}));
}

TEST(Csr, NamesTheFirstBadIndex) {
  EXPECT_REFUSES(IndexError, "sparse_csr_tensor: col_indices[1] is 3", csr({0, 2, 3}, {0, 3, 9}));
  EXPECT_REFUSES(IndexError, "col_indices[0] is -1", csr({0, 1, 1}, {-1}));
  EXPECT_REFUSES(ValueError, "crow_indices[2] is 2, below the 3", csr({0, 3, 2}, {0, 1}));
  EXPECT_REFUSES(ValueError, "crow_indices[0] is 1", csr({1, 1, 2}, {0, 1}));
  EXPECT_REFUSES(ValueError, "must end with the count of entries, 2", csr({0, 1, 1}, {0, 1}));
  EXPECT_REFUSES(ShapeError, "crow_indices has shape [2]", csr({0, 1}, {0}));
  EXPECT_REFUSES(ShapeError, "2^63", csr({0, 0, 0, 1}, {0}, {3, 1L << 62}));
  EXPECT_REFUSES(DTypeError, "int32 or int64",
                 sparse_csr_tensor(real({0, 1}), whole({0}), real({1}), {1, 1}));
}

TEST(Csr, PatternCannotBeChangedFromOutside) {
  const Tensor columns = whole({0, 1}).to(int32);
  const Tensor a = sparse_csr_tensor(whole({0, 2}).to(int32), columns, real({1, 2}), {1, 2});
  columns.fill_(99);
  EXPECT_REFUSES(ValueError, "stands for a view", a.col_indices().fill_(99));
  EXPECT_TRUE(holds(a, {{1, 2}}));
  EXPECT_EQ(a.col_indices().dtype(), int32);
}

TEST(Csr, UnstoredEntriesTimesNaNAreZero) {
  const Tensor a = sparse_leaf({{2, 0}, {0, 0}});
  EXPECT_TRUE(holds(matmul(a, real({1, NAN})), {2, 0}));
  EXPECT_TRUE(holds(matmul(real({1, INFINITY}), a), {2, 0}));
  EXPECT_TRUE(holds(a * real({{3, NAN}, {NAN, NAN}}), {{6, 0}, {0, 0}}));
  const Tensor poisoned = a.with_values(real({NAN}));
  EXPECT_TRUE(holds(sparse::sampled_addmm(poisoned, a.to_dense(), a.to_dense(), {.beta = 0}),
                    {{4, 0}, {0, 0}}));
}

TEST(Csr, MergesTakeTheUnionOrTheIntersection) {
  const Tensor a = sparse_leaf({{1, 2, 0}});
  const Tensor b = sparse_leaf({{0, -2, 3}}).to_sparse_csc();
  EXPECT_TRUE(holds((a + b).values(), {1, 0, 3}));
  EXPECT_TRUE(holds((a * b).col_indices(), {1}));
}

TEST(Csr, ToSparseHoldsItsPatternFixedInBackward) {
  const Tensor x = leaf({{0, 2}, {NAN, 0}});
  const Tensor a = x.to_sparse_csr();
  EXPECT_EQ(a.nnz(), 2);
  a.backward(real({{1, 2}, {3, 4}}));
  EXPECT_TRUE(holds(x.grad(), {{0, 2}, {3, 0}}));
}

TEST(Csr, ColumnsBeyondInt32AreKeptApart) {
  const std::int64_t far = 1L << 40;
  const Tensor a = csr({0, 2, 3}, {far, 5, far - (1L << 32)}, {2, 2 * far}).requires_grad_();
  EXPECT_TRUE(holds(a.col_indices(), {5, far, far - (1L << 32)}, 0));
  sum(sum(a * a + a, 1)).backward();
  EXPECT_TRUE(holds(a.grad().values(), {3, 3, 3}));
}

TEST(Csr, CostFollowsTheStoredEntries) {
  constexpr std::int64_t side = 200'000;
  reset_peak_memory_stats();
  const std::int64_t before = memory_stats().allocated;
  const Tensor a = sparse::random({side, side}, 1e-6, {.requires_grad = true});
  const Tensor x = randn({side, 2}, {.requires_grad = true});
  const Tensor scaled = relu(a) * select(x, 1, 0) + sparse::sampled_addmm(a, x, x.t()).t();
  sum(matmul(scaled, x)).backward();
  EXPECT_EQ(a.grad().nnz(), 40'000);
  EXPECT_LT(memory_stats().peak - before, 200 << 20);
}

TEST(SparseRandom, HasTheExactCountOnAUniformPattern) {
  manual_seed(2);
  for (const double density : {0.0, 0.01, 0.2, 0.7, 1.0}) {
    const Tensor a = sparse::random({100, 200}, density, {.device = test_device()});
    const Tensor stored = ones_like(a).to_dense();
    EXPECT_EQ(a.nnz(), std::llround(density * 20'000));
    EXPECT_EQ(sum(stored).item(), a.nnz());
    const double corner = sum(stored.index({Slice{.start = 50}, Slice{.start = 100}})).item();
    EXPECT_NEAR(corner, a.nnz() / 4.0, 2 * std::sqrt(a.nnz()));
  }
  EXPECT_REFUSES(ValueError, "density is 1.5", sparse::random({2, 2}, 1.5));
}

TEST(Spdiags, AlignsEachDiagonalWithTheColumns) {
  const Tensor bands = leaf({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}});
  const Tensor a = sparse::spdiags(bands, {1, -1, 5}, {2, 3});
  EXPECT_EQ(a.layout(), sparse_coo);
  EXPECT_TRUE(holds(a, {{0, 2, 0}, {4, 0, 3}}));
  sparse::sum(a).backward();
  EXPECT_TRUE(holds(bands.grad(), {{0, 1, 1}, {1, 0, 0}, {0, 0, 0}}));
  EXPECT_REFUSES(ShapeError, "Use diags", sparse::spdiags(bands, {0, 1, 2}, {4, 4}));
}

TEST(Spellings, OfPyTorchWorkInCpp) {
  const Tensor a = real({{2, 0}, {1, 4}});
  EXPECT_TRUE(holds(count_nonzero(a.to_sparse_csr(), 1), {1, 2}));
  EXPECT_TRUE(holds(bucketize(real({0, 1, 3}), real({1, 2}), true), {0, 1, 2}));
  EXPECT_TRUE(holds(mm(a.to_sparse_csr(), inverse(a)), {{1, 0}, {0, 1}}));
  EXPECT_TRUE(holds(det(a), 8));
}

}  // namespace
}  // namespace sievegrad::test
