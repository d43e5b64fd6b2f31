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
                   Takes takes = Takes::Strided) {
  const auto variant = [&](const std::string& suffix, const Dims& dims,
                           const naive::Sizes& plain_dims, bool keepdim,
                           const naive::Sizes& shape) {
    OpCase op{
        .name = name + suffix,
        .call = [=](In in) { return call(in[0], dims, keepdim); },
        .oracle = [=](PlainIn in) { return naive::reduce(in[0], plain_dims, keepdim, formula); },
        .samples = {{dense(shape)}}};
    if (shape.size() == 2 && takes == Takes::AnyLayout) {
      for (const Fill fill : {Fill::Random, Fill::EmptyRows, Fill::Nothing}) {
        op.samples.push_back({stored({4, 3}, fill)});
      }
    } else if (shape.size() == 2) {
      op.errors.push_back({"Call to_dense() first", {stored({4, 3})}});
    } else {
      op.errors.push_back({"dimension 2 is out of range", {dense({2, 2})}});
    }
    cases.push_back(std::move(op));
  };
  variant("", {}, {0, 1}, false, {2, 3});
  variant("/columns", 0, {0}, false, {3, 2});
  variant("/rows_kept", -1, {1}, true, {2, 3});
  variant("/apart", {2, 0}, {0, 2}, false, {2, 2, 2});
}

double variance(const Numbers& x) {
  return naive::squared_spread(x) / (static_cast<double>(x.size()) - 1);
}

OpCase position(const std::string& name, decltype(&argmax) call, Formula formula) {
  return {.name = name,
          .call = [call](In in) { return call(in[0], 1, false); },
          .oracle = [formula](PlainIn in) { return naive::reduce(in[0], {1}, false, formula); },
          .samples = {{dense({3, 5})}, {dense({2, 4, 3})}},
          .errors = {{"hold no element", {dense({3, 0})}}},
          .differentiable = false};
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
          .errors = {{"would fill", {stored({2, 3})}}}};
}

}  // namespace

OpCases reduction_cases() {
  OpCases cases{position("argmax", argmax,
                         [](const Numbers& x) -> double {
                           return std::max_element(x.begin(), x.end()) - x.begin();
                         }),
                position("argmin", argmin,
                         [](const Numbers& x) -> double {
                           return std::min_element(x.begin(), x.end()) - x.begin();
                         }),
                normalised(false, 0),
                normalised(false, 1),
                normalised(true, 0),
                normalised(true, 1)};
  add_reduction(cases, "sum", sum, naive::sum, Takes::AnyLayout);
  add_reduction(cases, "mean", mean, naive::mean, Takes::AnyLayout);
  add_reduction(
      cases, "norm", norm,
      [](const Numbers& x) {
        return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
      },
      Takes::AnyLayout);
  add_reduction(cases, "prod", prod, [](const Numbers& x) {
    return std::accumulate(x.begin(), x.end(), 1.0, std::multiplies());
  });
  add_reduction(cases, "amax", amax,
                [](const Numbers& x) { return *std::max_element(x.begin(), x.end()); });
  add_reduction(cases, "amin", amin,
                [](const Numbers& x) { return *std::min_element(x.begin(), x.end()); });
  add_reduction(cases, "logsumexp", logsumexp, naive::logsumexp);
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
