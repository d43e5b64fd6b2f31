// The operations that came with masks. masked_test.cpp gives masks to these, as to all others.

#include <numeric>

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using naive::Plain;
using naive::Sizes;

Tensor positives(const Tensor& x) { return masked::as_masked_tensor(x, x > 0); }

/// For each element, `formula` of those up to it along the last dimension.
Plain scanned(const Plain& x, double (*formula)(const naive::Numbers&)) {
  return naive::generate(x.shape, [&](Sizes at) {
    naive::Numbers terms(at.back() + 1);
    for (; at.back() >= 0; --at.back()) terms[at.back()] = x(at);
    return formula(terms);
  });
}

Plain attended(PlainIn in) {
  const Plain dots = naive::matmul(in[1], naive::permute(in[2], {1, 0}));
  Plain scores = naive::zip(
      dots, in[0], [](double dot, double bias) { return bias > 0 ? dot / 2 + bias : -INFINITY; });
  const auto weight = [](double score) { return std::isnan(score) ? 0 : std::exp(score); };
  return naive::matmul(naive::map(naive::log_softmax(scores, 1), weight), in[3]);
}

}  // namespace

OpCases masked_cases() {
  const std::vector<Sample> any_layout{
      {dense({2, 3})}, {stored({4, 4}, Fill::EmptyRows)}, {stored({2, 2, 2})}, {dense({0, 2})}};
  return {
      {.name = "as_masked_tensor",
       .call = [](In in) { return positives(in[0]).get_data(); },
       .oracle =
           [](PlainIn in) { return naive::map(in[0], [](double x) { return std::max(x, 0.0); }); },
       .samples = any_layout,
       .layout = result::kept},
      {.name = "to_tensor",
       .call = [](In in) { return positives(in[0]).to_dense().to_tensor(-1); },
       .oracle =
           [](PlainIn in) { return naive::map(in[0], [](double x) { return x > 0 ? x : -1; }); },
       .samples = any_layout},
      {.name = "forward_fill",
       .call = [](In in) { return forward_fill(positives(in[0]), -1).get_data(); },
       .oracle =
           [](PlainIn in) {
             return scanned(in[0], [](const naive::Numbers& x) {
               return std::accumulate(x.begin(), x.end(), 0.0, [](double last, double next) {
                 return next > 0 ? next : last;
               });
             });
           },
       .samples = any_layout,
       .layout = result::kept},
      {.name = "cumsum",
       .call = [](In in) { return cumsum(in[0], -1); },
       .oracle = [](PlainIn in) { return scanned(in[0], naive::sum); },
       .samples = {{dense({2, 5})}, {dense({3})}, {dense({2, 0})}},
       .errors = {{"would fill", {stored({2, 4})}}},
       .lengths = {{0}, {1}}},
      {.name = "count",
       .call = [](In in) { return count(positives(in[0]), 0); },
       .oracle =
           [](PlainIn in) {
             return naive::reduce(in[0], {0}, false, [](const naive::Numbers& x) -> double {
               return std::ranges::count_if(x, [](double v) { return v > 0; });
             });
           },
       .samples = {{dense({3, 2})}, {stored({4, 4})}, {dense({0, 2})}},
       .differentiable = false},
      {.name = "normalize",
       .call = [](In in) { return normalize(in[0], {.p = 1}); },
       .oracle =
           [](PlainIn in) {
             const Plain sizes = naive::map(in[0], [](double x) { return std::abs(x); });
             return naive::zip(in[0], naive::reduce(sizes, {1}, true, naive::sum),
                               [](double x, double norm) { return norm == 0 ? 0 : x / norm; });
           },
       .samples = any_layout,
       .layout = result::kept,
       .lengths = {{0}, {1}}},
      {.name = "scaled_dot_product_attention",
       .call =
           [](In in) {
             return scaled_dot_product_attention(
                 in[1], in[2], in[3], {.attn_mask = in[0] > 0, .scale = 0.5, .bias = in[0]});
           },
       .oracle = attended,
       .samples = {{dense({2, 3}), dense({2, 2}), dense({3, 2}), dense({3, 1})},
                   {stored({4, 4}, Fill::EmptyRows), dense({4, 1}), dense({4, 1}), dense({4, 2})}},
       .errors = {{"but received [2, 2], [3, 1]",
                   {dense({2, 3}), dense({2, 2}), dense({3, 1}), dense({3, 1})}},
                  {"does not broadcast to the scores",
                   {stored({2, 2}), dense({2, 2}), dense({3, 2}), dense({3, 1})}}},
       .takes_masks = false},
  };
}

}  // namespace sievegrad::test
