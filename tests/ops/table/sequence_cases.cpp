// The operations that take sequences.

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;
using naive::Numbers;
using naive::Plain;
using naive::Sizes;

/// For [heads, length, width], where consecutive heads of q may share one of k and v.
Plain attended_by_heads(PlainIn in, bool is_causal) {
  const Plain &q = in[0], &k = in[1], &v = in[2];
  return naive::generate({q.shape[0], q.shape[1], v.shape[2]}, [&](const Sizes& at) {
    const Int head = at[0] / (q.shape[0] / k.shape[0]);
    double total = 0;
    double sum = 0;
    for (Int j = 0; j < (is_causal ? at[1] + 1 : k.shape[1]); ++j) {
      double dot = 0;
      for (Int d = 0; d < q.shape[2]; ++d) dot += q({at[0], at[1], d}) * k({head, j, d});
      total += std::exp(dot / 2);
      sum += std::exp(dot / 2) * v({head, j, at[2]});
    }
    return sum / total;
  });
}

OpCase attention_case(const std::string& variant, bool is_causal, Int key_heads) {
  const AttentionOptions options{.is_causal = is_causal, .scale = 0.5, .enable_gqa = key_heads < 2};
  const Sample sample{dense({2, 2, 2}), dense({key_heads, 2, 2}), dense({key_heads, 2, 1})};
  return {.name = "scaled_dot_product_attention/" + variant,
          .call = [=](In in) { return scaled_dot_product_attention(in[0], in[1], in[2], options); },
          .oracle = [=](PlainIn in) { return attended_by_heads(in, is_causal); },
          .samples = {sample},
          .takes_sparse_masks = false,
          .lengths = {{1, 1, 1}}};
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// The outputs for [length, batch, 2] and one hidden unit, from the last step to the first.
Plain recurred_backwards(PlainIn in) {
  const Plain &x = in[0], &weight_ih = in[1], &weight_hh = in[2];
  return naive::generate({x.shape[0], x.shape[1], 1}, [&](const Sizes& at) {
    double h = 0;
    double c = 0;
    for (Int step = x.shape[0] - 1; step >= at[0]; --step) {
      const auto given = [&](Int gate) {
        return weight_ih({gate, 0}) * x({step, at[1], 0}) +
               weight_ih({gate, 1}) * x({step, at[1], 1});
      };
      const auto gate = [&](Int i) { return given(i) + weight_hh({i, 0}) * h; };
      if (weight_hh.shape[0] == 3) {
        const double candidate = std::tanh(given(2) + logistic(gate(0)) * weight_hh({2, 0}) * h);
        h = candidate + logistic(gate(1)) * (h - candidate);
      } else {
        c = logistic(gate(1)) * c + logistic(gate(0)) * std::tanh(gate(2));
        h = logistic(gate(3)) * std::tanh(c);
      }
    }
    return h;
  });
}

OpCase recurrence_case(const std::string& name, Int gates, const std::function<Tensor(In)>& call) {
  return {.name = name,
          .call = call,
          .oracle = recurred_backwards,
          .samples = {{dense({2, 2, 2}), dense({gates, 2}), dense({gates, 1})},
                      {dense({2, 1, 2}), stored({gates, 2}), dense({gates, 1})}},
          .errors = {{"do not hold", {dense({2, 2, 2}), dense({gates, 2}), dense({gates, 2})}},
                     {"takes [length, batch, width]",
                      {dense({2, 2}), dense({gates, 2}), dense({gates, 1})}}},
          .takes_sparse_masks = false,
          .lengths = {{0}}};
}

/// For [1, 4, length] in two groups.
Plain group_normalised(PlainIn in) {
  const Plain groups{{2, std::ssize(in[0].numbers) / 2}, in[0].numbers};
  const Plain means = naive::reduce(groups, {1}, false, naive::mean);
  const Plain spreads = naive::reduce(groups, {1}, false, naive::squared_spread);
  return naive::generate(in[0].shape, [&](const Sizes& at) {
    const double variance = spreads({at[1] / 2}) / groups.shape[1];
    return (in[0](at) - means({at[1] / 2})) / std::sqrt(variance + 0.1) * in[1]({at[1]}) +
           in[2]({at[1]});
  });
}

}  // namespace

OpCases sequence_cases() {
  return {
      attention_case("causal", true, 2),
      attention_case("shared_heads", false, 1),
      recurrence_case("gru", 3,
                      [](In in) {
                        return nn::gru(in[0], {}, {in[1], in[2]}, {.reverse = true}).output;
                      }),
      recurrence_case("lstm", 4,
                      [](In in) {
                        return nn::lstm(in[0], {}, {in[1], in[2]}, {.reverse = true}).output;
                      }),
      {.name = "group_norm",
       .call =
           [](In in) {
             return group_norm(in[0], 2, {in[1], in[2], 0.1});
           },
       .oracle = group_normalised,
       .samples = {{dense({1, 4, 2}), dense({4}), dense({4})}},
       .errors = {{"2 groups do not divide 3 channels", {dense({1, 3, 2}), dense({3}), dense({3})}},
                  {"Call to_dense() first", {stored({2, 4}), dense({4}), dense({4})}}},
       .lengths = {{2}}},
      {.name = "pad_sequence",
       .call =
           [](In in) {
             return masked::pad_sequence(in, {.padding_side = masked::PaddingSide::Left})
                 .to_tensor(-1);
           },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 3, 2}, [&](const Sizes& at) {
               const Int step = at[1] - 3 + in[at[0]].shape[0];
               return step < 0 ? -1 : in[at[0]]({step, at[2]});
             });
           },
       .samples = {{dense({1, 2}), dense({3, 2})}, {dense({3, 2}), dense({0, 2})}},
       .errors = {{"differ only in their lengths", {dense({1, 2}), dense({1, 3})}},
                  {"Call to_dense() first", {stored({2, 4}), dense({1, 4})}}},
       .takes_sparse_masks = false},
      {.name = "conv1d/strided",
       .call = [](In in) { return conv1d(in[0], in[1], {}, {.stride = 2}); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({1, 2}, [&](const Sizes& at) {
               const auto term = [&](const Sizes& tap) {
                 return in[1]({0, tap[0], tap[1]}) * in[0]({tap[0], 2 * at[1] + tap[1]});
               };
               return naive::sum(naive::generate({2, 2}, term).numbers);
             });
           },
       .samples = {{dense({2, 5}), dense({1, 2, 2})}},
       .takes_sparse_masks = false,
       .lengths = {{1}}},
      {.name = "avg_pool1d/same_length",
       .call = [](In in) { return avg_pool1d(in[0], 3, {.stride = 1, .padding = 1}); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 2}, [&](const Sizes& at) {
               return (in[0]({at[0], 0}) + in[0]({at[0], 1})) / 3;
             });
           },
       .samples = {{dense({2, 2})}},
       .takes_sparse_masks = false,
       .lengths = {{1}}},
  };
}

}  // namespace sievegrad::test
