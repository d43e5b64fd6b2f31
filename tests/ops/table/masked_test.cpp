// Every operation of the table, on masked inputs.

#include <cstring>
#include <random>
#include <ranges>

#include "inputs.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// Hides about a third of what `x` stores, but never the first entry.
Tensor with_holes(const Tensor& x, std::mt19937& random) {
  std::vector<double> flags(x.nnz());
  for (std::size_t i = 0; i < flags.size(); ++i) flags[i] = i == 0 || random() % 3 != 0;
  return masked::as_masked_tensor(x, x.with_values(tensor(flags, on_device(boolean))));
}

/// The same masked tensor, with `junk` over and over under its mask.
Tensor hiding(const Tensor& x, const std::vector<double>& junk) {
  if (!x.is_masked()) return x;
  std::vector<double> numbers(x.nnz());
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = junk[i % junk.size()];
  const Tensor mask = x.get_mask();
  const Tensor values =
      where(mask.flat_values(), x.get_data().flat_values(), tensor(numbers, on_device(x.dtype())));
  return masked::as_masked_tensor(mask.with_values(values), mask);
}

Tensors each(const Tensors& tensors, const std::function<Tensor(const Tensor&)>& change) {
  Tensors changed(tensors.size());
  std::ranges::transform(tensors, changed.begin(), change);
  return changed;
}

Tensor as_leaf(const Tensor& x) { return x.detach().requires_grad_(); }

/// A seed that depends on the position alone.
Tensor weights_for(const Tensor& y) {
  return reshape(remainder(arange(y.numel(), on_device(y.dtype())), 3) + 1, y.shape());
}

Tensors gradients(const Tensors& outputs, const Tensors& leaves) {
  Tensors tracked;
  std::ranges::copy_if(outputs, std::back_inserter(tracked), &Tensor::requires_grad);
  Tensors grads = autograd::grad(
      tracked, leaves,
      {.grad_outputs = each(tracked, weights_for), .create_graph = true, .allow_unused = true});
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (!grads[i].defined()) grads[i] = zeros_like(leaves[i]);
  }
  return grads;
}

testing::AssertionResult same_bits(const Tensor& a, const Tensor& b) {
  const Parts left = to_parts(a.detach());
  const Parts right = to_parts(b.detach());
  bool same = left.tensors.size() == right.tensors.size();
  for (std::size_t i = 0; same && i < left.tensors.size(); ++i) {
    same = std::ranges::equal(
        left.tensors[i].to_vector(), right.tensors[i].to_vector(), [](double x, double y) {
          return std::bit_cast<std::uint64_t>(x) == std::bit_cast<std::uint64_t>(y);
        });
  }
  return same ? testing::AssertionSuccess() : testing::AssertionFailure() << a << "\n" << b;
}

class Masked : public testing::TestWithParam<OpCase> {
 protected:
  void SetUp() override {
    if (GetParam().takes_masks) return;
    std::mt19937 random(1);
    for_each_layout(GetParam().samples[0], float64, [&](const Tensors& inputs, PlainIn) {
      const Tensors masked = each(inputs, [&](const Tensor& x) { return with_holes(x, random); });
      EXPECT_REFUSES(LayoutError, "received a masked one", GetParam().call(masked));
    });
    GTEST_SKIP() << "It refuses masks.";
  }

  /// With all inputs masked, with those of a strided sample also in CSR, and with just one masked.
  static void for_each_masking(DType dtype, const std::function<void(const Tensors&)>& check) {
    std::mt19937 random(1);
    const auto holed = [&](const Tensor& x) { return with_holes(x, random); };
    for (const Sample& sample : GetParam().samples) {
      for_each_layout(sample, dtype, [&](const Tensors& inputs, PlainIn) {
        const Tensors all = each(inputs, holed);
        check(all);
        if (first_sparse(inputs).is_sparse()) return;
        const Tensors compressed =
            each(all, [](const Tensor& x) { return x.dim() < 2 ? x : x.to_sparse_csr(); });
        if (GetParam().takes_sparse_masks) {
          check(compressed);
        } else {
          EXPECT_REFUSES(LayoutError, "Call to_dense() first", GetParam().call(compressed));
        }
        for (std::size_t i = 0; inputs.size() > 1 && i < inputs.size(); ++i) {
          Tensors one = inputs;
          one[i] = all[i];
          check(one);
        }
      });
    }
  }

  /// The result, its gradients, and theirs.
  static Tensors everything(const Tensors& inputs) {
    const Tensors leaves = each(inputs, as_leaf);
    Tensors found{GetParam().call(leaves)};
    const Tensors first = gradients(found, leaves);
    for (const Tensors& grads : {first, gradients(first, leaves)}) {
      for (std::size_t i = 0; i < leaves.size(); ++i) {
        EXPECT_EQ(grads[i].is_masked(), leaves[i].is_masked());
        if (leaves[i].is_masked()) {
          EXPECT_TRUE(same_bits(grads[i].get_mask(), leaves[i].get_mask()));
        }
        found.push_back(grads[i]);
      }
    }
    return found;
  }
};

TEST_P(Masked, IgnoresWhatLiesUnderTheMask) {
  for_each_masking(float32, [](const Tensors& inputs) {
    const Tensors want = everything(inputs);
    for (const std::vector<double>& junk :
         {std::vector<double>{NAN}, {INFINITY, -INFINITY}, {0, -3e38, 0.7, NAN, 41}}) {
      const Tensors got =
          everything(each(inputs, [&](const Tensor& x) { return hiding(x, junk); }));
      for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(same_bits(got[i], want[i])) << i;
    }
  });
}

TEST_P(Masked, GivesTheSameInEveryLayout) {
  if (GetParam().depends_on_storage) GTEST_SKIP() << "It is defined on the stored entries.";
  for_each_masking(float64, [](const Tensors& inputs) {
    if (!first_sparse(inputs).is_sparse()) return;
    const Tensors got = everything(inputs);
    const Tensors want = everything(each(inputs, &Tensor::to_dense));
    for (std::size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(allclose(got[i], want[i], {.atol = 1e-10})) << got[i] << "\n" << want[i];
    }
  });
}

TEST_P(Masked, MatchesItsOracleWhenAllIsPresent) {
  for (const Sample& sample : GetParam().samples) {
    for_each_layout(sample, float64, [](const Tensors& inputs, PlainIn plain) {
      if (first_sparse(inputs).is_sparse()) return;
      const Tensor out = GetParam().call(
          each(inputs, [](const Tensor& x) { return masked::as_masked_tensor(x, x.get_mask()); }));
      EXPECT_TRUE(is_close(out.get_data(), strided_tensor(GetParam().oracle(plain), float64)));
    });
  }
}

TEST_P(Masked, PassesGradcheckToSecondOrder) {
  const auto function = [](const Tensors& in) { return Tensors{GetParam().call(in)}; };
  for_each_masking(float64, [&](const Tensors& inputs) {
    // The other layouts are compared with these two.
    const Layout layout = first_sparse(inputs).layout();
    if (layout != strided && layout != sparse_csr) return;
    const Tensors leaves = each(inputs, as_leaf);
    const Tensor out = GetParam().call(leaves);
    const auto has_entries = [](const Tensor& x) { return count(x).item() > 0 && x.nnz() > 0; };
    if (!out.requires_grad() || !has_entries(out) || std::ranges::none_of(inputs, has_entries))
      return;
    for (const auto check : {autograd::gradcheck, autograd::gradgradcheck}) {
      const auto report = check(function, leaves,
                                {.rtol = 1e-5, .raise_exception = false, .check_forward_ad = true});
      EXPECT_TRUE(report) << to_string(report);
    }
  });
}

/// `x` with absent NaN before and after it along `dim`, under a mask that is broadcast.
Tensor with_padding(const Tensor& x, std::int64_t dim, std::int64_t before, std::int64_t after) {
  Shape amounts(std::vector<std::int64_t>(2 * (x.dim() - dim), 0));
  amounts[amounts.size() - 2] = before;
  amounts.back() = after;
  Shape line(std::vector<std::int64_t>(x.dim(), 1));
  line[dim] = x.size(dim);
  return masked::as_masked_tensor(pad(x, amounts, {.value = NAN}),
                                  pad(ones(line, on_device(boolean)), amounts));
}

/// The present entries of the result in their order, and the gradients of a function of them.
Tensors present_results(const Tensor& y, const Tensors& leaves) {
  const Tensor present = index(flatten(y.get_data().to(float64)), {flatten(y.get_mask())});
  Tensors found = gradients({sin(present)}, leaves);
  found.push_back(present);
  return found;
}

TEST_P(Masked, GivesPaddedInputsWhatTheyGetAlone) {
  if (GetParam().lengths.empty()) GTEST_SKIP() << "It has no length that it keeps or reduces.";
  int checked = 0;
  for (const Sample& sample : GetParam().samples) {
    for_each_layout(sample, float64, [&](const Tensors& inputs, PlainIn) {
      const Tensors leaves = each(inputs, as_leaf);
      for (naive::Sizes dims : GetParam().lengths) {
        dims.resize(std::min(dims.size(), inputs.size()));
        const auto can_be_padded = [&](std::size_t i) {
          const Tensor& x = inputs[i];
          return !x.is_sparse() && x.numel() > 0 && x.dim() > std::max<std::int64_t>(dims[i], 1) &&
                 x.dim() == inputs[0].dim() && x.size(dims[i]) == inputs[0].size(dims[0]);
        };
        if (!std::ranges::all_of(std::views::iota(0U, dims.size()), can_be_padded)) continue;
        const Tensor alone = GetParam().call(leaves);
        // A position counts the padding that comes before it.
        const bool gives_positions = alone.dtype() == int64;
        if (gives_positions && dims[0] > 0) continue;
        for (const int before : {0, gives_positions ? 0 : 3}) {
          Tensors padded = leaves;
          for (std::size_t i = 0; i < dims.size(); ++i) {
            padded[i] = with_padding(leaves[i], dims[i], before, 3 - before);
          }
          const Tensors got = present_results(GetParam().call(padded), leaves);
          const Tensors want = present_results(GetParam().call(leaves), leaves);
          for (std::size_t i = 0; i < want.size(); ++i)
            EXPECT_TRUE(is_close(got[i], want[i], 1e-10));
          ++checked;
        }
      }
    });
  }
  if (checked == 0) GTEST_SKIP() << "No sample has strided inputs of one length.";
}

TEST_P(Masked, GivesTheSameForPackedRows) {
  for (const Sample& sample : GetParam().samples) {
    for_each_layout(sample, float64, [](const Tensors& inputs, PlainIn) {
      if (first_sparse(inputs).is_sparse() || inputs[0].dim() < 2) return;
      const Tensors leaves = each(inputs, as_leaf);
      std::vector<Tensors> found;
      for (const bool is_packed : {true, false}) {
        Tensors given = leaves;
        const Tensor& x = leaves[0];
        Shape column(std::vector<std::int64_t>(x.dim(), 1));
        column[0] = x.size(0);
        const Tensor rows = reshape(arange(x.size(0), on_device(int64)) != 1, column);
        given[0] = masked::as_masked_tensor(x, is_packed ? rows : expand(rows, x.shape()).clone());
        // A product gives packed rows on every device, and a copy keeps a whole mask.
        given[0] = is_packed ? matmul(given[0], eye(x.size(-1), on_device())) : given[0].clone();
        const Tensor y = GetParam().call(given);
        const Tensors first = gradients({y}, leaves);
        found.push_back(gradients(first, leaves));
        found.back().insert(found.back().end(), first.begin(), first.end());
        found.back().push_back(y);
      }
      for (std::size_t i = 0; i < found[0].size(); ++i) {
        EXPECT_TRUE(allclose(found[0][i], found[1][i], {.atol = 1e-10})) << found[0][i] << "\n"
                                                                         << found[1][i];
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Masked, testing::ValuesIn(all_cases()), case_name);

}  // namespace
}  // namespace sievegrad::test
