#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {

OpCases sparse_cases() {
  const auto unchanged = [](PlainIn in) { return in[0]; };
  const std::vector<Sample> patterns{{stored({3, 4}, Fill::StoredZeros)},
                                     {stored({4, 3}, Fill::EmptyRows)},
                                     {stored({2, 3}, Fill::Nothing)},
                                     {stored({0, 3})},
                                     {stored({3, 0})},
                                     {stored({1, 5})},
                                     {stored({2, 2, 3})}};
  OpCases cases{
      {.name = "to_dense",
       .call = [](In in) { return in[0].to_dense(); },
       .oracle = unchanged,
       .samples = patterns},
      {.name = "to_sparse/from_strided",
       .call =
           [](In in) {
             return in[0]
                 .to_sparse_csr()
                 .to_dense()
                 .to_sparse_bsc({2, 1})
                 .to_dense()
                 .to_sparse(sparse_coo, {.dense_dim = 1})
                 .to_dense();
           },
       .oracle = unchanged,
       .samples = {{dense({2, 3})}, {dense({0, 3})}},
       .errors = {{"needs two dimensions", {dense({2})}}}},
      {.name = "sparse.to_sparse_semi_structured",
       .call =
           [](In in) {
             const Tensor mask = whole({{0, 1, 0, 1}, {0, 0, 1, 0}}) > 0;
             return sparse::to_sparse_semi_structured(in[0], mask);
           },
       .oracle =
           [](PlainIn in) {
             return naive::zip(in[0], {{2, 4}, {0, 1, 0, 1, 0, 0, 1, 0}}, std::multiplies());
           },
       .samples = {{stored({2, 4})}},
       .errors = {{"multiple of 4", {dense({2, 3})}}, {"must be equal", {dense({3, 4})}}},
       .layout = [](const Tensor&) { return sparse_semi_structured; }},
      {.name = "sparse_mask",
       .call = [](In in) { return in[1].sparse_mask(in[0]); },
       .oracle = [](PlainIn in) { return naive::on_pattern(in[1], in[0]); },
       .samples = {{stored({3, 4}, Fill::StoredZeros), dense({3, 4})},
                   {stored({3, 4}), stored({3, 4})},
                   {stored({3, 4}), stored({3, 4}, Fill::Nothing)}},
       .errors = {{"must be equal", {stored({3, 4}), dense({4})}},
                  {"takes a sparse tensor", {dense({2, 2}), dense({2, 2})}}},
       .layout = result::kept,
       .depends_on_storage = true},
      {.name = "with_values",
       .call = [](In in) { return in[0].with_values(cos(in[0].flat_values())); },
       .oracle =
           [](PlainIn in) {
             return naive::on_pattern(naive::map(in[0], [](double x) { return std::cos(x); }),
                                      in[0]);
           },
       .samples = patterns,
       .layout = result::kept},
      {.name = "sparse_csr_tensor",
       .call =
           [](In in) {
             const TensorOptions there{.device = in[0].device()};
             return sparse_csr_tensor(tensor({0, 3, 3, 4}, there), tensor({2, 0, 2, 1}, there),
                                      in[0], {3, 3})
                 .to_dense();
           },
       .oracle =
           [](PlainIn in) {
             const naive::Numbers& v = in[0].numbers;
             return naive::Plain{{3, 3}, {v[1], 0, v[0] + v[2], 0, 0, 0, 0, v[3], 0}};
           },
       .samples = {{dense({4})}},
       .errors = {{"there are 4 indices", {dense({3})}}},
       .takes_masks = false},
  };
  for (const Layout layout : {sparse_coo, sparse_csr, sparse_csc, sparse_bsr, sparse_bsc}) {
    ToSparseOptions options{.dense_dim = 0};
    if (layout == sparse_bsr || layout == sparse_bsc) options.blocksize = Shape{2, 1};
    cases.push_back({.name = "to_sparse/" + to_string(layout),
                     .call = [=](In in) { return in[0].to_sparse(layout, options); },
                     .oracle = unchanged,
                     .samples = {{stored({4, 3}, Fill::EmptyRows)},
                                 {stored({2, 2, 2}, Fill::StoredZeros)},
                                 {stored({0, 2})}},
                     .layout = [=](const Tensor&) { return layout; }});
  }
  return cases;
}

}  // namespace sievegrad::test
