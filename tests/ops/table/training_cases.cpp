// The pointwise losses, samples from distributions, and padding with a value.

#include <cmath>

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using naive::Plain;
using naive::Sizes;

double binary_entropy(double p, double t) { return -(t * std::log(p) + (1 - t) * std::log(1 - p)); }

double chance_of(double x) { return 1 / (1 + std::exp(-x)); }

/// The bend lies between the differences that the samples can have.
constexpr double bend = 0.51;

double huber(double x, double t) {
  const double gap = std::abs(x - t);
  return gap < bend ? gap * gap / 2 : bend * (gap - bend / 2);
}

OpCase pointwise_loss(const std::string& name, Tensor (*call)(In),
                      double (*formula)(double, double), Range inputs = Range::Signed) {
  return {.name = name,
          .call = call,
          .oracle =
              [formula](PlainIn in) {
                return Plain{{}, {naive::mean(naive::zip(in[0], in[1], formula).numbers)}};
              },
          .samples = {{dense({2, 3}, inputs), dense({2, 3}, Range::BelowOne)}},
          .errors = {{"[3, 1] and [3], which must be equal", {dense({3, 1}), dense({3})}},
                     {"Call to_dense() first", {stored({2, 4}), dense({2, 4})}}},
          .lengths = {{0, 0}, {1, 1}}};
}

/// For a loss that has a slope on both sides of a target of 0, which stored blocks hold.
OpCase with_sparse_target(OpCase op) {
  op.samples.push_back({dense({2, 4}), stored({2, 4}, Fill::Random, Range::BelowOne)});
  return op;
}

/// A case whose parameters leave its draws no choice. `draw` takes a tensor outside the graph, and
/// gives `drawn` at each entry that it stores.
OpCase certain_draw(const std::string& name, Tensor (*draw)(const Tensor&), double drawn) {
  return {.name = name,
          .call = [draw](In in) { return in[0] * draw(ones_like(in[0])); },
          .oracle =
              [drawn](PlainIn in) {
                return naive::map(in[0], [drawn](double x) { return x * drawn; });
              },
          .samples = {{dense({2, 3})}, {stored({2, 4})}},
          .layout = result::kept};
}

/// For a loss of the difference, whose input may be sparse too.
OpCase with_sparse_operands(OpCase op) {
  op.errors.pop_back();
  op.samples.push_back({stored({2, 4}), dense({2, 4}, Range::BelowOne)});
  return with_sparse_target(op);
}

OpCases loss_cases() {
  return {
      with_sparse_operands(pointwise_loss(
          "mse_loss", [](In in) { return mse_loss(in[0], in[1]); },
          [](double x, double t) { return (x - t) * (x - t); })),
      with_sparse_operands(pointwise_loss(
          "l1_loss", [](In in) { return l1_loss(in[0], in[1]); },
          [](double x, double t) { return std::abs(x - t); })),
      with_sparse_operands(pointwise_loss(
          "huber_loss", [](In in) { return huber_loss(in[0], in[1], {.delta = bend}); }, huber)),
      with_sparse_operands(pointwise_loss(
          "smooth_l1_loss", [](In in) { return smooth_l1_loss(in[0], in[1], {.beta = bend}); },
          [](double x, double t) { return huber(x, t) / bend; })),
      pointwise_loss(
          "kl_div", [](In in) { return kl_div(in[0], in[1]); },
          [](double x, double t) { return t * (std::log(t) - x); }),
      with_sparse_target(pointwise_loss(
          "kl_div/log_target", [](In in) { return kl_div(in[0], in[1], {.log_target = true}); },
          [](double x, double t) { return std::exp(t) * (t - x); })),
      {.name = "kl_div/batchmean",
       .call = [](In in) { return kl_div(in[0], in[1], {KLDivReduction::BatchMean}); },
       .oracle =
           [](PlainIn in) {
             const auto term = [](double x, double t) { return t * (std::log(t) - x); };
             return Plain{{}, {naive::sum(naive::zip(in[0], in[1], term).numbers) / 2}};
           },
       .samples = {{dense({2, 3}), dense({2, 3}, Range::BelowOne)}},
       .lengths = {{0, 0}, {1, 1}}},
      pointwise_loss(
          "binary_cross_entropy", [](In in) { return binary_cross_entropy(in[0], in[1]); },
          binary_entropy, Range::BelowOne),
      with_sparse_target(pointwise_loss(
          "binary_cross_entropy_with_logits",
          [](In in) { return binary_cross_entropy_with_logits(in[0], in[1]); },
          [](double x, double t) { return binary_entropy(chance_of(x), t); })),
      {.name = "binary_cross_entropy_with_logits/weighted",
       .call =
           [](In in) {
             return binary_cross_entropy_with_logits(in[0], in[1], {Reduction::None, in[2], in[3]});
           },
       .oracle =
           [](PlainIn in) {
             return naive::generate(in[0].shape, [&](const Sizes& at) {
               const double p = chance_of(in[0](at));
               const double t = in[1](at);
               return -in[2](at) * (in[3](at) * t * std::log(p) + (1 - t) * std::log(1 - p));
             });
           },
       .samples = {{dense({2, 3}), dense({2, 3}, Range::BelowOne), dense({2, 1}), dense({3})},
                   {dense({2, 4}), stored({2, 4}, Fill::Random, Range::BelowOne), dense({2, 1}),
                    dense({4})}},
       .errors = {{"does not broadcast", {dense({3}), dense({3}), dense({2, 1}), dense({3})}}}},
  };
}

Plain first_input(PlainIn in) { return in[0]; }

OpCases sampling_cases() {
  return {
      certain_draw(
          "bernoulli", [](const Tensor& x) { return bernoulli(x); }, 1),
      certain_draw(
          "bernoulli_", [](const Tensor& x) { return bernoulli_(x * 2, 1); }, 1),
      certain_draw(
          "exponential_", [](const Tensor& x) { return sign(exponential_(-x, 0.1)); }, 1),
      certain_draw(
          "randint_like", [](const Tensor& x) { return randint_like(x, 3, 4); }, 3),
      {.name = "normal",
       .call = [](In in) { return normal(in[0], 0) - in[0].detach() + in[0]; },
       .oracle = first_input,
       .samples = {{dense({2, 3})}, {stored({2, 4})}},
       .layout = result::kept},
      // Weights that lie this far apart are drawn in their order.
      {.name = "multinomial",
       .call = [](In in) { return multinomial(expm1(700 * in[0].to(float64)), 1); },
       .oracle =
           [](PlainIn in) {
             return naive::reduce(in[0], {1}, true, [](const naive::Numbers& row) {
               return static_cast<double>(std::ranges::max_element(row) - row.begin());
             });
           },
       .samples = {{dense({1, 4}, Range::BelowOne)}, {stored({1, 4}, Fill::Full, Range::BelowOne)}},
       .errors = {{"a vector or a matrix", {dense({2, 2, 2}, Range::BelowOne)}}},
       .differentiable = false},
      // Against such logits and such a temperature, the noise is too small to show.
      {.name = "gumbel_softmax",
       .call =
           [](In in) {
             return gumbel_softmax(in[0].to(float64) * 0x1p70, {.tau = 0x1p70}).to(in[0].dtype());
           },
       .oracle =
           [](PlainIn in) {
             return naive::map(naive::log_softmax(in[0], 1), [](double x) { return std::exp(x); });
           },
       .samples = {{dense({2, 3})}},
       .errors = {{"Call to_dense() first", {stored({2, 4})}}},
       .lengths = {{0}, {1}}},
  };
}

}  // namespace

OpCases training_cases() {
  OpCases cases = loss_cases();
  for (OpCase& op : sampling_cases()) cases.push_back(std::move(op));
  cases.push_back(
      {.name = "rnn.pad_sequence",
       .call = [](In in) { return nn::utils::rnn::pad_sequence(in, {.padding_value = -1}); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({3, 2, 2}, [&](const Sizes& at) {
               return at[0] < in[at[1]].shape[0] ? in[at[1]]({at[0], at[2]}) : -1;
             });
           },
       .samples = {{dense({1, 2}), dense({3, 2})}},
       .errors = {{"differ only in their lengths", {dense({1, 2}), dense({1, 3})}},
                  {"Call to_dense() first", {stored({2, 4}), dense({1, 4})}}},
       .takes_sparse_masks = false});
  return cases;
}

}  // namespace sievegrad::test
