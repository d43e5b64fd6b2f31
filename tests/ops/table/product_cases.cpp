#include "op_case.h"

namespace sievegrad::test {
namespace {

OpCase product(const std::string& name, std::vector<Sample> samples,
               std::vector<ExpectedError> errors) {
  return {.name = name,
          .call = [](In in) { return matmul(in[0], in[1]); },
          .oracle = [](PlainIn in) { return naive::matmul(in[0], in[1]); },
          .samples = std::move(samples),
          .errors = std::move(errors)};
}

naive::Plain scaled(const naive::Plain& x, double factor) {
  return naive::map(x, [factor](double value) { return factor * value; });
}

}  // namespace

OpCases product_cases() {
  return {
      product("matmul/strided",
              {{dense({2, 3}), dense({3, 2})},
               {dense({3}), dense({3})},
               {dense({3}), dense({3, 2})},
               {dense({2, 3}), dense({3})},
               {dense({2, 2, 3}), dense({3, 1})},
               {dense({1, 3}), dense({2, 3, 2})},
               {dense({2}), dense({2, 2, 3})},
               {dense({2, 1, 1, 2}), dense({2, 2, 2})},
               {dense({2, 0}), dense({0, 3})}},
              {{"inner sizes 3 and 2", {dense({2, 3}), dense({2, 3})}},
               {"needs a dimension", {dense({}), dense({2})}},
               {"do not broadcast", {dense({2, 1, 1}), dense({3, 1, 1})}}}),
      product("matmul/sparse_strided",
              {{stored({4, 3}, Fill::EmptyRows), dense({3, 2})},
               {stored({3, 4}, Fill::StoredZeros), dense({4})},
               {stored({2, 3}), dense({2, 3, 2})},
               {stored({2, 3}, Fill::Nothing), dense({3, 2})},
               {stored({2, 3}), dense({3, 0})},
               {stored({0, 3}), dense({3, 2})},
               {stored({2, 0}), dense({0, 2})}},
              {{"inner sizes 3 and 2", {stored({2, 3}), dense({2, 3})}},
               {"both factors are sparse", {stored({2, 3}), stored({3, 2})}}}),
      product("matmul/strided_sparse",
              {{dense({2, 4}), stored({4, 3}, Fill::EmptyRows)},
               {dense({3}), stored({3, 4}, Fill::StoredZeros)},
               {dense({2, 1, 3}), stored({3, 2})},
               {dense({0, 3}), stored({3, 2})}},
              {{"inner sizes 3 and 2", {dense({2, 3}), stored({2, 3})}}}),
      {.name = "linear",
       .call = [](In in) { return linear(in[0], in[1], in[2]); },
       .oracle =
           [](PlainIn in) {
             return naive::zip(naive::matmul(in[0], naive::permute(in[1], {1, 0})), in[2],
                               std::plus());
           },
       .samples = {{dense({2, 3}), dense({2, 3}), dense({2})},
                   {dense({2, 3}), stored({4, 3}, Fill::EmptyRows), dense({4})},
                   {dense({3}), stored({2, 3}), dense({2})},
                   {dense({2, 1, 2, 2}), stored({3, 2}), dense({3})},
                   {dense({0, 3}), stored({2, 3}), dense({2})},
                   {stored({3, 3}), dense({2, 3}), dense({2})}},
       .errors = {{"received [2, 3] and [3, 2]", {dense({2, 3}), stored({3, 2}), dense({3})}},
                  {"the bias has shape [3]", {dense({2, 3}), stored({2, 3}), dense({3})}}}},
      {.name = "sparse.sampled_addmm",
       .call =
           [](In in) {
             return sparse::sampled_addmm(in[0], in[1], in[2], {.beta = 0.5, .alpha = -2});
           },
       .oracle =
           [](PlainIn in) {
             const naive::Plain whole = scaled(naive::matmul(in[1], in[2]), -2);
             return naive::on_pattern(naive::zip(scaled(in[0], 0.5), whole, std::plus()), in[0]);
           },
       .samples = {{stored({3, 4}, Fill::StoredZeros), dense({3, 2}), dense({2, 4})},
                   {stored({4, 3}, Fill::EmptyRows), dense({4, 0}), dense({0, 3})}},
       .errors = {{"does not have the input's shape",
                   {stored({3, 3}), dense({3, 2}), dense({2, 4})}},
                  {"takes a sparse tensor", {dense({2, 2}), dense({2, 2}), dense({2, 2})}}},
       .layout = Result::LikeFirstSparse},
  };
}

}  // namespace sievegrad::test
