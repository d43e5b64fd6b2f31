#include "cases.h"

namespace sievegrad::cli::builtin {

void add_shaping(Cases& cases) {
  using Unary = std::pair<const char*, Tensor (*)(X)>;
  for (const auto& [name, call] : std::initializer_list<Unary>{
           {"reshape",
            [](X a) {
              return reshape(a, {a.size(1), a.size(0)});
            }},
           {"squeeze", [](X a) { return squeeze(unsqueeze(a, 0), 0); }},
           {"expand",
            [](X a) {
              return expand(a, {2, -1, -1});
            }},
           {"transpose", [](X a) { return a.t(); }},
           {"permute",
            [](X a) {
              return permute(unsqueeze(a, 0), {2, 0, 1});
            }},
           {"index",
            [](X a) {
              return a.index({Slice{.step = 2}, Slice{.step = 3}});
            }},
           {"slice", [](X a) { return slice(a, 1, {.step = 2}); }},
           {"narrow", [](X a) { return narrow(a, 0, 0, (a.size(0) + 1) / 2); }},
           {"select", [](X a) { return select(a, 0, 0); }},
           {"index_select",
            [](X a) { return index_select(a, 0, first_and_last(a.size(0), a.device())); }},
           {"cat",
            [](X a) {
              return cat({a, square(a)}, 1);
            }},
           {"stack",
            [](X a) {
              return stack({a, square(a)});
            }},
           {"block_diag",
            [](X a) {
              return block_diag({a, square(a)});
            }},
           {"to_sparse", [](X a) { return positive(a).to_sparse_csc(); }},
           {"with_values", [](X a) { return positive(a); }},
           {"sparse_mask",
            [](X a) { return a.sparse_mask(ones_like(a).get_data().to_sparse_csc()); }},
           {"as_masked_tensor",
            [](X a) { return masked::as_masked_tensor(a, tril(ones_like(a, {boolean}))); }}}) {
    cases.add(name, every_layout(), call);
  }
  const Layouts masked{"masked", "masked-csr"};
  cases.add("to_tensor", masked, [](X a) { return a.to_tensor(0); });
  cases.add("forward_fill", masked, [](X a) { return forward_fill(a, 0); });
  cases.add("index_put_", {"strided", "masked"}, {Operand::Row},
            [](In in) { return in[0].clone().index_put_({0}, in[1]); });
  cases.add("sparse_csr_tensor", {"csr"}, [](X a) {
    return sparse_csr_tensor(a.crow_indices(), a.col_indices(), a.values(), a.shape());
  });
}

void add_positions(Cases& cases) {
  const auto rows = [](X a) { return first_and_last(a.size(0), a.device()); };
  const auto three_rows = [=](X a) { return expand(unsqueeze(rows(a), 1), {3, a.size(1)}); };
  cases.add("gather", every_layout(), [=](X a) { return gather(a, 0, three_rows(a)); });
  cases.add("index/arrays", every_layout(), [=](X a) {
    return index(a, {rows(a), first_and_last(a.size(1), a.device())});
  });
  cases.add("flip", every_layout(), [](X a) { return flip(a, 0); });
  cases.add("roll", every_layout(), [](X a) { return roll(a, 1, 0); });
  cases.add("repeat", every_layout(), [](X a) { return repeat(a, {1, 2}); });
  cases.add("pad", every_layout(), [](X a) { return pad(a, {1, 2}); });
  cases.add("repeat_interleave", every_layout(), [](X a) { return repeat_interleave(a, 2, 0); });
  cases.add("sort", {"strided", "masked"}, [](X a) { return sort(a).values; });
  cases.add("index_add", {"strided"},
            [=](X a) { return index_add(a, 0, rows(a), sin(index_select(a, 0, rows(a)))); });
  cases.add("scatter_reduce", {"strided"}, [=](X a) {
    return scatter_reduce(a, 0, three_rows(a), cos(index_select(a, 0, rows(a))),
                          ScatterReduce::Prod);
  });
  cases.add("einsum", {"strided"}, {Operand::Thin, Operand::Tall},
            [](In in) { return einsum("ij,jk,ik->k", in); });
  cases.add("topk", {"strided", "masked"}, [](X a) { return topk(a, 1).values; });
  const auto source = [=](X a) { return sin(index_select(a, 0, rows(a))); };
  cases.add("scatter", {"strided"}, [=](X a) { return scatter(a, 0, three_rows(a), source(a)); });
  cases.add("scatter_add", {"strided"},
            [=](X a) { return scatter_add(a, 0, three_rows(a), source(a)); });
  cases.add("index_put", {"strided"}, [=](X a) { return index_put(a, {rows(a)}, source(a)); });
  cases.add("bincount", {"strided"},
            [=](X a) { return bincount(flatten(three_rows(a)), flatten(source(a))); });
  cases.add("split", every_layout(), [](X a) { return split(a, (a.size(0) + 1) / 2).back(); });
  cases.add("chunk", every_layout(), [](X a) { return chunk(a, 2, 1).back(); });
  cases.add("unbind", every_layout(), [](X a) { return unbind(stack({a, square(a)})).back(); });
  cases.jump_from_order(2, {"sort", "topk"});
}

}  // namespace sievegrad::cli::builtin
