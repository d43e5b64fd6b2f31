#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// Zeros, but for the two largest of each row among the entries that `x` offers.
naive::Plain two_largest(const naive::Plain& x, bool stored_alone) {
  const std::int64_t length = x.shape.back();
  naive::Plain kept{x.shape, x.numbers};
  for (std::int64_t i = 0; i < std::ssize(x.numbers); ++i) {
    int above = 0;
    for (std::int64_t j = i - i % length; j < i - i % length + length; ++j) {
      above += (!stored_alone || x.stored[j]) && x.numbers[j] > x.numbers[i] ? 1 : 0;
    }
    if (above >= 2) kept.numbers[i] = 0;
  }
  return kept;
}

Layout csr_unless_vector(const Tensor& x) { return x.dim() == 1 ? sparse_coo : sparse_csr; }

/// The bags are rows {2, 0, 2}, none, and {1}.
OpCase bag_case(const std::string& name, const EmbeddingBagOptions& given,
                double (*formula)(const naive::Numbers&), bool is_weighted = false) {
  return {.name = "embedding_bag/" + name,
          .call =
              [=](In in) {
                EmbeddingBagOptions options = given;
                if (is_weighted) options.per_sample_weights = in[1];
                return embedding_bag(whole({2, 0, 2, 1}), in[0] * 1, whole({0, 3, 3}), options);
              },
          .oracle =
              [=](PlainIn in) {
                const std::vector<naive::Sizes> members{{0, 1, 2}, {}, {3}};
                return naive::generate({3, 2}, [&](const naive::Sizes& at) {
                  naive::Numbers terms;
                  for (const std::int64_t i : members[at[0]]) {
                    const std::int64_t row = naive::Sizes{2, 0, 2, 1}[i];
                    if (row == given.padding_idx) continue;
                    terms.push_back(in[0]({row, at[1]}) * (is_weighted ? in[1]({i}) : 1));
                  }
                  return terms.empty() ? 0 : formula(terms);
                });
              },
          // The taller table is read in a few of its rows.
          .samples = {is_weighted ? Sample{dense({3, 2}), dense({4})} : Sample{dense({3, 2})},
                      is_weighted ? Sample{dense({20, 2}), dense({4})} : Sample{dense({20, 2})}},
          .errors = {{"input[0] is 2", {dense({2, 2}), dense({4})}},
                     {"Call to_dense() first", {stored({3, 4}), dense({4})}}},
          .takes_masks = false};
}

double greatest(const naive::Numbers& terms) { return std::ranges::max(terms); }

}  // namespace

OpCases activation_cases() {
  return {
      {.name = "sparse.topk",
       .call = [](In in) { return sparse::topk(in[0], 2); },
       .oracle = [](PlainIn in) { return two_largest(in[0], false); },
       .samples = {{dense({3, 5})}, {dense({2, 2, 3})}, {dense({4})}, {dense({0, 2})}},
       .errors = {{"cannot keep 2 of the 1", {dense({3, 1})}}},
       .layout = csr_unless_vector,
       .takes_masks = false,
       .is_always_sparse = true},
      {.name = "sparse.topk/stored",
       .call = [](In in) { return sparse::topk(in[0], 2); },
       .oracle = [](PlainIn in) { return two_largest(in[0], true); },
       .samples = {{stored({4, 8}, Fill::EmptyRows)}, {stored({2, 4}, Fill::Nothing)}},
       .layout = csr_unless_vector,
       .takes_masks = false,
       .depends_on_storage = true},
      {.name = "sparse.linear_topk",
       .call = [](In in) { return sparse::linear_topk(in[0], in[1], in[2], 2); },
       .oracle =
           [](PlainIn in) {
             const naive::Plain product = naive::matmul(in[0], naive::permute(in[1], {1, 0}));
             return two_largest(naive::zip(product, in[2], std::plus()), false);
           },
       .samples = {{dense({3, 2}), dense({5, 2}), dense({5})},
                   {dense({2, 2, 3}), dense({4, 3}), dense({4})},
                   {dense({2}), dense({3, 2}), dense({3})}},
       .errors = {{"Use sparse.topk of their linear", {dense({3, 4}), stored({4, 4}), dense({4})}},
                  {"needs [4]", {dense({3, 2}), dense({4, 2}), dense({3})}}},
       .layout = csr_unless_vector,
       .takes_masks = false,
       .is_always_sparse = true},
      bag_case("sum", {.mode = BagMode::Sum}, naive::sum),
      bag_case("mean", {.padding_idx = 0}, naive::mean),
      bag_case("max", {.mode = BagMode::Max}, greatest),
      bag_case("sparse", {.sparse = true}, naive::mean),
      bag_case("weighted", {.mode = BagMode::Sum, .sparse = true}, naive::sum, true),
  };
}

}  // namespace sievegrad::test
