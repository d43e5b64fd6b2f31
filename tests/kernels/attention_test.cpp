#include <cmath>

#include "sparse_cases.h"

namespace sievegrad::test {
namespace {

void expect_attention_conforms(const TestPattern& rows, DType dtype, Int items, Int key_width,
                               Int value_width) {
  TRACE_CASE(dtype, items, key_width, value_width);
  enum Role { Offsets, Indices, Q, K, V, Dy, Bias, Kept, Statistics, Y, Dq, Dk, Dv, Dbias };
  const DType wide = detail::accumulation_dtype(dtype);
  const DType index_dtype = dtype == float64 ? int64 : int32;
  const Int stored = rows.offsets.back();
  const Shape q{items, rows.rows, key_width}, k{items, rows.columns, key_width};
  const Shape y{items, rows.rows, value_width}, values{items, rows.columns, value_width};
  std::vector<double> bias(stored);
  for (double& term : bias) term = static_cast<double>(random_below(9)) / 4;
  std::fill_n(bias.begin(), rows.offsets[1] * 7 / 10, -INFINITY);
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const detail::AttentionRows job{rows.compressed(v[Offsets], v[Indices], plans),
                                    v[Q],
                                    v[K],
                                    v[V],
                                    v[Bias].data,
                                    0.1,
                                    v[Kept].as<bool>(),
                                    2,
                                    v[Statistics]};
    kernels.attention(job, v[Y]);
    kernels.attention_backward(job, v[Dy], v[Dq], v[Dk], v[Dv], v[Dbias].data);
    kernels.fill(0, v[Statistics]);  // Those of empty rows are unspecified.
  };
  expect_conforms(
      {integers(rows.offsets, index_dtype), integers(rows.indices, index_dtype),
       input(dtype, q, Fill::Real), input(dtype, k, Fill::Real), input(dtype, values, Fill::Real),
       input(dtype, y, Fill::Real), numbers(wide, stored, bias), coin_flips({items, stored}),
       output(wide, {items, rows.rows, 2}), output(dtype, y), output(dtype, q), output(dtype, k),
       output(dtype, values), output(wide, {items, stored})},
      both_ways, {.ulps = 500, .floor = 4});
}

TEST(Attention, TakesRowsOfAnyLengthsAndWidths) {
  const TestPattern rows = pattern_of_lengths({100, 0, 1, 32, 33, 400, 0, 200, 7}, 400);
  expect_attention_conforms(rows, float32, 2, 67, 140);
  expect_attention_conforms(rows, float64, 2, 131, 5);
  expect_attention_conforms(rows, float16, 2, 16, 33);
  expect_attention_conforms(rows, bfloat16, 1, 5, 32);
}

TEST(Attention, WidensHalvesInSeveralGroupsOfItems) {
  expect_attention_conforms(pattern_of_lengths({9, 0, 3}, 2100), bfloat16, 3, 64, 64);
}

}  // namespace
}  // namespace sievegrad::test
