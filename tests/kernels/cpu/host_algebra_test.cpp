// The dense steps of factorisations, against plain loops, for each instruction set.

#include <gtest/gtest.h>
#include <sievegrad/kernels/detail/host_algebra.h>
#include <sievegrad/kernels/runtime.h>

#include <random>

#include "../../../kernels/cpu/simd/factor_loops.h"
#include "../conformance.h"

namespace sievegrad::test {
namespace {

using detail::HostBlock;
using detail::Int;

/// Seeded numbers in [-1, 1], in memory of exactly their size.
struct RandomBlock {
  RandomBlock(Int height, Int width, bool is_column_major = false)
      : rows(height), columns(width), by_column(is_column_major), values(height * width) {
    std::minstd_rand random(31 * height + width);
    for (double& x : values) x = 2.0 * static_cast<double>(random()) / std::minstd_rand::max() - 1;
  }
  HostBlock block() {
    return {values.data(), rows, columns, by_column ? 1 : columns, by_column ? rows : 1};
  }

  Int rows;
  Int columns;
  bool by_column;
  std::vector<double> values;
};

/// `compute` must give `expected` on each target, and the same bits on one thread and on three.
void expect_everywhere(const std::vector<double>& expected,
                       const std::function<std::vector<double>()>& compute) {
  const int usual_threads = get_num_threads();
  for_each_target([&] {
    set_num_threads(1);
    const std::vector<double> serial = compute();
    for (std::size_t k = 0; k < expected.size(); ++k) ASSERT_NEAR(serial[k], expected[k], 1e-10);
    set_num_threads(3);
    EXPECT_TRUE(compute() == serial);
  });
  set_num_threads(usual_threads);
}

void clear_below_diagonal(const HostBlock& c) {
  for (Int i = 0; i < c.rows; ++i) {
    for (Int j = 0; j < std::min(i, c.columns); ++j) c(i, j) = 0;
  }
}

TEST(HostAlgebra, SubtractsProducts) {
  for (const auto& [rows, depth, columns] :
       {std::array<Int, 3>{1, 1, 1}, {23, 0, 5}, {37, 13, 1}, {7, 131, 35}, {101, 67, 133}}) {
    for (int way = 0; way < 4; ++way) {
      RandomBlock a(rows, depth, way % 2 == 1);
      RandomBlock b(depth, columns, way == 2);
      const detail::BlockUpdate update{.upper_only = way == 1, .overwrites = way >= 2};
      RandomBlock expected(rows, columns);
      const HostBlock left = a.block();
      const HostBlock right = b.block();
      for (Int i = 0; i < rows * columns; ++i) {
        double& sum = expected.values[i];
        if (update.overwrites) sum = 0;
        for (Int k = 0; k < depth; ++k) sum -= left(i / columns, k) * right(k, i % columns);
      }
      if (update.upper_only) clear_below_diagonal(expected.block());
      expect_everywhere(expected.values, [&] {
        RandomBlock c(expected.rows, expected.columns);
        subtract_product(left, right, c.block(), update);
        if (update.upper_only) clear_below_diagonal(c.block());
        return c.values;
      });
    }
  }
}

TEST(HostAlgebra, SolvesTriangles) {
  for (const auto& [side, columns] : {std::array<Int, 2>{1, 3}, {12, 9}, {53, 1}, {47, 261}}) {
    for (int way = 0; way < 4; ++way) {
      RandomBlock values(side, side, way >= 2);
      const detail::Triangle t{values.block(), way % 2 == 1, way == 3};
      for (double& value : values.values) value /= 8;
      for (Int i = 0; i < side; ++i) t.block(i, i) += 2;
      RandomBlock x(side, columns);
      RandomBlock b = x;
      for (Int i = 0; i < side * columns; ++i) {
        const Int row = i / columns;
        if (!t.has_unit_diagonal) b.values[i] *= t.block(row, row);
        for (Int k = t.is_upper ? row + 1 : 0; k < (t.is_upper ? side : row); ++k)
          b.values[i] += t.block(row, k) * x.values[k * columns + i % columns];
      }
      expect_everywhere(x.values, [&] {
        RandomBlock solution = b;
        solve_triangle(t, solution.block());
        return solution.values;
      });
    }
  }
}

TEST(HostAlgebra, FactorisesAsGaussianEliminationDoes) {
  for (const Int side : {1, 11, 13, 110}) {
    RandomBlock expected(side, side);
    const HostBlock a = expected.block();
    std::vector<int> expected_swaps(side);
    for (int k = 0; k < side; ++k) {
      int& best = expected_swaps[k] = k;
      for (int i = k; i < side; ++i) best = std::abs(a(i, k)) > std::abs(a(best, k)) ? i : best;
      for (Int j = 0; j < side; ++j) std::swap(a(k, j), a(best, j));
      for (Int i = k + 1; i < side; ++i) {
        a(i, k) /= a(k, k);
        for (Int j = k + 1; j < side; ++j) a(i, j) -= a(i, k) * a(k, j);
      }
    }
    expect_everywhere(expected.values, [&] {
      RandomBlock lu(side, side);
      std::vector<int> swaps(side);
      factorise_lu(lu.block(), swaps.data());
      EXPECT_EQ(swaps, expected_swaps);
      return lu.values;
    });
  }
}

TEST(HostAlgebra, MovesUpdateMatricesAlongRunsAndGaps) {
  constexpr Int side = 29;
  std::vector<int> places(side);
  for (int k = 0; k < side; ++k) places[k] = k < 18 ? k + 1 : 2 * k - 16;
  RandomBlock small(side, side);
  RandomBlock large(41, 41);
  RandomBlock added = large;
  RandomBlock picked = small;
  for (Int i = 0; i < side; ++i) {
    for (Int j = 0; j < side; ++j) {
      if (j >= i) added.block()(places[i] - 1, places[j] - 1) += small.block()(i, j);
      picked.block()(i, j) = large.block()(places[i], places[j]);
    }
  }
  expect_everywhere(added.values, [&] {
    RandomBlock to = large;
    detail::tuned::factor_loops().extend_add(small.block(), places.data(), 0, side, 1, to.block());
    return to.values;
  });
  expect_everywhere(picked.values, [&] {
    RandomBlock to = small;
    detail::tuned::factor_loops().extract(large.block(), places.data(), 0, side, to.block());
    return to.values;
  });
}

}  // namespace
}  // namespace sievegrad::test
