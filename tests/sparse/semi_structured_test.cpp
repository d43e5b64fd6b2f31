#include "support/checks.h"

namespace sievegrad::test {
namespace {

using sparse::semi_structured_mm;
using sparse::to_sparse_semi_structured;

/// With a group that is full, one that is half full and two that are empty.
Tensor grouped_matrix() {
  return real({{1, 0, 0, 2, 0, 0, 3, 0, 0, 0, 0, 0}, {0, 4, 5, 0, 0, 0, 0, 0, 0, 0, 6, 7}});
}

Tensor two_largest(const Tensor& x, bool transposable = false) {
  return sparsity::prune(x, 0.5, {.layout = sparse_semi_structured, .transposable = transposable});
}

TEST(SemiStructured, StoresHalfTheValuesAndTwoBitsForEach) {
  const Tensor w = to_sparse_semi_structured(grouped_matrix());
  EXPECT_TRUE(holds(w.values(), {{1, 2, 0, 3, 0, 0}, {4, 5, 0, 0, 6, 7}}));
  EXPECT_TRUE(holds(w.indices(), {{0x8c, 0x08}, {0x89, 0x0e}}));
  EXPECT_EQ(w.nbytes(), 12 * 8 + 4);
  EXPECT_TRUE(is_close(w, grouped_matrix(), 0));
  EXPECT_TRUE(same_pattern(grouped_matrix().to_sparse_coo().to_sparse(sparse_semi_structured), w));
  EXPECT_EQ(w.to_sparse_csr().nnz(), 12);
}

TEST(SemiStructured, NamesTheFirstGroupThatIsTooFull) {
  const Tensor x =
      real({{1, 0, 0, 2, 0, 0, 0, 0}, {0, 0, 0, 0, 1, NAN, 0, 1}, {1, 1, 1, 1, 0, 0, 0, 0}});
  EXPECT_REFUSES(ValueError, "row 1 has 3 nonzeros in columns 4 to 7",
                 to_sparse_semi_structured(x));
  EXPECT_REFUSES(ValueError, "3 true entries", to_sparse_semi_structured(zeros_like(x), x != 0));
  EXPECT_REFUSES(ValueError, "4 stored entries",
                 to_sparse_semi_structured(x.to_sparse_bsr({1, 4})));
  EXPECT_REFUSES(DTypeError, "not bool", to_sparse_semi_structured(x, x));
  EXPECT_REFUSES(ShapeError, "needs a matrix", to_sparse_semi_structured(real({1, 0, 0, 2})));
}

TEST(SemiStructured, TakesItsPatternFromAMask) {
  const Tensor x = leaf({{0, 0, 0, 9, NAN, 2, 3, 4}});
  const Tensor w = to_sparse_semi_structured(x, whole({{0, 1, 1, 0, 0, 0, 1, 0}}) > 0);
  EXPECT_TRUE(holds(w.indices(), {{0x89}}));
  EXPECT_TRUE(holds(w.values(), {{0, 0, 0, 3}}));
  sum(w).backward();
  EXPECT_TRUE(holds(x.grad(), {{0, 1, 1, 0, 0, 0, 1, 0}}));
}

TEST(SemiStructured, KeepsItsLayoutUnlessItIsMerged) {
  const Tensor upright = to_sparse_semi_structured(grouped_matrix());
  for (const Tensor& w : {upright, upright.t()}) {
    for (const Tensor& kept : {w * 2, w * w.to_dense(), relu(w), w.to(float16), w.t().t()}) {
      EXPECT_TRUE(same_pattern(kept, w));
    }
    for (const Tensor& merged : {w + w, w * w, w - w.to_sparse_coo(), matmul(w, w.t())}) {
      EXPECT_EQ(merged.layout(), sparse_csr);
    }
    Tensor target = w.clone();
    target += w;
    EXPECT_TRUE(same_pattern(target, w));
    EXPECT_TRUE(is_close(target, w * 2));
  }
}

TEST(SemiStructured, ComesBackFromItsPartsEitherWayUp) {
  for (const Shape& shape : {Shape{4, 4}, Shape{8, 8}, Shape{1, 12}, Shape{0, 4}, Shape{3, 0}}) {
    const Tensor upright = two_largest(randn(shape, on_device()));
    for (const Tensor& w : {upright, upright.t()}) {
      const Parts parts = to_parts(w);
      const Tensor back = from_parts(parts.description, parts.tensors);
      EXPECT_TRUE(same_pattern(back, w));
      EXPECT_TRUE(is_close(back, w, 0));
    }
  }
}

TEST(SemiStructured, ChecksItsParts) {
  const auto build = [](const Literal& positions, const Shape& shape, std::int64_t count) {
    return from_parts({sparse_semi_structured, shape},
                      {tensor(positions, on_device(uint8)), ones(count, on_device())});
  };
  EXPECT_REFUSES(ValueError, "group 1 in row 0", build({{0x54}}, {1, 8}, 4));
  EXPECT_REFUSES(ValueError, "group 0 in column 1", build({{0x4, 0x3}}, {4, 2}, 4));
  EXPECT_REFUSES(ValueError, "Unused bits", build({{0x44}}, {1, 4}, 2));
  EXPECT_REFUSES(ShapeError, "needs [1, 2]", build({{0x44}}, {1, 16}, 8));
  EXPECT_REFUSES(ShapeError, "needs values of shape [4]", build({{0x44}}, {1, 8}, 3));
  EXPECT_REFUSES(ShapeError, "multiple of 4", build({{0x44}}, {1, 7}, 4));
  EXPECT_REFUSES(DTypeError, "uint8",
                 from_parts({sparse_semi_structured, {1, 4}}, {whole({{4}}), real({1, 2})}));
}

TEST(SemiStructured, NeverMultipliesUnstoredEntries) {
  for (const std::int64_t width : {1, 20}) {
    const Tensor w = to_sparse_semi_structured(real({{1, 0, 0, 2}, {0, 3, 4, 0}})).requires_grad_();
    const Tensor x = repeat(real({{1, NAN, INFINITY, 4}}), {width, 1}).requires_grad_();
    const Tensor y = linear(x, w);
    EXPECT_TRUE(holds(y[-1], {9, NAN}));
    y.backward(repeat(real({{1, NAN}}), {width, 1}));
    EXPECT_TRUE(holds(x.grad()[-1], {1, NAN, NAN, 2}));
    EXPECT_TRUE(holds(w.grad() / width, {{1, 0, 0, 4}, {0, NAN, NAN, 0}}));
  }
}

TEST(SemiStructured, FusesScaleBiasAndTransposition) {
  const Tensor w = to_sparse_semi_structured(grouped_matrix()).requires_grad_();
  const Tensor alpha = real({2, -3});
  const Tensor bias = leaf({0.5, 1});
  for (const Shape& shape : {Shape{12, 3}, Shape{2, 1, 12, 2}, Shape{12, 0}}) {
    const Tensor x = randn(shape, on_device());
    const Tensor want = matmul(grouped_matrix(), x) * unsqueeze(alpha, 1) + unsqueeze(bias, 1);
    EXPECT_TRUE(is_close(semi_structured_mm(w, x, {alpha, bias}), want));
    const Tensor turned = semi_structured_mm(w, x, {alpha, bias, true});
    EXPECT_TRUE(is_close(turned, transpose(want, -1, -2)));
    EXPECT_TRUE(turned.is_contiguous());
  }
  const auto scaled = [&](const Tensors& in) {
    return Tensors{semi_structured_mm(in[0], in[1], {alpha, in[2]})};
  };
  const Tensors inputs{w, randn(12, on_device()).requires_grad_(), bias};
  EXPECT_TRUE(autograd::gradcheck(scaled, inputs));
  EXPECT_TRUE(autograd::gradgradcheck(scaled, inputs));
}

TEST(SemiStructured, SumsInt8InInt32) {
  // The sums pass 2^24, where float32 would round.
  const Tensor w = to_sparse_semi_structured(
      repeat(tensor({{127, 0, 0, 127}, {0, -128, 1, 0}}, on_device(int8)), {1, 601}));
  const Tensor x = full({1, 2404}, 127, on_device(int8));
  const Tensor y = linear(x, w, tensor({1, 0}, on_device(int32)));
  EXPECT_EQ(y.dtype(), int32);
  EXPECT_TRUE(holds(y, {{1202 * 127 * 127 + 1, -601 * 127 * 127}}, 0));
  EXPECT_TRUE(holds(matmul(tensor({-128, 127}, on_device(int8)), w).index({Slice{.stop = 3}}),
                    {-128 * 127, -128 * 127, 127}, 0));
  const Tensor scales = tensor({0.5, 2.0}, on_device(float32));
  EXPECT_TRUE(holds(semi_structured_mm(w, x[0], {scales, scales}),
                    {601.0 * 127 * 127, -1202.0 * 127 * 127}, 1e-6));
  EXPECT_REFUSES(DTypeError, "must be int32 too", linear(x, w, scales));
  EXPECT_REFUSES(DTypeError, "int32 or float32", semi_structured_mm(w, x[0], {real({1, 1})}));
}

TEST(SemiStructured, PrunesByMagnitude) {
  EXPECT_TRUE(holds(two_largest(real({{1, -5, 3, 2, 1, 1, 1, 1}, {0, NAN, -1, 0, 0, 0, 0, 0}})),
                    {{0, -5, 3, 0, 1, 1, 0, 0}, {0, NAN, -1, 0, 0, 0, 0, 0}}));
  const Tensor x = grouped_matrix();
  EXPECT_REFUSES(ValueError, "Pass 0.5", sparsity::prune(x, 0.9, {sparse_semi_structured}));
  EXPECT_REFUSES(ValueError, "transposable is for",
                 sparsity::prune(x, 0.5, {.transposable = true}));
}

TEST(SemiStructured, PrunesSoThatTheTransposeIsValidToo) {
  const Tensor x = real({{9, 8, 1, 0}, {9, 8, 0, 1}, {7, 1, 5, 2}, {2, 1, 3, 4}});
  EXPECT_TRUE(
      holds(two_largest(x, true), {{9, 8, 0, 0}, {9, 8, 0, 0}, {0, 0, 5, 2}, {0, 0, 3, 4}}));
  const Tensor w = two_largest(randn({8, 12}, on_device()), true);
  EXPECT_TRUE(is_close(to_sparse_semi_structured(w.t()), w.t(), 0));
  EXPECT_REFUSES(ShapeError, "rows that are a multiple of 4", two_largest(grouped_matrix(), true));
}

TEST(SemiStructured, TrainsLikeItsEntriesInCsr) {
  nn::SparseLinear layer(8, 3,
                         {.sparsity = 0.5,
                          .layout = sparse_semi_structured,
                          .bias = false,
                          .dtype = float64,
                          .device = test_device()});
  const Tensor w = layer.weight();
  const Tensor twin = w.detach().to_sparse_csr().requires_grad_();
  optim::Adam optimizer({w, twin}, {.lr = 0.1});
  const Tensor x = randn({5, 8}, on_device());
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    (sum(square(layer.forward(x))) + sum(square(linear(x, twin)))).backward();
    optimizer.step();
  }
  EXPECT_EQ(w.layout(), sparse_semi_structured);
  EXPECT_TRUE(is_close(w, twin, 1e-9));
  EXPECT_REFUSES(ValueError, "Pass masked=True",
                 autograd::gradcheck([](const Tensors& in) { return in; }, {w}, {.masked = false}));
}

}  // namespace
}  // namespace sievegrad::test
