#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>

#include <cctype>
#include <cmath>
#include <map>

namespace sievegrad {

using namespace detail;

namespace {

/// One character for each dimension. Those under an ellipsis are counted from its end, from 1 on.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels parse(std::string text, const std::function<Int(Int)>& ellipsis_length) {
  const std::size_t at = text.find("...");
  if (at != std::string::npos) text.erase(at, 3);
  for (const unsigned char label : text) {
    if (label > 'z' || std::isalpha(label) == 0) {
      fail<ValueError>("the equation takes letters, one ... for each tensor, commas and one ->.");
    }
  }
  const Int length = at == std::string::npos ? 0 : ellipsis_length(std::ssize(text));
  for (Int i = 1; i <= length; ++i) text.insert(at, 1, static_cast<char>(i));
  return text;
}

struct Term {
  Tensor x;
  Labels labels;

  Int size_of(char label) const { return x.size(static_cast<Int>(labels.find(label))); }

  Tensor arranged(const Labels& order) const {
    Dims dims;
    for (const char label : order) dims.push_back(static_cast<Int>(labels.find(label)));
    return permute(x, dims);
  }

  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(size_of(label));
    return shape;
  }

  /// A repeated label takes the diagonal.
  void merge_repeats() {
    for (std::size_t i = 0; i < labels.size();) {
      const std::size_t j = labels.find(labels[i], i + 1);
      if (j == Labels::npos) {
        ++i;
        continue;
      }
      const char label = labels[i];
      x = diagonal(x, 0, static_cast<Int>(i), static_cast<Int>(j));
      labels.erase(j, 1).erase(i, 1) += label;
    }
  }

  void sum_all_but(const Labels& needed) {
    Dims dims;
    for (Int d = 0; d < x.dim(); ++d) {
      if (!has(needed, labels[d])) dims.push_back(d);
    }
    if (!dims.empty()) x = sum(x, dims);
    std::erase_if(labels, [&](char label) { return !has(needed, label); });
  }
};

/// One batched product, summed over the shared labels that are not `needed`.
Term contracted(Term a, Term b, const Labels& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const DType dtype = promote_types(a.x.dtype(), b.x.dtype());  // Sums of integers are int64.
  a.x = a.x.to(dtype);
  b.x = b.x.to(dtype);
  Labels batch, left, inner, right;
  for (const char label : a.labels) {
    (!has(b.labels, label) ? left : has(needed, label) ? batch : inner) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(right),
                       [&](char c) { return !has(a.labels, c); });
  const auto as_matrices = [&](const Term& term, const Labels& rows, const Labels& columns) {
    return reshape(term.arranged(batch + rows + columns),
                   {checked_numel(term.sizes(batch)), checked_numel(term.sizes(rows)),
                    checked_numel(term.sizes(columns))});
  };
  const Tensor first = as_matrices(a, left, inner);
  const Tensor second = as_matrices(b, inner, right);
  const Tensor product = inner.empty() ? first * second : bmm(first, second);
  return {reshape(product, joined(a.sizes(batch + left), b.sizes(right))), batch + left + right};
}

class Contraction {
 public:
  Contraction(std::string equation, const std::vector<Tensor>& operands) {
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    std::string inputs = equation.substr(0, arrow) + ',';
    if (std::ranges::count(inputs, ',') != std::ssize(operands)) {
      fail<ValueError>("'{}' does not describe {} tensors.", equation, operands.size());
    }
    for (const Tensor& x : operands) {
      require_strided(x);
      check_same_dtype(operands[0], x);
      add(x, inputs.substr(0, inputs.find(',')));
      inputs.erase(0, inputs.find(',') + 1);
    }
    const auto under_ellipsis =
        std::ranges::count_if(sizes_, [](auto entry) { return entry.first < 'A'; });
    result_ = parse(arrow == std::string::npos ? "..." + used_once() : equation.substr(arrow + 2),
                    [&](Int) { return under_ellipsis; });
    for (const char label : result_) {
      if (!sizes_.contains(label) || std::ranges::count(result_, label) > 1) {
        fail<ValueError>("the result names {} twice, or no tensor has it.", label);
      }
    }
  }

  Tensor run() {
    for (Term& term : terms_) {
      Shape shape;
      for (const char label : term.labels) shape.push_back(sizes_[label]);
      term.x = expand(term.x, shape);
      term.merge_repeats();
    }
    while (terms_.size() > 1) contract_cheapest_pair();
    terms_[0].sum_all_but(result_);
    return terms_[0].arranged(result_);
  }

 private:
  void add(const Tensor& x, const std::string& text) {
    const Labels labels = parse(text, [&](Int named) { return x.dim() - named; });
    if (std::ssize(labels) != x.dim()) {
      fail<ShapeError>("'{}' does not describe the shape {}.", text, x.shape());
    }
    for (Int d = 0; d < x.dim(); ++d) {
      Int& size = sizes_.try_emplace(labels[d], 1).first->second;
      const bool differs_within = x.size(d) != x.size(static_cast<Int>(labels.find(labels[d])));
      if (differs_within || (size != 1 && x.size(d) != 1 && size != x.size(d))) {
        fail<ShapeError>("dimension {} of '{}' has size {}, but size {} elsewhere.", d, text,
                         x.size(d), size);
      }
      if (x.size(d) != 1) size = x.size(d);
    }
    terms_.push_back({x, labels});
  }

  Labels used_once() const {
    Labels all, once;
    for (const Term& term : terms_) all += term.labels;
    for (const auto& [label, size] : sizes_) {
      if (label >= 'A' && std::ranges::count(all, label) == 1) once += label;
    }
    return once;
  }

  Labels needed_beyond(std::size_t i, std::size_t j) const {
    Labels needed = result_;
    for (std::size_t k = 0; k < terms_.size(); ++k)
      needed += k == i || k == j ? "" : terms_[k].labels;
    return needed;
  }

  /// The pair whose product is smallest goes first.
  void contract_cheapest_pair() {
    std::tuple<double, std::size_t, std::size_t> best{HUGE_VAL, 0, 1};
    for (std::size_t j = 1; j < terms_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        const Labels own = terms_[i].labels + terms_[j].labels;
        const Labels needed = needed_beyond(i, j);
        double elements = 1;
        for (const auto& [label, size] : sizes_) {
          if (has(own, label) && has(needed, label)) elements *= static_cast<double>(size);
        }
        best = std::min(best, {elements, i, j});
      }
    }
    const auto [elements, i, j] = best;
    terms_[i] = contracted(terms_[i], terms_[j], needed_beyond(i, j));
    terms_.erase(terms_.begin() + static_cast<Int>(j));
  }

  std::vector<Term> terms_;
  std::map<char, Int> sizes_;
  Labels result_;
};

/// Only a sum over a label that two operands share is a matrix product. Rounding anything else,
/// such as the positions in "i,j->ij", would lose accuracy and gain no speed.
bool contracts_operands(std::span<const Value> arguments, std::size_t /*position*/) {
  const std::string_view equation = std::get<std::string>(arguments[0]);
  const std::size_t arrow = std::min(equation.find("->"), equation.size());
  const std::string_view inputs = equation.substr(0, arrow);
  return std::ranges::any_of(inputs, [&](char label) {
    return std::isalpha(static_cast<unsigned char>(label)) != 0 &&
           inputs.find(',', inputs.find(label)) < inputs.rfind(label) &&
           equation.find(label, arrow) == std::string_view::npos;
  });
}

}  // namespace

const Operation einsum_op(einsum, "einsum(equation, operands)",
                          "A sum of products of strided tensors in Einstein's notation.",
                          Precision::Lowered, contracts_operands, in::Private);
Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands) {
  return einsum_op.call(equation, operands, [&] {
    require_some(operands);
    return Contraction(equation, operands).run();
  });
}

}  // namespace sievegrad
