// Scans, statistics and distances, mostly along the rows of [2, 4].

#include <numeric>

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using OfMatrix = std::function<Tensor(const Tensor&)>;
using OfTerms = std::function<double(const naive::Numbers&)>;

naive::Numbers row_of(const naive::Plain& x, std::int64_t row) {
  const auto first = x.numbers.begin() + row * x.shape.back();
  return {first, first + x.shape.back()};
}

naive::Numbers ascending(naive::Numbers terms) {
  std::ranges::sort(terms);
  return terms;
}

/// `formula` takes a row's terms up to each position.
OpCase scanning(const std::string& name, const OfMatrix& call, const OfTerms& formula) {
  const auto oracle = [formula](PlainIn in) {
    return naive::generate(in[0].shape, [&](const naive::Sizes& at) {
      naive::Numbers terms = row_of(in[0], at[0]);
      terms.resize(at[1] + 1);
      return formula(terms);
    });
  };
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle = oracle,
          .samples = {{dense({2, 5})}, {dense({2, 0})}},
          .errors = {{"would fill", {stored({2, 4})}}},
          .lengths = {{0}, {1}}};
}

OpCase summarising(const std::string& name, const OfMatrix& call, const OfTerms& formula,
                   bool differentiable = true) {
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle = [formula](PlainIn in) { return naive::reduce(in[0], {1}, false, formula); },
          .samples = {{dense({2, 4})}, {stored({2, 4})}, {stored({2, 4}, Fill::EmptyRows)}},
          .differentiable = differentiable,
          .lengths = {{0}, {1}}};
}

OpCases scanning_cases() {
  using Given = const Tensor&;
  using Terms = const naive::Numbers&;
  OpCase products = scanning(
      "cumprod", [](Given x) { return cumprod(x, 1); },
      [](Terms x) { return std::accumulate(x.begin(), x.end(), 1.0, std::multiplies()); });
  products.samples.push_back({stored({2, 4})});
  products.samples.push_back({stored({2, 4}, Fill::StoredZeros)});
  products.errors = {};
  products.layout = result::kept;
  OpCase positions = scanning(
      "cummax/indices", [](Given x) { return cummax(x, 1).indices; },
      [](Terms x) -> double { return std::ranges::max_element(x) - x.begin(); });
  positions.differentiable = false;
  return {products,
          positions,
          scanning(
              "cummax", [](Given x) { return cummax(x, 1).values; },
              [](Terms x) { return std::ranges::max(x); }),
          scanning(
              "cummin", [](Given x) { return cummin(x, -1).values; },
              [](Terms x) { return std::ranges::min(x); }),
          scanning(
              "logcumsumexp", [](Given x) { return logcumsumexp(x, 1); }, naive::logsumexp),
          {.name = "diff",
           .call = [](In in) { return diff(in[0]); },
           .oracle =
               [](PlainIn in) {
                 return naive::generate({2, 3}, [&](const naive::Sizes& at) {
                   return in[0]({at[0], at[1] + 1}) - in[0](at);
                 });
               },
           .samples = {{dense({2, 4})}, {stored({2, 4})}},
           .layout = result::without_blocks,
           .lengths = {{0}, {1}}}};
}

OpCases summarising_cases() {
  using Given = const Tensor&;
  using Terms = const naive::Numbers&;
  const auto commonest = [](Terms x) {
    return std::ranges::max(ascending(x), {}, [&](double v) { return std::ranges::count(x, v); });
  };
  OpCase histogram = summarising(
      "histc", [](Given x) { return histc(x, 2, -1, 3).to(int64); }, {}, false);
  histogram.oracle = [](PlainIn in) {
    naive::Plain counts{{2}, {0, 0}};
    for (const double v : in[0].numbers) counts.numbers[v < 1 ? 0 : 1] += v >= -1 && v <= 3 ? 1 : 0;
    return counts;
  };
  return {
      summarising(
          "nansum", [](Given x) { return nansum(x, 1); }, naive::sum),
      summarising(
          "nanmean", [](Given x) { return nanmean(x, 1); }, naive::mean),
      summarising(
          "trapezoid", [](Given x) { return trapezoid(x, {.dx = 0.5}); },
          [](Terms x) { return (naive::sum(x) - (x[0] + x[3]) / 2) / 2; }),
      summarising(
          "quantile", [](Given x) { return quantile(x, 0.25, {.dim = 1}); },
          [](Terms x) { return ascending(x)[0] / 4 + ascending(x)[1] * 3 / 4; }),
      summarising(
          "kthvalue", [](Given x) { return kthvalue(x, 3).values; },
          [](Terms x) { return ascending(x)[2]; }),
      summarising(
          "kthvalue/indices", [](Given x) { return kthvalue(x, 3).indices; },
          [](Terms x) -> double { return std::ranges::find(x, ascending(x)[2]) - x.begin(); },
          false),
      summarising(
          "mode", [](Given x) { return mode(x).values; }, commonest),
      summarising(
          "mode/indices", [](Given x) { return mode(x).indices; },
          [=](Terms x) -> double {
            return x.rend() - std::find(x.rbegin(), x.rend(), commonest(x)) - 1;
          },
          false),
      histogram,
      {.name = "unique_consecutive",
       .call = [](In in) { return unique_consecutive(in[0] > 0).inverse; },
       .oracle =
           [](PlainIn in) {
             naive::Plain runs{in[0].shape, {0}};
             for (auto v = in[0].numbers.begin() + 1; v != in[0].numbers.end(); ++v)
               runs.numbers.push_back(runs.numbers.back() + ((v[0] > 0) == (v[-1] > 0) ? 0 : 1));
             return runs;
           },
       .samples = {{dense({2, 4})}},
       .differentiable = false,
       .shape_needs_values = true},
      {.name = "unique_consecutive/counts",
       .call = [](In in) { return unique_consecutive(in[0] > 0).counts; },
       .oracle =
           [](PlainIn in) {
             naive::Numbers counts{1};
             for (auto v = in[0].numbers.begin() + 1; v != in[0].numbers.end(); ++v) {
               if ((v[0] > 0) != (v[-1] > 0)) counts.push_back(0);
               ++counts.back();
             }
             return naive::Plain{{std::ssize(counts)}, counts};
           },
       .samples = {{stored({2, 4})}, {stored({2, 4}, Fill::Nothing)}},
       .differentiable = false,
       .shape_needs_values = true}};
}

/// out[i, j] = formula(row i of the first input, row j of the last), or without `crossed` just the
/// diagonal of that.
OpCase comparing(const std::string& name, const std::function<Tensor(In)>& call,
                 const std::function<double(naive::Numbers, naive::Numbers)>& formula, bool crossed,
                 const std::vector<Sample>& samples) {
  const auto oracle = [=](PlainIn in) {
    return naive::generate(crossed ? naive::Sizes{2, 2} : naive::Sizes{2},
                           [&](const naive::Sizes& at) {
                             return formula(row_of(in[0], at[0]), row_of(in.back(), at.back()));
                           });
  };
  return {name, call, oracle, samples};
}

OpCases comparing_cases() {
  using Terms = const naive::Numbers&;
  const auto inner = [](Terms a, Terms b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const auto covariance = [=](Terms a, Terms b) {
    return (inner(a, b) - naive::sum(a) * naive::mean(b)) / 3;
  };
  const auto distance = [](double p, double eps) {
    return [=](Terms a, Terms b) {
      const auto power = [=](double u, double v) { return std::pow(std::abs(u - v + eps), p); };
      return std::pow(std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), power),
                      1 / p);
    };
  };
  const Sample one{dense({2, 4})};
  const Sample two{dense({2, 4}), dense({2, 4})};
  const Sample mixed{stored({2, 4}), dense({2, 4})};
  OpCases cases{
      comparing("cov", [](In in) { return cov(in[0]); }, covariance, true, {one, {stored({2, 4})}}),
      comparing(
          "corrcoef", [](In in) { return corrcoef(in[0]); },
          [=](Terms a, Terms b) {
            return covariance(a, b) / std::sqrt(covariance(a, a) * covariance(b, b));
          },
          true, {one, {stored({2, 4}, Fill::Full)}}),
      comparing(
          "cosine_similarity", [](In in) { return cosine_similarity(in[0], in[1]); },
          [=](Terms a, Terms b) {
            return inner(a, b) / std::max(std::sqrt(inner(a, a) * inner(b, b)), 1e-8);
          },
          false, {two, {stored({2, 4}), stored({2, 4})}}),
      comparing("pairwise_distance",
                [](In in) { return pairwise_distance(in[0], in[1], {.eps = 0.3}); },
                distance(2, 0.3), false, {two, {stored({2, 4}), stored({2, 4})}}),
      comparing("cdist/product",
                [](In in) { return cdist(in[0], in[1], 2, DistanceMode::Product); }, distance(2, 0),
                true, {two, mixed})};
  for (const int p : {1, 2, 3}) {
    OpCase& op = cases.emplace_back(
        comparing("cdist/" + std::to_string(p),
                  [p](In in) { return cdist(in[0], in[1], p, DistanceMode::Differences); },
                  distance(p, 0), true, {two}));
    op.errors = {{"Call to_dense() first", mixed}, {"takes points", {dense({2, 4}), dense({4})}}};
    // The zeros that pad a block differ by 0, where the other powers are not smooth.
    op.samples.push_back(p == 2 ? Sample{stored({2, 4}), stored({2, 4})}
                                : Sample{stored({2, 4}), stored({2, 4}, Fill::Full)});
  }
  cases.push_back(
      {.name = "linalg.norm",
       .call = [](In in) { return linalg::norm(in[0], INFINITY); },
       .oracle =
           [](PlainIn in) {
             const naive::Plain sizes = naive::map(in[0], [](double v) { return std::abs(v); });
             return naive::Plain{
                 {}, {std::max(naive::sum(row_of(sizes, 0)), naive::sum(row_of(sizes, 1)))}};
           },
       .samples = {one, {stored({2, 4})}},
       .errors = {{"one or two dimensions", {dense({2, 2, 2})}}}});
  return cases;
}

}  // namespace

OpCases statistic_cases() {
  OpCases cases;
  for (const auto family : {scanning_cases, summarising_cases, comparing_cases}) {
    for (OpCase& op : family()) cases.push_back(std::move(op));
  }
  return cases;
}

}  // namespace sievegrad::test
