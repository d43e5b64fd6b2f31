#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using naive::Sizes;

/// An operation that takes element `source(at)` of one input of `from` to position `at` of `to`.
OpCase rearranging(const std::string& name, const Sizes& from, const Sizes& to,
                   Tensor (*call)(const Tensor&), Sizes (*source)(const Sizes&),
                   const ExpectedError& error) {
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle =
              [=](PlainIn in) {
                return naive::generate(to, [&](const Sizes& at) { return in[0](source(at)); });
              },
          .samples = {{dense(from)}},
          .errors = {error}};
}

OpCase reshaping(const std::string& name, const Sizes& from, const Sizes& to,
                 Tensor (*call)(const Tensor&)) {
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle =
              [to](PlainIn in) {
                return naive::Plain{to, in[0].numbers};
              },
          .samples = {{dense(from)}},
          .errors = {{"Call to_dense() first", {stored({2, 3})}}}};
}

}  // namespace

OpCases shaping_cases() {
  using X = const Tensor&;
  using At = const Sizes&;
  const ExpectedError sparse_input{"Call to_dense() first", {stored({3, 4})}};
  return {
      reshaping("reshape", {2, 3, 2}, {3, 4},
                [](X x) {
                  return reshape(x, {3, -1});
                }),
      reshaping("flatten", {2, 2, 3}, {2, 6}, [](X x) { return flatten(x, 1); }),
      reshaping("squeeze", {1, 3, 1}, {3}, [](X x) { return squeeze(x); }),
      reshaping("unsqueeze", {2, 3}, {2, 1, 3}, [](X x) { return unsqueeze(x, -2); }),
      rearranging(
          "expand", {3, 1}, {2, 3, 2},
          [](X x) {
            return expand(x, {2, -1, 2});
          },
          [](At at) { return at; }, {"does not broadcast to", {dense({3, 3})}}),
      rearranging(
          "permute", {2, 3, 2}, {2, 2, 3},
          [](X x) {
            return permute(x, {2, 0, 1});
          },
          [](At at) {
            return Sizes{at[1], at[2], at[0]};
          },
          {"must name each dimension", {dense({2, 2, 2, 2})}}),
      rearranging(
          "slice", {2, 6}, {2, 2},
          [](X x) {
            return slice(x, 1, {1, -1, 2});
          },
          [](At at) {
            return Sizes{at[0], 1 + 2 * at[1]};
          },
          sparse_input),
      rearranging(
          "narrow", {4, 2}, {2, 2}, [](X x) { return narrow(x, 0, -3, 2); },
          [](At at) {
            return Sizes{at[0] + 1, at[1]};
          },
          {"do not fit", {dense({2, 2})}}),
      rearranging(
          "select", {2, 3}, {2}, [](X x) { return select(x, 1, -2); },
          [](At at) {
            return Sizes{at[0], 1};
          },
          {"position -2 is out of range", {dense({2, 1})}}),
      rearranging(
          "index", {3, 2, 2}, {2, 2},
          [](X x) {
            return x.index({Slice{.start = 1}, 0});
          },
          [](At at) {
            return Sizes{at[0] + 1, 0, at[1]};
          },
          {"too many", {dense({3})}}),
      rearranging(
          "index_select", {2, 4}, {2, 3},
          [](X x) {
            return index_select(x, 1, whole({3, 0, 3}));
          },
          [](At at) {
            return Sizes{at[0], at[1] == 1 ? 0 : 3};
          },
          {"index[0] is 3", {dense({2, 3})}}),
      {.name = "transpose",
       .call = [](In in) { return transpose(in[0], -1, 0); },
       .oracle =
           [](PlainIn in) {
             return naive::permute(in[0], {1, 0});
           },
       .samples = {{dense({2, 3})}, {stored({4, 3}, Fill::EmptyRows)}},
       .layout = Result::OppositeOfFirstSparse},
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
       .samples = {{dense({2, 2}), dense({2, 1})}, {dense({2, 2}), dense({2, 0})}},
       .errors = {{"may differ only in dimension 1", {dense({2, 2}), dense({3, 2})}}}},
      {.name = "stack",
       .call = [](In in) { return stack(in, 1); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({3, 2}, [&](At at) { return in[at[1]]({at[0]}); });
           },
       .samples = {{dense({3}), dense({3})}},
       .errors = {{"must be equal", {dense({3}), dense({2})}}}},
      {.name = "index_put_",
       .call =
           [](In in) {
             return in[0].clone().index_put_({Slice{.step = 2}, 1}, square(in[1]));
           },
       .oracle =
           [](PlainIn in) {
             return naive::generate({3, 2}, [&](At at) {
               return at[0] != 1 && at[1] == 1 ? std::pow(in[1]({at[0] / 2}), 2) : in[0](at);
             });
           },
       .samples = {{dense({3, 2}), dense({2})}, {dense({3, 2}), dense({})}},
       .errors = {{"does not broadcast", {dense({3, 2}), dense({3})}}}},
  };
}

}  // namespace sievegrad::test
