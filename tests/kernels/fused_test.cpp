// The fused kernels on the device under test, against the reference kernels or plain loops.

#include <sievegrad/kernels/detail/fused.h>

#include <cmath>
#include <map>

#include "conformance.h"
#include "support/test_device.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
namespace fused = detail::fused;
using detail::ReduceOp;
using Numbers = std::vector<double>;

Array normal(const Shape& shape, DType dtype) {
  return compute::random(detail::Distribution::Normal, shape, dtype, test_device());
}

Array coin_flips(const Shape& shape) {
  return compute::compare(detail::CompareOp::Less, normal(shape, float32), 0);
}

void expect_near(const Array& got, const Numbers& want) {
  const Numbers numbers = numbers_of(got);
  ASSERT_EQ(numbers.size(), want.size());
  const double tolerance = got.dtype() == float32 ? 2e-5 : 1e-13;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (numbers[i] == want[i]) continue;
    ASSERT_NEAR(numbers[i], want[i], tolerance * (1 + std::abs(want[i]))) << i;
  }
}

/// Softmax, or its logarithm, of each run between offsets, and the gradient for `dy`.
std::pair<Numbers, Numbers> plain_softmax(bool log, Numbers x, Numbers dy,
                                          const std::vector<Int>& offsets) {
  for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
    double total = 0;
    double pull = 0;
    for (Int k = offsets[row]; k < offsets[row + 1]; ++k) total += std::exp(x[k]);
    for (Int k = offsets[row]; k < offsets[row + 1]; ++k)
      pull += dy[k] * (log ? 1 : std::exp(x[k]) / total);
    for (Int k = offsets[row]; k < offsets[row + 1]; ++k) {
      const double share = std::exp(x[k]) / total;
      dy[k] = log ? dy[k] - share * pull : share * (dy[k] - pull);
      x[k] = log ? std::log(share) : share;
    }
  }
  return {x, dy};
}

/// Rows with these lengths, each on adjacent columns.
detail::Pattern pattern_of_lengths(const std::vector<Int>& lengths, Int columns,
                                   DType index_dtype) {
  std::vector<Int> offsets{0};
  std::vector<Int> indices;
  for (const Int length : lengths) {
    const Int first = random_below(columns - length + 1);
    for (Int k = 0; k < length; ++k) indices.push_back(first + k);
    offsets.push_back(std::ssize(indices));
  }
  const auto held = [&](const std::vector<Int>& x) {
    return compute::cast(compute::from_host(x.data(), std::ssize(x), int64, test_device()),
                         index_dtype);
  };
  auto structure = std::make_shared<detail::Structure>();
  structure->rows = std::ssize(lengths);
  structure->columns = columns;
  structure->forms[0] = {sparse_csr, {structure->rows, columns}};
  structure->offsets = held(offsets);
  structure->indices = held(indices);
  return {structure, false};
}

std::vector<Int> integers_of(const Array& x) {
  const Numbers numbers = numbers_of(x);
  return {numbers.begin(), numbers.end()};
}

TEST(RowSoftmax, TakesRowsOfAnyLengths) {
  std::vector<Int> lengths{0, 128, 129, 1, 2000, 0, 0, 1024, 1023, 1500};
  for (Int i = 0; i < 300; ++i) lengths.push_back(random_below(20));
  for (const DType dtype : {float32, float64}) {
    const detail::Pattern pattern =
        pattern_of_lengths(lengths, 2000, dtype == float32 ? int32 : int64);
    const detail::Structure& rows = pattern.structure();
    const Array x = normal(pattern.stored(), dtype);
    const Array dy = normal(pattern.stored(), dtype);
    for (const bool log : {false, true}) {
      const auto want =
          plain_softmax(log, numbers_of(x), numbers_of(dy), integers_of(rows.offsets));
      for_each_target([&] {
        const Array y = fused::row_softmax(log, rows, x);
        expect_near(y, want.first);
        expect_near(fused::row_softmax_backward(log, rows, y, dy), want.second);
      });
    }
  }
}

TEST(MaskedSoftmax, IsThatOfTheFilledRows) {
  for (const Shape& shape : {Shape{70, 33}, Shape{3, 2500}}) {
    const Array mask = coin_flips(shape);
    const Array x = normal(shape, float32);
    const Array dy = compute::where(mask, normal(shape, float32), compute::constant_like(x, 0));
    const Array filled = compute::where(mask, x, compute::constant_like(x, -INFINITY));
    const auto offsets = integers_of(compute::binary(
        detail::BinaryOp::Mul, compute::iota(shape[0] + 1, test_device()), shape[1]));
    for (const bool log : {false, true}) {
      const auto want = plain_softmax(log, numbers_of(filled), numbers_of(dy), offsets);
      for_each_target([&] {
        const Array y = fused::masked_softmax(log, x, mask);
        expect_near(y, want.first);
        expect_near(fused::masked_softmax_backward(log, y, dy, mask), want.second);
      });
    }
  }
}

TEST(MaskedReduce, GivesTheBitsOfThePlainOne) {
  for (const Shape& shape :
       {Shape{900, 7, 1}, Shape{2, 9000, 1}, Shape{2, 300, 5}, Shape{1, 130, 600}}) {
    const Array mask = coin_flips(shape);
    const Array x = normal(shape, float32);
    const Array filled = compute::where(mask, x, compute::constant_like(x, -9));
    for_each_target([&] {
      for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Max}) {
        EXPECT_EQ(numbers_of(fused::masked_reduce(op, x, mask, -9, 1, 1)),
                  numbers_of(compute::reduce(op, filled, 1)));
      }
      EXPECT_EQ(numbers_of(fused::count_true(mask, 1, 1)),
                numbers_of(compute::reduce(ReduceOp::Sum, compute::cast(mask, int64), 1)));
    });
  }
}

/// Of the last of several items.
Numbers last_item(const Array& x) { return numbers_of(x.sliced(0, x.size(0) - 1, 1)); }

void expect_attention_matches_plain_loops(const fused::Attention& job) {
  const detail::Pattern& pattern = job.pattern;
  const Array seed = normal({job.q.size(0), pattern.rows(), job.v.size(2)}, job.q.dtype());
  const std::vector<Int> offsets = integers_of(pattern.structure().offsets);
  const std::vector<Int> columns = integers_of(pattern.structure().indices);
  // Calls `visit(entry, place in a query's row, place in a key's row)`.
  const auto for_each_term = [&](const Array& keyed, const auto& visit) {
    const Int width = keyed.size(2);
    for (Int i = 0; i < pattern.rows(); ++i) {
      for (Int e = offsets[i]; e < offsets[i + 1]; ++e) {
        for (Int d = 0; d < width; ++d) visit(e, i * width + d, columns[e] * width + d);
      }
    }
  };
  const Numbers q = last_item(job.q), k = last_item(job.k), v = last_item(job.v),
                dy = last_item(seed), kept = last_item(job.kept);
  Numbers scores = numbers_of(job.bias), slopes(scores.size());
  Numbers y(dy.size()), dq(q.size()), dk(k.size()), dv(v.size());
  for_each_term(job.k, [&](Int e, Int i, Int j) { scores[e] += job.scale * q[i] * k[j]; });
  for_each_term(job.v,
                [&](Int e, Int i, Int j) { slopes[e] += kept[e] * job.kept_scale * dy[i] * v[j]; });
  const auto softmax = plain_softmax(false, scores, slopes, offsets);
  for_each_term(job.v, [&](Int e, Int i, Int j) {
    y[i] += kept[e] * job.kept_scale * softmax.first[e] * v[j];
    dv[j] += kept[e] * job.kept_scale * softmax.first[e] * dy[i];
  });
  for_each_term(job.k, [&](Int e, Int i, Int j) {
    dq[i] += job.scale * softmax.second[e] * k[j];
    dk[j] += job.scale * softmax.second[e] * q[i];
  });
  for_each_target([&] {
    const fused::AttentionResult result = fused::attention(job);
    const fused::AttentionGradients grads =
        fused::attention_backward(job, result.statistics, seed, true);
    for (const auto& [got, want] : {std::pair{result.output, y},
                                    {grads.q, dq},
                                    {grads.k, dk},
                                    {grads.v, dv},
                                    {grads.bias, softmax.second}}) {
      expect_near(got.sliced(0, got.size(0) - 1, 1), want);
    }
  });
}

TEST(FusedAttention, MatchesPlainLoops) {
  constexpr Int keys = 400;
  const std::vector<Int> lengths{100, 0, 1, 32, 33, 400, 0, 200, 7};
  for (const DType dtype : {float32, float64}) {
    const bool narrow = dtype == float32;
    const detail::Pattern pattern = pattern_of_lengths(lengths, keys, narrow ? int32 : int64);
    const Int key_width = narrow ? 67 : 131;
    const Array bias = normal(pattern.stored(), dtype);
    compute::fill_into(-INFINITY, bias.sliced(0, 0, 70));
    expect_attention_matches_plain_loops({pattern, normal({2, pattern.rows(), key_width}, dtype),
                                          normal({2, keys, key_width}, dtype),
                                          normal({2, keys, narrow ? 140 : 5}, dtype), bias, 0.1,
                                          coin_flips({2, pattern.stored()}), 2});
  }
}

/// Calls `visit(entry, row, column)`.
void for_each_entry(const detail::Structure& rows,
                    const std::function<void(Int, Int, Int)>& visit) {
  const std::vector<Int> offsets = integers_of(rows.offsets);
  const std::vector<Int> columns = integers_of(rows.indices);
  for (Int i = 0; i < rows.rows; ++i) {
    for (Int e = offsets[i]; e < offsets[i + 1]; ++e) visit(e, i, columns[e]);
  }
}

TEST(SparseBySparse, MatchesPlainLoops) {
  std::vector<Int> lengths(90);
  for (Int& length : lengths) length = random_below(6);
  lengths[40] = 700;
  const detail::Pattern left = pattern_of_lengths({3, 0, 90, 1, 20, 0}, 90, int32);
  const detail::Pattern right = pattern_of_lengths(lengths, 800, int32);
  const detail::Structure &a = left.structure(), &b = right.structure();
  detail::Structure c;
  const fused::Rows rows = fused::product_rows(a, b);
  c.rows = a.rows;
  c.columns = b.columns;
  c.offsets = compute::cast(rows.offsets, int32);
  c.indices = rows.indices;

  std::map<std::pair<Int, Int>, std::vector<std::pair<Int, Int>>> terms;
  for_each_entry(a, [&](Int in_a, Int i, Int k) {
    for_each_entry(b, [&](Int in_b, Int row, Int j) {
      if (row == k) terms[{i, j}].emplace_back(in_a, in_b);
    });
  });
  ASSERT_EQ(c.indices.size(0), std::ssize(terms));
  const Array x = normal(left.stored(), float64), y = normal(right.stored(), float64),
              seed = normal(c.indices.shape(), float64);
  const Numbers xs = numbers_of(x), ys = numbers_of(y), seeds = numbers_of(seed);
  Numbers product(seeds.size()), dx(xs.size()), dy(ys.size());
  auto next = terms.begin();
  for_each_entry(c, [&](Int e, Int i, Int j) {
    EXPECT_EQ(next->first, std::pair(i, j));
    for (const auto& [in_a, in_b] : (next++)->second) {
      product[e] += xs[in_a] * ys[in_b];
      dx[in_a] += seeds[e] * ys[in_b];
      dy[in_b] += seeds[e] * xs[in_a];
    }
  });
  expect_near(fused::contract(fused::Factor::Product, a, b, c, x, y), product);
  expect_near(fused::contract(fused::Factor::Left, a, b, c, y, seed), dx);
  expect_near(fused::contract(fused::Factor::Right, a, b, c, x, seed), dy);
}

}  // namespace
}  // namespace sievegrad::test
