// Operations that take or give positions, on a first input of [2, 4].

#include <numeric>

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;
using X = const Tensor&;
using naive::Numbers;
using naive::Plain;
using naive::Sizes;

const Sample whole_matrix{dense({2, 4})};
const Sample stored_matrix{stored({2, 4})};
const ExpectedError sparse_refused{"Call to_dense() first", stored_matrix};

/// Its elements are those of the input at `sources`, or zero at -1.
OpCase moving(const std::string& name, const std::function<Tensor(X)>& call, const Sizes& shape,
              const Sizes& sources, Layout (*layout)(X)) {
  const auto oracle = [=](PlainIn in) {
    Plain out{shape, {}};
    for (const Int source : sources) out.numbers.push_back(source < 0 ? 0 : in[0].numbers[source]);
    return out;
  };
  return {name,  [call](In in) { return call(in[0]); }, oracle, {whole_matrix, stored_matrix}, {},
          layout};
}

Tensor targets() { return whole({{3, 0, 3}, {1, 1, 1}}); }
const Sizes flat_targets{3, 0, 3, 5, 5, 5};

/// `formula` takes what was at a position, and then what arrives there.
OpCase scattering(const std::string& name, const std::function<Tensor(X, X)>& call,
                  const std::function<double(const Numbers&)>& formula) {
  const auto oracle = [=](PlainIn in) {
    return naive::generate({2, 4}, [&](const Sizes& at) {
      Numbers terms{in[0](at)};
      for (std::size_t k = 0; k < flat_targets.size(); ++k) {
        if (flat_targets[k] == at[0] * 4 + at[1]) terms.push_back(in[1].numbers[k]);
      }
      return formula(terms);
    });
  };
  return {.name = name,
          .call = [call](In in) { return call(in[0], in[1]); },
          .oracle = oracle,
          .samples = {{dense({2, 4}), dense({2, 3})}},
          .errors = {{"is 3", {dense({2, 3}), dense({2, 3})}},
                     {"Call to_dense() first", {stored({2, 4}), dense({2, 3})}}},
          .takes_masks = false};
}

OpCase reducing(const std::string& name, ScatterReduce how,
                const std::function<double(const Numbers&)>& formula) {
  return scattering(
      "scatter_reduce/" + name,
      [=](X x, X source) { return scatter_reduce(x, 1, targets(), source, how); }, formula);
}

/// The first `count` of each row's descending order, or their positions.
Plain descending(const Plain& x, Int count, bool gives_positions) {
  return naive::generate({2, count}, [&](const Sizes& at) {
    Sizes order{0, 1, 2, 3};
    std::stable_sort(order.begin(), order.end(), [&](Int a, Int b) {
      return x({at[0], a}) > x({at[0], b});
    });
    return gives_positions ? static_cast<double>(order[at[1]]) : x({at[0], order[at[1]]});
  });
}

OpCase counting(const std::string& name, const std::function<Tensor(X)>& call,
                const std::function<Plain(const Plain&)>& oracle, bool takes_masks = false) {
  return {.name = name,
          .call = [call](In in) { return call(in[0]); },
          .oracle = [oracle](PlainIn in) { return oracle(in[0]); },
          .samples = {whole_matrix},
          .errors = {sparse_refused},
          .differentiable = false,
          .takes_masks = takes_masks};
}

double count_below(const Plain& x, double bound) {
  return static_cast<double>(
      std::ranges::count_if(x.numbers, [=](double value) { return value < bound; }));
}

OpCases moving_cases() {
  using namespace result;
  OpCases cases{
      moving(
          "gather", [](X x) { return gather(x, 1, targets()); }, {2, 3}, flat_targets,
          always_strided),
      moving(
          "index/arrays",
          [](X x) {
            return index(x, {whole({1, -2, 1}), whole({2, 3, 2})});
          },
          {3}, {6, 3, 6}, always_strided),
      moving(
          "index/mask",
          [](X x) {
            return index(x, {{}, whole({0, 1, 0, 1}).to(boolean)});
          },
          {2, 2}, {1, 3, 5, 7}, without_blocks),
      moving(
          "split", [](X x) { return split(x, 3, 1)[1]; }, {2, 1}, {3, 7}, without_blocks),
      moving(
          "chunk", [](X x) { return chunk(x, 4, 1)[2]; }, {2, 1}, {2, 6}, without_blocks),
      moving(
          "flip",
          [](X x) {
            return flip(x, {0, 1});
          },
          {2, 4}, {7, 6, 5, 4, 3, 2, 1, 0}, without_blocks),
      moving(
          "repeat_interleave",
          [](X x) {
            return repeat_interleave(x, whole({2, 0, 0, 1}), 1);
          },
          {2, 3}, {0, 0, 3, 4, 4, 7}, without_blocks),
      moving(
          "pad/reflect",
          [](X x) {
            return pad(x, {1, -2}, {PadMode::Reflect});
          },
          {2, 3}, {1, 0, 1, 5, 4, 5}, without_blocks),
      moving(
          "pad",
          [](X x) {
            return pad(x, {1, -2});
          },
          {2, 3}, {-1, 0, 1, -1, 4, 5}, without_blocks),
      moving(
          "unbind", [](X x) { return unbind(x, 1)[1]; }, {2}, {1, 5}, coo),
      moving(
          "roll", [](X x) { return roll(x, -5, 1); }, {2, 4}, {1, 2, 3, 0, 5, 6, 7, 4},
          without_blocks),
      moving(
          "repeat",
          [](X x) {
            return repeat(x, {1, 2});
          },
          {2, 8}, {0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7}, kept),
      moving(
          "nan_to_num", [](X x) { return nan_to_num(x); }, {2, 4}, {0, 1, 2, 3, 4, 5, 6, 7}, kept)};
  for (OpCase& op : cases) op.depends_on_storage = op.name == "pad";
  return cases;
}

OpCases scattering_cases() {
  using enum ScatterReduce;
  const auto last = [](const Numbers& terms) { return terms.back(); };
  const auto put = [](bool accumulate) {
    return [=](X x, X source) {
      return index_put(x, {whole({{0}, {1}}), targets()}, source, accumulate);
    };
  };
  return {
      scattering(
          "scatter", [](X x, X source) { return scatter(x, 1, targets(), source); }, last),
      scattering(
          "scatter_add", [](X x, X source) { return scatter_add(x, 1, targets(), source); },
          naive::sum),
      scattering("index_put", put(false), last),
      scattering("index_put/accumulate", put(true), naive::sum),
      reducing("mean", Mean, naive::mean),
      reducing("prod", Prod,
               [](const Numbers& t) {
                 return std::accumulate(t.begin(), t.end(), 1.0, std::multiplies());
               }),
      reducing("amax", Amax, [](const Numbers& t) { return std::ranges::max(t); }),
      reducing("amin", Amin, [](const Numbers& t) { return std::ranges::min(t); }),
      {.name = "index_add",
       .call =
           [](In in) {
             return index_add(in[0], 0, whole({1, 1}), in[1], 0.5);
           },
       .oracle =
           [](PlainIn in) {
             return naive::generate({2, 4}, [&](const Sizes& at) {
               return in[0](at) + (at[0] == 1 ? (in[1]({0, at[1]}) + in[1]({1, at[1]})) / 2 : 0);
             });
           },
       .samples = {{dense({2, 4}), dense({2, 4})}},
       .errors = {{"a source of shape [2, 4]", {dense({2, 4}), dense({2, 3})}},
                  {"Call to_dense() first", {stored({2, 4}), dense({2, 4})}}},
       .takes_masks = false},
      {.name = "bincount",
       .call =
           [](In in) {
             return bincount(whole({2, 0, 2}), in[0].clone(), 4);
           },
       .oracle =
           [](PlainIn in) {
             return Plain{{4}, {in[0]({1}), 0, in[0]({0}) + in[0]({2}), 0}};
           },
       .samples = {{dense({3})}, {stored({3})}},
       .errors = {{"weights as long", {dense({2})}}}}};
}

OpCases sorting_cases() {
  OpCase nonzeros = counting(
      "nonzero", nonzero,
      [](const Plain& x) {
        Plain out{{0, 2}, {}};
        for (Int k = 0; k < 8; ++k) {
          if (x.numbers[k] == 0) continue;
          const auto [row, column] = std::div(k, Int{4});
          out.numbers.insert(out.numbers.end(),
                             {static_cast<double>(row), static_cast<double>(column)});
          ++out.shape[0];
        }
        return out;
      },
      true);
  nonzeros.samples.push_back({stored({2, 4}, Fill::StoredZeros)});
  nonzeros.errors = {};
  OpCase positions = counting(
      "argsort", [](X x) { return argsort(x, 1, true); },
      [](const Plain& x) { return descending(x, 4, true); }, true);
  positions.takes_sparse_masks = false;
  OpCase infinities = counting(
      "isinf", [](X x) { return isinf(x); },
      [](const Plain& x) { return naive::map(x, [](double v) { return std::isinf(v); }); }, true);
  infinities.samples.push_back(stored_matrix);
  infinities.errors = {};
  infinities.layout = result::kept;
  const auto signs = [](X x) { return (x > 0).to(int64); };
  OpCase hot = counting(
      "one_hot", [=](X x) { return one_hot(signs(x), 2); },
      [](const Plain& x) {
        return naive::generate({2, 4, 2}, [&](const Sizes& at) {
          return (x({at[0], at[1]}) > 0) == (at[2] == 1);
        });
      });
  hot.takes_masks = true;
  hot.takes_sparse_masks = false;
  return {{.name = "sort",
           .call = [](In in) { return sort(in[0], 1, true).values; },
           .oracle = [](PlainIn in) { return descending(in[0], 4, false); },
           .samples = {whole_matrix},
           .errors = {sparse_refused},
           .takes_sparse_masks = false},
          {.name = "topk",
           .call = [](In in) { return topk(in[0], 3).values; },
           .oracle = [](PlainIn in) { return descending(in[0], 3, false); },
           .samples = {whole_matrix},
           .errors = {sparse_refused, {"cannot pick 3 of 2", {dense({2, 2})}}},
           .takes_sparse_masks = false},
          positions,
          nonzeros,
          infinities,
          hot,
          counting(
              "unique", [](X x) { return unique(x).inverse; },
              [](const Plain& x) {
                return naive::map(x, [&](double value) { return count_below(x, value); });
              }),
          counting(
              "searchsorted",
              [](X x) {
                return searchsorted(real({-1, 0, 1}), x);
              },
              [](const Plain& x) {
                return naive::map(x, [](double value) {
                  return count_below({{3}, {-1, 0, 1}}, value);
                });
              },
              true)};
}

}  // namespace

OpCases position_cases() {
  OpCases cases;
  for (const auto family : {moving_cases, scattering_cases, sorting_cases}) {
    for (OpCase& op : family()) cases.push_back(std::move(op));
  }
  cases.push_back({.name = "fill_diagonal_",
                   .call = [](In in) { return fill_diagonal_(in[0].clone(), 0); },
                   .oracle =
                       [](PlainIn in) {
                         return naive::generate(in[0].shape, [&](const naive::Sizes& at) {
                           return std::ranges::count(at, at[0]) == std::ssize(at) ? 0 : in[0](at);
                         });
                       },
                   .samples = {{dense({3, 2})}, {stored({4, 4})}},
                   .errors = {{"takes a matrix", {dense({3})}}},
                   .layout = result::kept});
  for (const char* name : {"bincount", "index/mask", "nonzero", "repeat_interleave", "unique"})
    std::ranges::find(cases, name, &OpCase::name)->shape_needs_values = true;
  return cases;
}

}  // namespace sievegrad::test
