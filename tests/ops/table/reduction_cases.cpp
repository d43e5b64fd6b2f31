#include <cmath>
#include <numeric>

#include "op_case.h"

namespace sievegrad::test {
namespace {

using naive::Numbers;
using Call = Tensor (*)(const Tensor&, const Dims&, bool);
using Formula = double (*)(const Numbers&);

enum class Takes { Strided, AnyLayout };

void add_reduction(OpCases& cases, const std::string& name, Call call, Formula formula,
                   Takes takes = Takes::AnyLayout) {
  const auto variant = [&](const std::string& suffix, const Dims& dims,
                           const naive::Sizes& plain_dims, bool keepdim,
                           const naive::Sizes& shape) {
    OpCase op{
        .name = name + suffix,
        .call = [=](In in) { return call(in[0], dims, keepdim); },
        .oracle = [=](PlainIn in) { return naive::reduce(in[0], plain_dims, keepdim, formula); },
        .samples = {{dense(shape)}}};
    op.layout = [=](const Tensor& x) {
      const auto gone =
          std::ranges::count_if(plain_dims, [&](auto d) { return d < x.sparse_dim(); });
      return x.layout() == sparse_coo && x.sparse_dim() - gone >= 2 ? sparse_coo : strided;
    };
    if (takes == Takes::Strided) {
      op.errors.push_back(
          {"Call to_dense() first", {stored(shape.size() == 2 ? naive::Sizes{2, 4} : shape)}});
    } else if (shape.size() == 2) {
      for (const Fill fill : {Fill::Random, Fill::EmptyRows, Fill::Nothing})
        op.samples.push_back({stored({4, 2}, fill)});
    } else {
      op.samples.push_back({stored(shape)});
    }
    if (shape.size() == 3 && dims.size() == 2)
      op.errors.push_back({"dimension 2 is out of range", {dense({2, 2})}});
    cases.push_back(std::move(op));
  };
  variant("", {}, {0, 1}, false, {2, 3});
  variant("/columns", 0, {0}, false, {3, 2});
  variant("/rows_kept", -1, {1}, true, {2, 3});
  variant("/apart", {2, 0}, {0, 2}, false, {2, 2, 2});
  variant("/middle", 1, {1}, false, {2, 2, 2});
}

double variance(const Numbers& x) {
  return naive::squared_spread(x) / (static_cast<double>(x.size()) - 1);
}

double lower_median(const Numbers& x) {
  Numbers sorted = x;
  std::ranges::sort(sorted);
  return sorted[(x.size() - 1) / 2];
}

OpCase position(const std::string& name, decltype(&argmax) call, Formula formula) {
  return {
      .name = name,
      .call = [call](In in) { return call(in[0], 1, false); },
      .oracle = [formula](PlainIn in) { return naive::reduce(in[0], {1}, false, formula); },
      .samples = {{dense({3, 5})}, {dense({2, 4, 3})}},
      .errors = {{"hold no element", {dense({3, 0})}}, {"Call to_dense() first", {stored({2, 4})}}},
      .differentiable = false};
}

/// The first position of the largest element, or with a sign of -1 of the smallest.
template <int sign>
double first_extreme(const Numbers& x) {
  const auto best = std::ranges::max_element(x, {}, [](double v) { return sign * v; });
  return static_cast<double>(best - x.begin());
}

void add_extreme_position(OpCases& cases, const std::string& name, decltype(&argmax) call,
                          Formula formula) {
  const auto variant = [&](const std::string& suffix, std::optional<std::int64_t> dim, bool keepdim,
                           const naive::Sizes& dims, const naive::Sizes& shape) {
    OpCase op{.name = name + suffix,
              .call = [=](In in) { return call(in[0], dim, keepdim); },
              .oracle = [=](PlainIn in) { return naive::reduce(in[0], dims, keepdim, formula); },
              .samples = {{dense(shape)}},
              .differentiable = false};
    op.layout = [=](const Tensor& x) {
      const auto gone = std::ranges::count_if(dims, [&](auto d) { return d < x.sparse_dim(); });
      return x.layout() == sparse_coo && x.sparse_dim() - gone >= 2 ? sparse_coo : strided;
    };
    for (const Fill fill : {Fill::Random, Fill::EmptyRows, Fill::StoredZeros, Fill::Nothing})
      op.samples.push_back({stored(shape, fill)});
    op.samples.push_back({stored(shape, Fill::Random, Range::Positive)});
    if (dim == 1) op.errors.push_back({"hold no element", {dense({3, 0})}});
    cases.push_back(std::move(op));
  };
  variant("", 1, false, {1}, {4, 4});
  variant("/columns_kept", 0, true, {0}, {4, 4});
  variant("/flattened", {}, false, {0, 1}, {2, 4});
  variant("/middle", 1, false, {1}, {2, 4, 2});
}

OpCase normalised(bool log, std::int64_t dim) {
  return {.name = (log ? "log_softmax/" : "softmax/") + std::to_string(dim),
          .call = [=](In in) { return (log ? log_softmax : softmax)(in[0], dim); },
          .oracle =
              [=](PlainIn in) {
                return naive::map(naive::log_softmax(in[0], dim),
                                  [log](double x) { return log ? x : std::exp(x); });
              },
          .samples = {{dense({2, 3})}, {dense({2, 2, 2})}, {dense({0, 3})}},
          .errors = {{"would fill", {stored({2, 4})}}}};
}

OpCase normalised_on_pattern(bool log, std::int64_t dim) {
  return {.name = (log ? "sparse.log_softmax/" : "sparse.softmax/") + std::to_string(dim),
          .call = [=](In in) { return (log ? sparse::log_softmax : sparse::softmax)(in[0], dim); },
          .oracle =
              [=](PlainIn in) {
                naive::Plain scores = in[0];
                for (std::size_t i = 0; i < scores.numbers.size(); ++i) {
                  if (!scores.stored[i]) scores.numbers[i] = -INFINITY;
                }
                return naive::on_pattern(
                    naive::map(naive::log_softmax(scores, dim),
                               [log](double x) { return log ? x : std::exp(x); }),
                    in[0]);
              },
          .samples = {{stored({3, 4}, Fill::StoredZeros)},
                      {stored({4, 2}, Fill::EmptyRows)},
                      {stored({2, 2, 2})},
                      {stored({2, 2}, Fill::Nothing)},
                      {stored({0, 2})}},
          .errors = {{"takes a sparse tensor", {dense({2, 3})}}},
          .layout = result::kept};
}

}  // namespace

OpCases reduction_cases() {
  OpCases cases{normalised(false, 0),
                normalised(false, 1),
                normalised(true, 0),
                normalised(true, 1),
                normalised_on_pattern(false, 0),
                normalised_on_pattern(false, 1),
                normalised_on_pattern(true, 0),
                normalised_on_pattern(true, 1)};
  add_extreme_position(cases, "argmax", argmax, first_extreme<1>);
  add_extreme_position(cases, "argmin", argmin, first_extreme<-1>);
  add_reduction(cases, "sum", sum, naive::sum);
  add_reduction(cases, "mean", mean, naive::mean);
  add_reduction(cases, "norm", norm, [](const Numbers& x) {
    return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
  });
  add_reduction(
      cases, "vector_norm",
      [](const Tensor& x, const Dims& dims, bool keep) { return vector_norm(x, 3, dims, keep); },
      [](const Numbers& x) {
        return std::cbrt(std::accumulate(x.begin(), x.end(), 0.0, [](double total, double v) {
          return total + std::abs(v * v * v);
        }));
      });
  add_reduction(cases, "prod", prod, [](const Numbers& x) {
    return std::accumulate(x.begin(), x.end(), 1.0, std::multiplies());
  });
  add_reduction(cases, "amax", amax,
                [](const Numbers& x) { return *std::max_element(x.begin(), x.end()); });
  add_reduction(cases, "amin", amin,
                [](const Numbers& x) { return *std::min_element(x.begin(), x.end()); });
  add_reduction(cases, "median", median, lower_median);
  cases.push_back(position("argmedian", argmedian, [](const Numbers& x) -> double {
    return std::ranges::find(x, lower_median(x)) - x.begin();
  }));
  add_reduction(cases, "logsumexp", logsumexp, naive::logsumexp, Takes::Strided);
  add_reduction(
      cases, "var",
      [](const Tensor& x, const Dims& dims, bool keep) { return var(x, dims, {.keepdim = keep}); },
      variance);
  add_reduction(
      cases, "stddev",
      [](const Tensor& x, const Dims& dims, bool keep) {
        return stddev(x, dims, {.keepdim = keep});
      },
      [](const Numbers& x) { return std::sqrt(variance(x)); });
  return cases;
}

}  // namespace sievegrad::test
