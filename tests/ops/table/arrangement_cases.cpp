// Operations that rearrange, select or multiply elements by composing others.

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// Its elements are those of an input of shape `from` at the flat `sources`, or zero at -1.
OpCase arranging(const std::string& name, const std::function<Tensor(const Tensor&)>& call,
                 const naive::Sizes& from, const naive::Sizes& to, const naive::Sizes& sources,
                 Layout (*layout)(const Tensor&)) {
  const auto oracle = [=](PlainIn in) {
    naive::Plain out{to, {}};
    for (const auto source : sources) out.numbers.push_back(source < 0 ? 0 : in[0].numbers[source]);
    return out;
  };
  return {name,  [call](In in) { return call(in[0]); }, oracle, {{dense(from)}, {stored(from)}}, {},
          layout};
}

OpCases arranging_cases() {
  using namespace result;
  using Given = const Tensor&;
  OpCases cases{arranging(
                    "unflatten",
                    [](Given x) {
                      return unflatten(x, 0, {-1, 2});
                    },
                    {4}, {2, 2}, {0, 1, 2, 3}, coo),
                arranging(
                    "movedim", [](Given x) { return movedim(x, 0, -1); }, {2, 4}, {4, 2},
                    {0, 4, 1, 5, 2, 6, 3, 7}, transposed),
                arranging(
                    "squeeze/several",
                    [](Given x) {
                      return squeeze(x, {0, 1, 3});
                    },
                    {1, 1, 2, 2}, {2, 2}, {0, 1, 2, 3},
                    [](Given x) { return x.dense_dim() > 0 ? sparse_coo : x.layout(); }),
                arranging(
                    "unfold", [](Given x) { return unfold(x, 1, 3, 1); }, {2, 4}, {2, 2, 3},
                    {0, 1, 2, 1, 2, 3, 4, 5, 6, 5, 6, 7}, coo),
                arranging(
                    "unfold/apart", [](Given x) { return unfold(x, 0, 2, 3); }, {6}, {2, 2},
                    {0, 1, 3, 4}, coo),
                arranging(
                    "meshgrid",
                    [](Given x) {
                      return meshgrid({x, x}, GridIndexing::Xy)[1];
                    },
                    {2}, {2, 2}, {0, 0, 1, 1}, coo),
                arranging(
                    "broadcast_tensors",
                    [](Given x) {
                      return broadcast_tensors({x, ones({2, 1}, on_device())})[0];
                    },
                    {3}, {2, 3}, {0, 1, 2, 0, 1, 2}, coo),
                arranging(
                    "tensor_split", [](Given x) { return tensor_split(x, 3, 1)[1]; }, {2, 4},
                    {2, 1}, {2, 6}, without_blocks),
                arranging(
                    "tensor_split/indices",
                    [](Given x) {
                      return tensor_split(x, {1, -2}, 1)[1];
                    },
                    {2, 4}, {2, 1}, {1, 5}, without_blocks),
                arranging(
                    "take",
                    [](Given x) {
                      return take(x, whole({{-1, 2}, {2, 4}}));
                    },
                    {2, 4}, {2, 2}, {7, 2, 2, 4}, always_strided),
                arranging(
                    "take_along_dim",
                    [](Given x) {
                      return take_along_dim(x, whole({{3, 0, 3}}), 1);
                    },
                    {2, 4}, {2, 3}, {3, 0, 3, 7, 4, 7}, always_strided),
                arranging(
                    "index_fill",
                    [](Given x) {
                      return index_fill(x, 1, whole({-1, 1, 1}), 0);
                    },
                    {2, 4}, {2, 4}, {0, -1, 2, -1, 4, -1, 6, -1}, kept),
                arranging(
                    "diag", [](Given x) { return diag(x, 1); }, {2, 4}, {2}, {1, 6}, coo),
                arranging(
                    "diag/vector", [](Given x) { return diag(x, -1); }, {2}, {3, 3},
                    {-1, -1, -1, 0, -1, -1, -1, 1, -1}, coo),
                arranging(
                    "diag_embed", [](Given x) { return diag_embed(x, 0, 2, 0); }, {2, 2}, {2, 2, 2},
                    {0, -1, 2, -1, -1, 1, -1, 3}, coo),
                arranging(
                    "masked_select",
                    [](Given x) {
                      return masked_select(x, whole({0, 1, 0, 1}) > 0);
                    },
                    {2, 4}, {4}, {1, 3, 5, 7}, always_strided)};
  cases.back().shape_needs_values = true;
  return cases;
}

OpCases replacing_cases() {
  const auto scattered = [](PlainIn in) {
    naive::Plain out = in[0];
    for (const int k : {0, 1, 2}) out.numbers[std::array{1, 4, 7}[k]] = in[1].numbers[k];
    return out;
  };
  const auto flags = [] { return whole({{0, 1, 0, 0}, {1, 0, 0, 1}}) > 0; };
  return {{.name = "masked_scatter",
           .call = [=](In in) { return masked_scatter(in[0], flags(), in[1]); },
           .oracle = scattered,
           .samples = {{dense({2, 4}), dense({2, 2})}, {dense({2, 4}), stored({2, 2})}},
           .errors = {{"more than the 2 elements", {dense({2, 4}), dense({2})}},
                      {"would fill", {stored({2, 4}), dense({3})}}}},
          {.name = "index_copy",
           .call =
               [](In in) {
                 return index_copy(in[0], 1, whole({3, 0, 3}), in[1]);
               },
           .oracle =
               [](PlainIn in) {
                 return naive::generate({2, 4}, [&](const naive::Sizes& at) {
                   return at[1] % 3 != 0 ? in[0](at) : in[1]({at[0], at[1] == 0 ? 1 : 2});
                 });
               },
           .samples = {{dense({2, 4}), dense({2, 3})}},
           .errors = {{"needs the shape [2, 3]", {dense({2, 4}), dense({2, 2})}}}}};
}

OpCase triangle_listing(const std::string& name, decltype(&tril_indices) call,
                        const naive::Plain& listed) {
  return {.name = name,
          .call =
              [call](In in) {
                return call(in[0].size(0), in[0].size(1), 1, {.device = in[0].device()});
              },
          .oracle = [listed](PlainIn) { return listed; },
          .samples = {{dense({2, 3})}},
          .differentiable = false};
}

OpCases multiplying_cases() {
  const auto product = [](PlainIn in) { return naive::matmul(in[0], in[1]); };
  return {
      {.name = "dot",
       .call = [](In in) { return dot(in[0], in[1]); },
       .oracle = product,
       .samples = {{dense({4}), dense({4})}, {stored({4}), dense({4})}, {stored({4}), stored({4})}},
       .errors = {{"two vectors", {dense({2, 2}), dense({2})}}}},
      {.name = "mv",
       .call = [](In in) { return mv(in[0], in[1]); },
       .oracle = product,
       .samples = {{dense({2, 4}), dense({4})}, {stored({2, 4}), dense({4})}},
       .errors = {{"a matrix and a vector", {dense({2}), dense({2})}}}},
      {.name = "trace",
       .call = [](In in) { return trace(in[0]); },
       .oracle =
           [](PlainIn in) {
             return naive::Plain{{}, {in[0]({0, 0}) + in[0]({1, 1})}};
           },
       .samples = {{dense({2, 4})}, {stored({2, 4})}},
       .errors = {{"takes a matrix", {dense({2})}}}},
      {.name = "tensordot",
       .call = [](In in) { return tensordot(in[0], in[1], 0, -1); },
       .oracle =
           [](PlainIn in) {
             return naive::matmul(naive::permute(in[0], {1, 0}), naive::permute(in[1], {1, 0}));
           },
       .samples = {{dense({2, 3}), dense({2, 2})}, {stored({2, 4}), dense({2, 2})}},
       .errors = {{"differ in size", {dense({2, 3}), dense({2, 3})}}}},
      {.name = "baddbmm",
       .call = [](In in) { return baddbmm(in[0], in[1], in[2], {.beta = 0.5, .alpha = 2}); },
       .oracle =
           [](PlainIn in) {
             return naive::zip(in[0], naive::matmul(in[1], in[2]),
                               [](double a, double b) { return a / 2 + 2 * b; });
           },
       .samples = {{dense({2}), dense({2, 1, 2}), dense({2, 2, 2})},
                   {dense({2}), stored({2, 2, 2}), dense({2, 2, 2})}},
       .errors = {{"does not broadcast", {dense({3}), dense({2, 1, 2}), dense({2, 2, 2})}}}},
      {.name = "kron",
       .call = [](In in) { return kron(in[0], in[1]); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 8}, [&](const naive::Sizes& at) {
               return in[0]({at[0], at[1] / 2}) * in[1]({0, at[1] % 2});
             });
           },
       .samples = {{dense({2, 4}), dense({1, 2})}, {stored({2, 4}), stored({1, 2})}},
       .layout = result::without_blocks},
      {.name = "linalg.cross",
       .call = [](In in) { return linalg::cross(in[0], in[1]); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 3}, [&](const naive::Sizes& at) {
               const naive::Sizes next{at[0], (at[1] + 1) % 3};
               const naive::Sizes last{at[0], (at[1] + 2) % 3};
               return in[0](next) * in[1](last) - in[0](last) * in[1](next);
             });
           },
       .samples = {{dense({2, 3}), dense({1, 3})}, {stored({2, 3}), dense({2, 3})}},
       .errors = {{"size 3 along", {dense({2, 2}), dense({2, 2})}}},
       .layout = result::without_blocks},
      triangle_listing("tril_indices", tril_indices, {{2, 5}, {0, 0, 1, 1, 1, 0, 1, 0, 1, 2}}),
      triangle_listing("triu_indices", triu_indices, {{2, 3}, {0, 0, 1, 1, 2, 2}})};
}

}  // namespace

OpCases arrangement_cases() {
  OpCases cases;
  for (const auto family : {arranging_cases, replacing_cases, multiplying_cases}) {
    for (OpCase& op : family()) cases.push_back(std::move(op));
  }
  return cases;
}

}  // namespace sievegrad::test
