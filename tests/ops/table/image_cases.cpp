#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;
using naive::Numbers;
using naive::Plain;
using naive::Sizes;

/// Zero outside.
double pixel(const Plain& x, const Sizes& at) {
  for (std::size_t d = 0; d < at.size(); ++d) {
    if (at[d] < 0 || at[d] >= x.shape[d]) return 0;
  }
  return x(at);
}

/// With a stride of 2 and a padding of 1 down, and a dilation of 2 across.
Plain convolved(const Plain& x, const Plain& w, const Plain& bias) {
  const Int outputs_in_group = w.shape[0] / (x.shape[1] / w.shape[1]);
  const Sizes shape{x.shape[0], w.shape[0], (x.shape[2] + 2 - w.shape[2]) / 2 + 1,
                    x.shape[3] - 2 * (w.shape[3] - 1)};
  return naive::generate(shape, [&](const Sizes& at) {
    const Plain terms =
        naive::generate({w.shape[1], w.shape[2], w.shape[3]}, [&](const Sizes& tap) {
          const Int channel = at[1] / outputs_in_group * w.shape[1] + tap[0];
          return w({at[1], tap[0], tap[1], tap[2]}) *
                 pixel(x, {at[0], channel, 2 * at[2] + tap[1] - 1, at[3] + 2 * tap[2]});
        });
    return naive::sum(terms.numbers) + bias({at[1]});
  });
}

OpCase convolution(Int groups) {
  const InputSpec x = dense({2, 2, 2, 3});
  const Sizes filters{2, 2 / groups, 2, 2};
  return {
      .name = groups == 1 ? "conv2d" : "conv2d/groups",
      .call =
          [=](In in) {
            return conv2d(in[0], in[1], in[2], {{2, 1}, {1, 0}, {1, 2}, groups});
          },
      .oracle = [](PlainIn in) { return convolved(in[0], in[1], in[2]); },
      .samples = {{x, dense(filters), dense({2})},
                  {x, stored(filters, groups == 1 ? Fill::Random : Fill::StoredZeros), dense({2})},
                  {dense({0, 2, 2, 3}), dense(filters), dense({2})}},
      .errors = {{"needs a weight of [out, 2 / groups", {x, stored({2, 4, 2, 2}), dense({2})}},
                 {"does not fit a side of 2", {dense({1, 2, 2, 2}), dense(filters), dense({2})}},
                 {"the bias has shape [3]", {x, dense(filters), dense({3})}},
                 {"Call to_dense() first", {stored({2, 2, 2, 4}), dense(filters), dense({2})}}},
      .takes_sparse_masks = false,
      .lengths = {{0}, {2}, {3}}};
}

double largest(const Numbers& terms) { return *std::ranges::max_element(terms); }

/// `windows` lists where those of each side begin and end.
OpCase pooling(const std::string& name, Int sides, const std::function<Tensor(const Tensor&)>& call,
               double (*formula)(const Numbers&), const std::vector<std::pair<Int, Int>>& windows) {
  const Int count = std::ssize(windows);
  const auto oracle = [=](PlainIn in) {
    return naive::generate(
        sides == 1 ? Sizes{2, count} : Sizes{1, count, count}, [&](const Sizes& at) {
          const auto [top, bottom] = sides == 1 ? std::pair(at[0], at[0] + 1) : windows[at[1]];
          Numbers terms;
          for (Int i = top; i < bottom; ++i) {
            for (Int j = windows[at.back()].first; j < windows[at.back()].second; ++j)
              terms.push_back(in[0]({0, i, j}));
          }
          return formula(terms);
        });
  };
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle = oracle,
          .samples = {{dense(sides == 1 ? Sizes{2, 3} : Sizes{1, 3, 3})}},
          .errors = {{"not [batch, channels", {dense({3})}},
                     {"Call to_dense() first", {stored({2, 4, 4})}}},
          .takes_sparse_masks = false,
          .lengths = {{1}, {2}}};
}

Plain channel_statistic(const Plain& x, double (*formula)(const Numbers&)) {
  return naive::reduce(x, {0, 2}, true, formula);
}

}  // namespace

OpCases image_cases() {
  using X = const Tensor&;
  const std::vector<std::pair<Int, Int>> sliding{{0, 1}, {1, 3}};
  const std::vector<std::pair<Int, Int>> adaptive{{0, 2}, {1, 3}};
  const AvgPoolOptions unpadded{.padding = 1, .count_include_pad = false};
  return {
      convolution(1),
      convolution(2),
      {.name = "conv1d",
       .call = [](In in) { return conv1d(in[0], in[1], {}, {.same_padding = true}); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 3}, [&](const Sizes& at) {
               const auto term = [&](const Sizes& tap) {
                 return in[1]({at[0], tap[0], tap[1]}) * pixel(in[0], {tap[0], at[1] + tap[1]});
               };
               return naive::sum(naive::generate({2, 2}, term).numbers);
             });
           },
       .samples = {{dense({2, 3}), dense({2, 2, 2})},
                   {dense({2, 3}), stored({2, 2, 2})},
                   {dense({2, 3}), stored({2, 2, 2}, Fill::Nothing)}},
       .takes_sparse_masks = false,
       .lengths = {{1}}},
      pooling(
          "max_pool1d", 1, [](X x) { return max_pool1d(x, 2, {.padding = 1}); }, largest, sliding),
      pooling(
          "max_pool2d", 2, [](X x) { return max_pool2d(x, 2, {.padding = 1}); }, largest, sliding),
      pooling(
          "avg_pool1d", 1, [=](X x) { return avg_pool1d(x, 2, unpadded); }, naive::mean, sliding),
      pooling(
          "avg_pool2d", 2, [=](X x) { return avg_pool2d(x, 2, unpadded); }, naive::mean, sliding),
      pooling(
          "adaptive_max_pool1d", 1, [](X x) { return adaptive_max_pool1d(x, 2); }, largest,
          adaptive),
      pooling(
          "adaptive_max_pool2d", 2, [](X x) { return adaptive_max_pool2d(x, 2); }, largest,
          adaptive),
      pooling(
          "adaptive_avg_pool1d", 1, [](X x) { return adaptive_avg_pool1d(x, 2); }, naive::mean,
          adaptive),
      pooling(
          "adaptive_avg_pool2d", 2, [](X x) { return adaptive_avg_pool2d(x, 2); }, naive::mean,
          adaptive),
      {.name = "batch_norm",
       .call =
           [](In in) {
             return batch_norm(in[0], {.weight = in[1], .bias = in[2], .training = true});
           },
       .oracle =
           [](PlainIn in) {
             const Plain centres = channel_statistic(in[0], naive::mean);
             const Plain spreads = channel_statistic(in[0], naive::squared_spread);
             return naive::generate(in[0].shape, [&](const Sizes& at) {
               return (in[0](at) - centres(at)) / std::sqrt(spreads(at) / 6 + 1e-5) *
                          in[1]({at[1]}) +
                      in[2]({at[1]});
             });
           },
       .samples = {{dense({3, 2, 2}), dense({2}), dense({2})}},
       .errors = {{"one value for each channel", {dense({1, 2}), dense({2}), dense({2})}},
                  {"Call to_dense() first", {stored({4, 2}), dense({2}), dense({2})}}},
       .lengths = {{0}, {2}}},
  };
}

}  // namespace sievegrad::test
