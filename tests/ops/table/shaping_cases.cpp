#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using naive::Sizes;
using Rule = Layout (*)(const Tensor&);

/// An operation that takes element `source(at)` of one input of `from` to position `at` of `to`.
OpCase rearranging(const std::string& name, const Sizes& from, const Sizes& to,
                   Tensor (*call)(const Tensor&), Sizes (*source)(const Sizes&),
                   const ExpectedError& error, Rule layout) {
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle =
              [=](PlainIn in) {
                return naive::generate(to, [&](const Sizes& at) { return in[0](source(at)); });
              },
          .samples = {{dense(from)}, {stored(from)}, {stored(from, Fill::Nothing)}},
          .errors = {error},
          .layout = layout};
}

OpCase reshaping(const std::string& name, const Sizes& from, const Sizes& to,
                 Tensor (*call)(const Tensor&), Rule layout) {
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle =
              [to](PlainIn in) {
                return naive::Plain{to, in[0].numbers};
              },
          .samples = {{dense(from)}, {stored(from)}},
          .layout = layout};
}

Layout one_row(const Tensor& x) { return x.dense_dim() > 0 ? strided : sparse_coo; }

OpCase triangle(const std::string& name, decltype(&tril) call, int sign) {
  return {.name = name,
          .call = [=](In in) { return call(in[0], sign); },
          .oracle =
              [=](PlainIn in) {
                return naive::generate(in[0].shape, [&](const Sizes& at) {
                  return sign * (at.back() - at.end()[-2]) <= 1 ? in[0](at) : 0;
                });
              },
          .samples = {{dense({3, 4})}, {stored({4, 4})}, {stored({2, 3, 3})}},
          .errors = {{"has no matrix", {dense({3})}}},
          .layout = result::kept};
}

}  // namespace

OpCases shaping_cases() {
  using X = const Tensor&;
  using At = const Sizes&;
  return {
      reshaping(
          "reshape", {2, 3, 2}, {3, 4},
          [](X x) {
            return reshape(x, {3, -1});
          },
          result::without_blocks),
      reshaping(
          "flatten", {2, 2, 3}, {2, 6}, [](X x) { return flatten(x, 1); }, result::without_blocks),
      reshaping(
          "squeeze", {1, 3, 2}, {3, 2}, [](X x) { return squeeze(x); },
          [](X x) { return x.batch_dim() == 1 ? x.layout() : sparse_coo; }),
      reshaping(
          "reshape/matrix", {2, 4}, {4, 2},
          [](X x) {
            return reshape(x, {4, 2});
          },
          result::without_blocks),
      reshaping(
          "flatten/matrix", {4, 2}, {8}, [](X x) { return flatten(x); }, result::coo),
      reshaping(
          "squeeze/matrix", {1, 4}, {4}, [](X x) { return squeeze(x); }, one_row),
      rearranging(
          "expand/matrix", {1, 4}, {2, 4},
          [](X x) {
            return expand(x, {2, 4});
          },
          [](At at) { return at; }, {"not broadcast", {stored({3, 4})}}, result::kept),
      rearranging(
          "permute/matrix", {2, 4}, {4, 2},
          [](X x) {
            return permute(x, {1, 0});
          },
          [](At at) {
            return Sizes{at[1], at[0]};
          },
          {"must name each dimension", {dense({2, 2, 2})}}, result::transposed),
      rearranging(
          "index/matrix", {4, 4}, {2},
          [](X x) {
            return x.index({2, Slice{1, 3}});
          },
          [](At at) {
            return Sizes{2, at[0] + 1};
          },
          {"out of range", {dense({2, 2})}}, one_row),
      rearranging(
          "diagonal/matrix", {4, 4}, {3}, [](X x) { return diagonal(x, 1); },
          [](At at) {
            return Sizes{at[0], at[0] + 1};
          },
          {"out of range", {stored({2})}}, result::coo),
      reshaping(
          "unsqueeze", {2, 4}, {2, 1, 4}, [](X x) { return unsqueeze(x, -2); }, result::coo),
      reshaping(
          "unsqueeze/batch", {4, 3}, {1, 4, 3}, [](X x) { return unsqueeze(x, 0); }, result::kept),
      rearranging(
          "expand", {3, 1}, {2, 3, 2},
          [](X x) {
            return expand(x, {2, -1, 2});
          },
          [](At at) { return at; }, {"not broadcast", {stored({3, 3})}}, result::kept),
      rearranging(
          "permute", {2, 3, 2}, {2, 2, 3},
          [](X x) {
            return permute(x, {2, 0, 1});
          },
          [](At at) {
            return Sizes{at[1], at[2], at[0]};
          },
          {"must name each dimension", {dense({2, 2, 2, 2})}}, result::coo),
      rearranging(
          "slice", {2, 6}, {2, 2},
          [](X x) {
            return slice(x, 1, {1, -1, 2});
          },
          [](At at) {
            return Sizes{at[0], 1 + 2 * at[1]};
          },
          {"dimension 1 is out of range", {stored({3})}}, result::without_blocks),
      rearranging(
          "narrow", {4, 2}, {2, 2}, [](X x) { return narrow(x, 0, -3, 2); },
          [](At at) {
            return Sizes{at[0] + 1, at[1]};
          },
          {"do not fit", {dense({2, 2})}}, result::without_blocks),
      rearranging(
          "select", {4, 3}, {4}, [](X x) { return select(x, 1, -2); },
          [](At at) {
            return Sizes{at[0], 1};
          },
          {"position -2 is out of range", {dense({2, 1})}}, result::coo),
      rearranging(
          "index", {3, 2, 2}, {2, 2},
          [](X x) {
            return x.index({Slice{.start = 1}, 0});
          },
          [](At at) {
            return Sizes{at[0] + 1, 0, at[1]};
          },
          {"too many", {dense({3})}}, result::coo),
      rearranging(
          "index_select", {2, 4}, {2, 3},
          [](X x) {
            return index_select(x, 1, whole({3, 0, 3}));
          },
          [](At at) {
            return Sizes{at[0], at[1] == 1 ? 0 : 3};
          },
          {"index[0] is 3", {dense({2, 3})}}, result::without_blocks),
      rearranging(
          "slice/whole_blocks", {4, 2}, {2, 2}, [](X x) { return slice(x, 0, {2}); },
          [](At at) {
            return Sizes{at[0] + 2, at[1]};
          },
          {"out of range", {dense({})}}, result::kept),
      rearranging(
          "index_select/first", {3, 2, 2}, {2, 2, 2},
          [](X x) {
            return index_select(x, 0, whole({2, 2}));
          },
          [](At at) {
            return Sizes{2, at[1], at[2]};
          },
          {"index[0] is 2", {stored({2, 3})}}, result::kept),
      rearranging(
          "diagonal", {4, 2, 3}, {2, 3}, [](X x) { return diagonal(x, -1, 0, 2); },
          [](At at) {
            return Sizes{at[1] + 1, at[0], at[1]};
          },
          {"out of range", {stored({2, 3})}}, result::coo),
      triangle("tril", tril, 1),
      triangle("triu", triu, -1),
      {.name = "block_diag",
       .call = [](In in) { return block_diag(in); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({4, 6}, [&](At at) {
               if ((at[0] < 2) != (at[1] < 2)) return 0.0;
               return at[0] < 2 ? in[0](at) : in[1]({at[0] - 2, at[1] - 2});
             });
           },
       .samples = {{dense({2, 2}), dense({2, 4})},
                   {stored({2, 2}), stored({2, 4})},
                   {dense({2, 2}), stored({2, 4})}},
       .errors = {{"takes matrices", {dense({2, 2}), dense({1, 1, 1})}}},
       .layout = result::kept},
      {.name = "transpose",
       .call = [](In in) { return transpose(in[0], -1, 0); },
       .oracle =
           [](PlainIn in) {
             return naive::permute(in[0], {1, 0});
           },
       .samples = {{dense({2, 3})}, {stored({4, 3}, Fill::EmptyRows)}},
       .layout = result::transposed},
      {.name = "cat",
       .call =
           [](In in) {
             return cat({in[0], in[1], in[0]}, -1);
           },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 4 + in[1].shape[1]}, [&](At at) {
               const std::int64_t column = at[1] % (2 + in[1].shape[1]);
               return column < 2 ? in[0]({at[0], column}) : in[1]({at[0], column - 2});
             });
           },
       .samples = {{dense({2, 2}), dense({2, 1})},
                   {dense({2, 2}), dense({2, 0})},
                   {stored({2, 2}), stored({2, 2})},
                   {stored({2, 2}), dense({2, 2})},
                   {dense({2, 2}), stored({2, 4})}},
       .errors = {{"may differ only in dimension 1", {dense({2, 2}), dense({3, 2})}}},
       .layout = result::kept},
      {.name = "stack",
       .call = [](In in) { return stack(in, 1); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({3, 2}, [&](At at) { return in[at[1]]({at[0]}); });
           },
       .samples = {{dense({3}), dense({3})}},
       .errors = {{"must be equal", {dense({3}), dense({2})}}}},
      {.name = "stack/batch",
       .call = [](In in) { return stack(in); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 2, 4}, [&](At at) { return in[at[0]](at); });
           },
       .samples = {{stored({2, 4}), stored({2, 4})}},
       .layout = result::kept},
      {.name = "index_put_",
       .call =
           [](In in) {
             const Tensor target = in[0].is_masked() ? in[0].to_dense() : in[0];
             return target.clone().index_put_({Slice{.step = 2}, 1}, square(in[1].get_data()));
           },
       .oracle =
           [](PlainIn in) {
             return naive::generate({3, 2}, [&](At at) {
               return at[0] != 1 && at[1] == 1 ? std::pow(in[1]({at[0] / 2}), 2) : in[0](at);
             });
           },
       .samples = {{dense({3, 2}), dense({2})}, {dense({3, 2}), dense({})}},
       .errors = {{"does not broadcast", {dense({3, 2}), dense({3})}},
                  {"Call to_dense() first", {stored({3, 4}), dense({4})}}}},
  };
}

}  // namespace sievegrad::test
