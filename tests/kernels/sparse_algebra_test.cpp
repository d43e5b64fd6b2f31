#include <stdexcept>

#include "sparse_cases.h"
#include "support/test_device.h"

namespace sievegrad::test {
namespace {

using detail::Factor;

/// A copy where `kernels` can reach it. cuSPARSE needs the alignment that operands may lack.
Array aligned(Backend& kernels, const View& view) {
  Array copy =
      detail::compute::empty(view.shape, view.dtype, is_reference(kernels) ? cpu : test_device());
  kernels.copy(view, copy.view());
  return copy;
}

/// The pattern of a b, by the reference.
TestPattern product_pattern(const TestPattern& a, const TestPattern& b) {
  const auto on_host = [](const TestPattern& x) {
    return detail::CompressedRows{x.rows, x.columns,        x.offsets.back(),
                                  int64,  x.offsets.data(), x.indices.data()};
  };
  TestPattern c{a.rows, b.columns, std::vector<Int>(a.rows + 1)};
  std::vector<std::int32_t> indices;
  detail::reference_backend().spgemm_pattern(
      on_host(a), on_host(b), {c.offsets.data(), int64, a.rows + 1, 1}, [&](Int stored) {
        indices.resize(stored);
        return indices.data();
      });
  c.indices.assign(indices.begin(), indices.end());
  return c;
}

TEST(Spgemm, OfTheReferenceIsAsWorkedByHand) {
  const TestPattern c =
      product_pattern({2, 3, {0, 0, 2}, {0, 2}}, {3, 4, {0, 2, 3, 5}, {1, 3, 2, 0, 3}});
  EXPECT_EQ(c.offsets, (std::vector<Int>{0, 0, 3}));
  EXPECT_EQ(c.indices, (std::vector<Int>{0, 1, 3}));
}

void expect_spgemm_conforms(const TestPattern& a, const TestPattern& b) {
  const TestPattern c = product_pattern(a, b);
  // Each matrix has four operands in a row: offsets, indices, given values and computed values.
  enum Role { A = 0, B = 4, C = 8, FoundOffsets = 12, FoundIndices };
  for (const DType dtype : {float32, float64, float16, bfloat16, int64}) {
    TRACE_CASE(dtype);
    std::vector<Operand> operands;
    for (const TestPattern* x : {&a, &b, &c}) {
      operands.insert(operands.end(), {integers(x->offsets, int32), integers(x->indices, int32),
                                       input(dtype, x->offsets.back(), Fill::Whole),
                                       output(dtype, x->offsets.back())});
    }
    operands.insert(operands.end(), {output(int64, c.rows + 1), output(int32, c.offsets.back())});
    expect_conforms(operands, [&](Backend& kernels, const Views& v) {
      const std::array<detail::PlanCache, 3> plans{};
      const detail::SpgemmPatterns patterns{a.compressed(v[A], v[A + 1], plans[0]),
                                            b.compressed(v[B], v[B + 1], plans[1]),
                                            c.compressed(v[C], v[C + 1], plans[2])};
      kernels.spgemm_values(Factor::Product, patterns, v[A + 2].data, v[B + 2].data, v[C + 3]);
      if (dtype != int64) {
        kernels.spgemm_values(Factor::Left, patterns, v[B + 2].data, v[C + 2].data, v[A + 3]);
        return kernels.spgemm_values(Factor::Right, patterns, v[A + 2].data, v[C + 2].data,
                                     v[B + 3]);
      }
      const std::array held{aligned(kernels, v[A]), aligned(kernels, v[A + 1]),
                            aligned(kernels, v[B]), aligned(kernels, v[B + 1]),
                            aligned(kernels, v[FoundIndices])};
      kernels.spgemm_pattern(a.compressed(held[0].view(), held[1].view(), plans[0]),
                             b.compressed(held[2].view(), held[3].view(), plans[1]),
                             v[FoundOffsets], [&](Int stored) {
                               if (stored != c.offsets.back())
                                 throw std::length_error("the count of entries is wrong");
                               return held[4].view().data;
                             });
      kernels.copy(held[4].view(), v[FoundIndices]);
    });
  }
}

TEST(Spgemm, GivesThePatternTheValuesAndBothGradients) {
  std::vector<Int> lengths(90);
  for (Int& length : lengths) length = random_below(6);
  lengths[40] = 700;
  expect_spgemm_conforms(pattern_of_lengths({3, 0, 90, 1, 20, 0}, 90),
                         pattern_of_lengths(lengths, 800));
}

TEST(Spgemm, TakesManyTermsForEachEntry) {
  expect_spgemm_conforms(random_pattern(7, 30, {900, 0, 100}), random_pattern(30, 70, {300, 1000}));
}

TEST(TriangularSolve, TakesEitherTriangleInEitherOrientation) {
  constexpr Int size = 40;
  for (const bool stores_upper : {false, true}) {
    TestPattern rows{size, size};
    std::vector<double> values;
    for (Int i = 0; i < size; ++i) {
      for (Int j = stores_upper ? i : 0; j < (stores_upper ? size : i + 1); ++j) {
        if (i != j && random_below(4) > 0) continue;
        rows.indices.push_back(j);
        values.push_back(static_cast<double>(random_below(7) + (i == j ? 20 : -3)));
      }
      rows.offsets.push_back(std::ssize(values));
    }
    for (const bool transposed : {false, true}) {
      TRACE_CASE(stores_upper, transposed);
      const auto solve = [&](Backend& kernels, const Views& v) {
        std::vector<Array> held;
        for (const View& view : v) held.push_back(aligned(kernels, view));
        const detail::PlanCache plans;
        kernels.solve_triangular({rows.compressed(held[0].view(), held[1].view(), plans),
                                  held[2].view().data, transposed},
                                 stores_upper != transposed, held[3].view(), held[4].view());
        kernels.copy(held[4].view(), v[4]);
      };
      expect_conforms({integers(rows.offsets, int32), integers(rows.indices, int32),
                       numbers(float64, std::ssize(values), values),
                       input(float64, {3, size}, Fill::Real), output(float64, {3, size})},
                      solve, {.ulps = 16, .floor = 1});
    }
  }
}

}  // namespace
}  // namespace sievegrad::test
