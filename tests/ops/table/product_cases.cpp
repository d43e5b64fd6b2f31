#include "op_case.h"

namespace sievegrad::test {
namespace {

OpCase product(const std::string& name, std::vector<Sample> samples,
               std::vector<ExpectedError> errors,
               Layout (*layout)(const Tensor&) = result::always_strided) {
  return {.name = name,
          .call = [](In in) { return matmul(in[0], in[1]); },
          .oracle = [](PlainIn in) { return naive::matmul(in[0], in[1]); },
          .samples = std::move(samples),
          .errors = std::move(errors),
          .layout = layout};
}

naive::Plain scaled(const naive::Plain& x, double factor) {
  return naive::map(x, [factor](double value) { return factor * value; });
}

OpCase reducing(const std::string& name, sparse::Reduce reduce,
                double (*formula)(const naive::Numbers&)) {
  return {.name = "sparse.mm/" + name,
          .call = [reduce](In in) { return sparse::mm(in[0], in[1], reduce); },
          .oracle =
              [formula](PlainIn in) {
                const std::int64_t inner = in[0].shape[1];
                return naive::generate({in[0].shape[0], in[1].shape[1]},
                                       [&](const naive::Sizes& at) {
                                         naive::Numbers terms;
                                         for (std::int64_t k = 0; k < inner; ++k) {
                                           if (in[0].stored[at[0] * inner + k])
                                             terms.push_back(in[0]({at[0], k}) * in[1]({k, at[1]}));
                                         }
                                         return terms.empty() ? 0 : formula(terms);
                                       });
              },
          .samples = {{stored({4, 3}, Fill::EmptyRows), dense({3, 2})},
                      {stored({2, 4}), dense({4, 1})}},
          .errors = {{"takes a sparse tensor", {dense({2, 2}), dense({2, 2})}}},
          .takes_masks = false};
}

OpCase scattering_product() {
  // Rows of (r, p, q). Two share a place, and no row has r = 1.
  static const std::vector<std::int64_t> listed{2, 0, 1, 0, 1, 0, 2, 1, 1, 2, 1, 0};
  return {
      .name = "sparse.scatter_mm",
      .call =
          [](In in) {
            const Tensor indices = tensor(listed, {.device = in[0].device()});
            return sparse::scatter_mm(in[0], in[1], reshape(indices, {4, 3}), 3);
          },
      .oracle =
          [](PlainIn in) {
            return naive::generate(
                {3, in[0].shape[1], in[1].shape[2]}, [&](const naive::Sizes& at) {
                  double total = 0;
                  for (std::size_t t = 0; t < listed.size(); t += 3) {
                    for (std::int64_t k = 0; listed[t] == at[0] && k < in[0].shape[2]; ++k) {
                      total += in[0]({listed[t + 1], at[1], k}) * in[1]({listed[t + 2], k, at[2]});
                    }
                  }
                  return total;
                });
          },
      .samples = {{dense({2, 2, 3}), dense({2, 3, 2})},
                  {dense({2, 2, 0}), dense({2, 0, 2})},
                  {dense({3, 1, 2}), dense({2, 2, 0})}},
      .errors = {{"received [2, 2, 3] and [2, 2, 2]", {dense({2, 2, 3}), dense({2, 2, 2})}},
                 {"below 1", {dense({1, 2, 2}), dense({2, 2, 2})}},
                 {"takes a strided tensor", {stored({2, 2, 2}), dense({2, 2, 2})}}},
      .takes_masks = false};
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
               {stored({2, 4}), dense({2, 4, 2})},
               {stored({2, 3}, Fill::Nothing), dense({3, 2})},
               {stored({2, 3}), dense({3, 0})},
               {stored({0, 3}), dense({3, 2})},
               {stored({2, 0}), dense({0, 2})},
               {stored({2, 2, 2}), dense({2, 2, 1})},
               {stored({2, 2, 2}), dense({2, 1, 2, 1})},
               {stored({3}), dense({3, 2})}},
              {{"inner sizes 3 and 2", {stored({2, 3}), dense({2, 3})}}}),
      product("matmul/sparse_sparse",
              {{stored({2, 4}), stored({4, 2}, Fill::StoredZeros)},
               {stored({4, 2}, Fill::EmptyRows), stored({2, 3}, Fill::Nothing)},
               {stored({2, 0}), stored({0, 2})},
               {stored({2, 2, 2}), stored({2, 2})},
               {stored({2, 2, 2}), stored({2, 2, 1})}},
              {{"inner sizes 3 and 2", {stored({2, 3}), stored({2, 3})}}}, result::kept),
      {.name = "bmm",
       .call = [](In in) { return bmm(in[0], in[1]); },
       .oracle = [](PlainIn in) { return naive::matmul(in[0], in[1]); },
       .samples = {{dense({2, 1, 2}), dense({2, 2, 1})}, {stored({2, 2, 2}), dense({2, 2, 1})}},
       .errors = {{"equally long", {stored({2, 2}), dense({2, 2, 2})}}}},
      {.name = "outer",
       .call = [](In in) { return outer(in[0], in[1]); },
       .oracle =
           [](PlainIn in) {
             return naive::generate({in[0].shape[0], in[1].shape[0]}, [&](const naive::Sizes& at) {
               return in[0]({at[0]}) * in[1]({at[1]});
             });
           },
       .samples = {{dense({2}), dense({3})}, {stored({4}), dense({2})}, {stored({4}), stored({3})}},
       .errors = {{"takes two vectors", {dense({2, 2}), dense({2})}}},
       .layout = result::coo},
      {.name = "addmm",
       .call = [](In in) { return addmm(in[2], in[0], in[1], {.beta = 0.5, .alpha = -2}); },
       .oracle =
           [](PlainIn in) {
             return naive::zip(scaled(in[2], 0.5), scaled(naive::matmul(in[0], in[1]), -2),
                               std::plus());
           },
       .samples = {{dense({2, 3}), dense({3, 2}), dense({2})},
                   {stored({2, 4}), dense({4, 2}), stored({2, 2})},
                   {stored({2, 2}), stored({2, 2}), dense({2})}},
       .errors = {{"does not broadcast to", {stored({2, 2}), dense({2, 2}), dense({3, 2, 2})}}}},
      {.name = "addmm/bias",
       .call = [](In in) { return addmm(in[2], in[0], in[1]); },
       .oracle =
           [](PlainIn in) { return naive::zip(in[2], naive::matmul(in[0], in[1]), std::plus()); },
       .samples = {{stored({3, 4}, Fill::TwoOfFour), dense({4, 3}), dense({3, 1})},
                   {stored({3, 4}, Fill::TwoOfFour), dense({4, 3}), dense({3})},
                   {dense({3, 4}), stored({4, 3}, Fill::TwoOfFour), dense({3})}}},
      scattering_product(),
      {.name = "sparse.semi_structured_mm",
       .call =
           [](In in) {
             return sparse::semi_structured_mm(in[0], in[1], {in[2], in[3], true});
           },
       .oracle =
           [](PlainIn in) {
             const naive::Plain sums = naive::permute(naive::matmul(in[0], in[1]), {1, 0});
             return naive::zip(naive::zip(sums, in[2], std::multiplies()), in[3], std::plus());
           },
       .samples = {{stored({4, 4}, Fill::TwoOfFour), dense({4, 2}), dense({4}), dense({4})}},
       .errors = {{"takes a 2:4 matrix", {stored({2, 2}), dense({2, 2}), dense({2}), dense({2})}},
                  {"takes a 2:4 matrix", {dense({2, 4}), dense({4, 2}), dense({2}), dense({2})}},
                  {"alpha has shape [3]",
                   {stored({2, 4}, Fill::TwoOfFour), dense({4, 2}), dense({3}), dense({2})}}},
       .takes_masks = false},
      reducing("mean", sparse::Reduce::Mean, naive::mean),
      reducing("amax", sparse::Reduce::Amax,
               [](const naive::Numbers& x) { return std::ranges::max(x); }),
      reducing("amin", sparse::Reduce::Amin,
               [](const naive::Numbers& x) { return std::ranges::min(x); }),
      product("matmul/strided_sparse",
              {{dense({2, 4}), stored({4, 3}, Fill::EmptyRows)},
               {dense({3}), stored({3, 4}, Fill::StoredZeros)},
               {dense({2, 1, 3}), stored({3, 2})},
               {dense({0, 3}), stored({3, 2})},
               {dense({2, 1, 2}), stored({2, 2, 2})},
               {dense({2}), stored({2, 2, 2})},
               {dense({2, 3}), stored({3})}},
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
                   {dense({2, 1, 2, 4}), stored({3, 4}), dense({3})},
                   {dense({0, 3}), stored({2, 3}), dense({2})},
                   {stored({3, 3}), dense({2, 3}), dense({2})},
                   {stored({2, 2}), stored({2, 2}), dense({2})}},
       .errors = {{"received [2, 3] and [3, 2]", {dense({2, 3}), stored({3, 2}), dense({3})}},
                  {"the bias has shape [3]", {dense({2, 3}), stored({2, 3}), dense({3})}}},
       .lengths = {{0}}},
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
                   {stored({4, 3}, Fill::EmptyRows), dense({4, 0}), dense({0, 3})},
                   {stored({2, 2, 2}), dense({2, 1}), dense({2, 1, 2})}},
       .errors = {{"does not have the input's shape",
                   {stored({3, 3}), dense({3, 2}), dense({2, 4})}},
                  {"takes a sparse tensor", {dense({2, 2}), dense({2, 2}), dense({2, 2})}}},
       .layout = result::kept,
       .takes_masks = false},
  };
}

}  // namespace sievegrad::test
