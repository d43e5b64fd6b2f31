#include <cmath>

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using naive::Plain;
using naive::Sizes;

Plain over_rms(const Plain& x) {
  const Plain means = naive::reduce(naive::zip(x, x, std::multiplies()), {1}, true, naive::mean);
  return naive::zip(x, means,
                    [](double value, double mean) { return value / std::sqrt(mean + 0.1); });
}

Plain normalised(const Plain& x) {
  const Plain centred = naive::zip(x, naive::reduce(x, {1}, true, naive::mean), std::minus());
  return naive::zip(
      centred, naive::reduce(x, {1}, true, naive::squared_spread),
      [&](double value, double spread) { return value / std::sqrt(spread / x.shape[1] + 1e-5); });
}

}  // namespace

OpCases network_cases() {
  const auto look_up = [](const std::string& name, const EmbeddingOptions& options) {
    return OpCase{.name = name,
                  .call =
                      [options](In in) {
                        return embedding(whole({{2, 0}, {2, 2}}), in[0] * 1, options);
                      },
                  .oracle =
                      [](PlainIn in) {
                        return naive::generate({2, 2, 2}, [&](const Sizes& at) {
                          return in[0]({at[0] == 0 && at[1] == 1 ? 0 : 2, at[2]});
                        });
                      },
                  .samples = {{dense({3, 2})}},
                  .errors = {{"input[0, 0] is 2", {dense({2, 2})}},
                             {"Call to_dense() first", {stored({3, 4})}}},
                  .takes_masks = false};
  };
  return {
      look_up("embedding", {}),
      look_up("embedding/sparse", {.sparse = true}),
      {.name = "cross_entropy",
       .call =
           [](In in) {
             return cross_entropy(in[0], whole({2, 0}));
           },
       .oracle =
           [](PlainIn in) {
             const Plain scores = naive::log_softmax(in[0], 1);
             return Plain{{}, {-(scores({0, 2}) + scores({1, 0})) / 2}};
           },
       .samples = {{dense({2, 3})}},
       .errors = {{"target[0] is 2", {dense({2, 2})}},
                  {"class numbers of shape [3]", {dense({3, 3})}},
                  {"Call to_dense() first", {stored({2, 4})}}}},
      {.name = "cross_entropy/per_pixel",
       .call =
           [](In in) {
             return cross_entropy(in[0], whole({{2, 0}, {1, 1}}), {Reduction::None});
           },
       .oracle =
           [](PlainIn in) {
             const Plain scores = naive::log_softmax(in[0], 1);
             return Plain{
                 {2, 2},
                 {-scores({0, 2, 0}), -scores({0, 0, 1}), -scores({1, 1, 0}), -scores({1, 1, 1})}};
           },
       .samples = {{dense({2, 3, 2})}}},
      {.name = "cross_entropy/probabilities",
       .call = [](In in) { return cross_entropy(in[0], in[1], {Reduction::Sum}); },
       .oracle =
           [](PlainIn in) {
             const Plain terms = naive::zip(naive::log_softmax(in[0], 1), in[1], std::multiplies());
             return Plain{{}, {-naive::sum(terms.numbers)}};
           },
       .samples = {{dense({2, 3}), dense({2, 3}, Range::BelowOne)},
                   {dense({4, 4}), stored({4, 4}, Fill::EmptyRows, Range::BelowOne)},
                   {dense({2, 2, 4}), stored({2, 2, 4}, Fill::Random, Range::BelowOne)}},
       .errors = {{"Convert class numbers with to(int64)", {dense({2, 3}), dense({2})}}},
       .lengths = {{0, 0}}},
      {.name = "cross_entropy/smoothed",
       .call =
           [](In in) {
             return cross_entropy(in[0], whole({2, 7, 0}),
                                  {Reduction::Mean, real({1, 2, 3}), 7, 0.3});
           },
       .oracle =
           [](PlainIn in) {
             const Plain scores =
                 naive::zip(naive::log_softmax(in[0], 1), {{3}, {1, 2, 3}}, std::multiplies());
             const Plain means = naive::reduce(scores, {1}, false, naive::mean);
             return Plain{
                 {},
                 {-(0.7 * (scores({0, 2}) + scores({2, 0})) + 0.3 * (means({0}) + means({2}))) /
                  4}};
           },
       .samples = {{dense({3, 3})}},
       .errors = {{"the weight has shape [3], not [4]", {dense({3, 4})}}}},
      {.name = "nll_loss",
       .call =
           [](In in) {
             return nll_loss(in[0], whole({2, -100, 0}));
           },
       .oracle =
           [](PlainIn in) {
             return Plain{{}, {-(in[0]({0, 2}) + in[0]({2, 0})) / 2}};
           },
       .samples = {{dense({3, 3})}},
       .errors = {{"target[0] is 2", {dense({3, 2})}}}},
      {.name = "einsum",
       .call = [](In in) { return einsum("...ij,jk->...ki", in); },
       .oracle =
           [](PlainIn in) {
             return naive::permute(naive::matmul(in[0], in[1]), {0, 2, 1});
           },
       .samples = {{dense({2, 1, 3}), dense({3, 2})}},
       .errors = {{"has size 2, but size 3 elsewhere", {dense({2, 1, 3}), dense({2, 2})}},
                  {"Call to_dense() first", {stored({2, 4}), dense({2, 4})}}},
       .takes_masks = false},
      {.name = "layer_norm",
       .call =
           [](In in) {
             return layer_norm(in[0], 4, {in[1], in[2]});
           },
       .oracle =
           [](PlainIn in) {
             return naive::zip(naive::zip(normalised(in[0]), in[1], std::multiplies()), in[2],
                               std::plus());
           },
       .samples = {{dense({2, 4}), dense({4}), dense({4})}},
       .errors = {{"must end with the normalized shape", {dense({4, 2}), dense({4}), dense({4})}},
                  {"not [2]", {dense({2, 4}), dense({2}), dense({4})}},
                  {"Call to_dense() first", {stored({2, 4}), dense({4}), dense({4})}}},
       .lengths = {{0}}},
      {.name = "rms_norm",
       .call =
           [](In in) {
             return rms_norm(in[0], 4, {in[1], 0.1});
           },
       .oracle = [](PlainIn in) { return naive::zip(over_rms(in[0]), in[1], std::multiplies()); },
       .samples = {{dense({2, 4}), dense({4})}, {stored({4, 4}, Fill::EmptyRows), dense({4})}},
       .errors = {{"must end with the normalized shape", {dense({4, 2}), dense({4})}},
                  {"not [2]", {dense({2, 4}), dense({2})}}},
       .layout = result::kept,
       .lengths = {{0}}},
      {.name = "rms_norm/layer",
       .call = [](In in) { return nn::RMSNorm(4, 0.1, {.elementwise_affine = false})(in[0]); },
       .oracle = [](PlainIn in) { return over_rms(in[0]); },
       .samples = {{dense({2, 4})}},
       .lengths = {{0}}},
      // The kept entries are whichever the same seed keeps of a tensor of ones.
      {.name = "dropout",
       .call =
           [](In in) {
             manual_seed(1);
             const Tensor kept = dropout(ones_like(in[0]), 0.5);
             manual_seed(1);
             const Tensor y = dropout(in[0], 0.5);
             return y.with_values(y.flat_values() + in[0].flat_values() * (2 - kept.flat_values()));
           },
       .oracle = [](PlainIn in) { return naive::map(in[0], [](double x) { return 2 * x; }); },
       .samples = {{dense({2, 4})}, {stored({3, 4})}},
       .layout = result::kept,
       .unseeded = [](In in) { return dropout(in[0], 0.5); }},
  };
}

}  // namespace sievegrad::test
