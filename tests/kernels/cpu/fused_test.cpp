// The fused kernels on every instruction set, against the reference kernels or plain loops.

#include <sievegrad/kernels/detail/fused.h>

#include <cmath>
#include <numeric>

#include "../conformance.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
namespace fused = detail::fused;
using detail::ReduceOp;
using Numbers = std::vector<double>;

Array normal(const Shape& shape, DType dtype) {
  return compute::random(detail::Distribution::Normal, shape, dtype, cpu);
}

Array coin_flips(const Shape& shape) {
  return compute::compare(detail::CompareOp::Less, normal(shape, float32), 0);
}

void expect_near(const Array& got, const Numbers& want) {
  const Numbers numbers = values_of(got.view());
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
    return compute::cast(compute::from_host(x.data(), std::ssize(x), int64, cpu), index_dtype);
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
  const Numbers numbers = values_of(x.view());
  return {numbers.begin(), numbers.end()};
}

TEST(RowSoftmax, TakesRowsOfAnyLengths) {
  std::vector<Int> lengths{0, 128, 129, 1, 2000, 0, 0};
  for (Int i = 0; i < 300; ++i) lengths.push_back(random_below(20));
  for (const DType dtype : {float32, float64}) {
    const detail::Pattern pattern =
        pattern_of_lengths(lengths, 2000, dtype == float32 ? int32 : int64);
    const detail::Structure& rows = pattern.structure();
    const Array x = normal(pattern.stored(), dtype);
    const Array dy = normal(pattern.stored(), dtype);
    for (const bool log : {false, true}) {
      const auto want =
          plain_softmax(log, values_of(x.view()), values_of(dy.view()), integers_of(rows.offsets));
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
    const auto offsets = integers_of(
        compute::binary(detail::BinaryOp::Mul, compute::iota(shape[0] + 1, cpu), shape[1]));
    for (const bool log : {false, true}) {
      const auto want = plain_softmax(log, values_of(filled.view()), values_of(dy.view()), offsets);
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
        EXPECT_EQ(values_of(fused::masked_reduce(op, x, mask, -9, 1, 1).view()),
                  values_of(compute::reduce(op, filled, 1).view()));
      }
      EXPECT_EQ(values_of(fused::count_true(mask, 1, 1).view()),
                values_of(compute::reduce(ReduceOp::Sum, compute::cast(mask, int64), 1).view()));
    });
  }
}

TEST(FusedAttention, MatchesPlainLoops) {
  constexpr Int keys = 400;
  constexpr Int width = 67;
  std::vector<Int> lengths(40);
  for (Int& length : lengths) length = random_below(3) * 100;
  for (const DType dtype : {float32, float64}) {
    const detail::Pattern pattern =
        pattern_of_lengths(lengths, keys, dtype == float32 ? int32 : int64);
    const Shape queries{1, pattern.rows(), width};
    const fused::Attention job{pattern,
                               normal(queries, dtype),
                               normal({1, keys, width}, dtype),
                               normal({1, keys, width}, dtype),
                               {},
                               0.1};
    const Array seed = normal(queries, dtype);
    const std::vector<Int> offsets = integers_of(pattern.structure().offsets);
    const std::vector<Int> columns = integers_of(pattern.structure().indices);
    // Calls `visit(entry, place in a query's row, place in a key's row)`.
    const auto for_each_term = [&](const auto& visit) {
      for (Int i = 0; i < pattern.rows(); ++i) {
        for (Int e = offsets[i]; e < offsets[i + 1]; ++e) {
          for (Int d = 0; d < width; ++d) visit(e, i * width + d, columns[e] * width + d);
        }
      }
    };
    const Numbers q = values_of(job.q.view()), k = values_of(job.k.view()),
                  v = values_of(job.v.view()), dy = values_of(seed.view());
    Numbers scores(pattern.stored()), slopes = scores, y(q.size()), dq = y, dk(k.size()), dv = dk;
    for_each_term([&](Int e, Int i, Int j) {
      scores[e] += job.scale * q[i] * k[j];
      slopes[e] += dy[i] * v[j];
    });
    const auto softmax = plain_softmax(false, scores, slopes, offsets);
    for_each_term([&](Int e, Int i, Int j) {
      y[i] += softmax.first[e] * v[j];
      dv[j] += softmax.first[e] * dy[i];
      dq[i] += job.scale * softmax.second[e] * k[j];
      dk[j] += job.scale * softmax.second[e] * q[i];
    });
    for_each_target([&] {
      const fused::AttentionResult result = fused::attention(job);
      const fused::AttentionGradients grads =
          fused::attention_backward(job, result.statistics, seed, true);
      expect_near(result.output, y);
      expect_near(grads.q, dq);
      expect_near(grads.k, dk);
      expect_near(grads.v, dv);
      expect_near(grads.bias, softmax.second);
    });
  }
}

}  // namespace
}  // namespace sievegrad::test
