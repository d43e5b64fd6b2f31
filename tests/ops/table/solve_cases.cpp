#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;
using naive::Plain;
using naive::Sizes;

/// Large enough to make every sample's matrix diagonally dominant.
constexpr double shift = 32;

Tensor shifted(const Tensor& a) {
  const Tensor diagonal = sparse::eye(a.size(-1), sparse_csr, on_device(a.dtype())) * shift;
  return a.size(-1) == a.size(-2) ? a + diagonal : a;
}

/// Jacobi's iterations, on the entries of a + shift I that `keeps` lists.
Plain solved(const Plain& a, const Plain& b, double diagonal,
             const std::function<bool(Int, Int)>& keeps) {
  const Plain rest = naive::generate(
      a.shape, [&](const Sizes& at) { return keeps(at.end()[-2], at.back()) ? a(at) : 0; });
  Plain x = b;
  for (int round = 0; round < 60; ++round) {
    x = naive::zip(b, naive::matmul(rest, x),
                   [&](double given, double made) { return (given - made) / diagonal; });
  }
  return x;
}

const std::vector<Sample> systems{
    {stored({4, 4}), dense({4, 2})},    {stored({3, 3}, Fill::EmptyRows), dense({3})},
    {stored({2, 2, 2}), dense({2, 1})}, {stored({2, 2}), dense({3, 2, 1})},
    {stored({0, 0}), dense({0, 2})},    {dense({2, 2}), dense({2, 1})}};
const std::vector<ExpectedError> misfits{{"must be square", {stored({2, 3}), dense({2, 1})}},
                                         {"with 2 rows", {stored({2, 2}), dense({3, 1})}}};

OpCase general(const std::string& name, linalg::Method method, bool symmetric,
               linalg::Preconditioner preconditioner = linalg::Preconditioner::Jacobi) {
  return {.name = "linalg.solve/" + name,
          .call =
              [=](In in) {
                const bool mirrors =
                    symmetric && in[0].defined() && in[0].size(-1) == in[0].size(-2);
                return linalg::solve(
                    shifted(mirrors ? in[0] + transpose(in[0], -1, -2) : in[0]), in[1],
                    {.method = method, .tolerance = 1e-14, .preconditioner = preconditioner});
              },
          .oracle =
              [=](PlainIn in) {
                const Plain a = naive::generate(in[0].shape, [&](Sizes at) {
                  const double own = in[0](at);
                  std::swap(at.end()[-2], at.back());
                  return symmetric ? own + in[0](at) : own;
                });
                return solved(a, in[1], shift, [](Int, Int) { return true; });
              },
          .samples = systems,
          .errors = misfits,
          .cpu_only = method == linalg::Method::Lu || method == linalg::Method::Cholesky,
          .takes_masks = false};
}

OpCase triangular(bool upper, bool unit) {
  return {.name = std::string("linalg.solve_triangular/") + (upper ? "upper" : "lower") +
                  (unit ? "_unit" : ""),
          .call =
              [=](In in) {
                return linalg::solve_triangular(unit ? in[0] / 4 : shifted(in[0]), in[1],
                                                {.upper = upper, .unitriangular = unit});
              },
          .oracle =
              [=](PlainIn in) {
                return solved(naive::map(in[0], [=](double x) { return unit ? x / 4 : x; }), in[1],
                              unit ? 1 : shift,
                              [=](Int i, Int j) { return i == j ? !unit : (i < j) == upper; });
              },
          .samples = systems,
          .errors = misfits,
          .takes_masks = false};
}

OpCase small_matrices(const std::string& name, const std::function<Tensor(const Tensor&)>& call,
                      const std::function<Plain(PlainIn)>& oracle) {
  return {
      .name = name,
      .call = [call](In in) { return call(in[0]); },
      .oracle = oracle,
      .samples = {{dense({2, 3, 3})}},
      .errors = {{"must be square", {dense({2, 3})}}, {"Call to_dense() first", {stored({4, 4})}}},
      .takes_masks = false};
}

Plain inverses(PlainIn in) {
  const Plain identity =
      naive::generate(in[0].shape, [](const Sizes& at) { return at[1] == at[2]; });
  return solved(in[0], identity, shift, [](Int, Int) { return true; });
}

/// Of a + shift I, by the series of log(1 + x) on the traces of the powers of a / shift.
Plain log_determinants(PlainIn in) {
  const Plain step = naive::map(in[0], [](double x) { return -x / shift; });
  const Int side = step.shape.back();
  std::vector<Plain> powers{step};
  while (powers.size() < 30) powers.push_back(naive::matmul(powers.back(), step));
  return naive::generate(Sizes(step.shape.begin(), step.shape.end() - 2), [&](Sizes at) {
    double total = static_cast<double>(side) * std::log(shift);
    at.resize(step.shape.size());
    for (Int i = 0; i < side; ++i) {
      at.end()[-2] = at.back() = i;
      for (std::size_t k = 0; k < powers.size(); ++k)
        total -= powers[k](at) / static_cast<double>(k + 1);
    }
    return total;
  });
}

/// The inverse of a + shift I times that matrix, entry by entry, in which stored zeros drop out.
Plain weighted_inverses(PlainIn in) {
  const Plain identity =
      naive::generate(in[0].shape, [](const Sizes& at) { return at.end()[-2] == at.back(); });
  return naive::zip(
      solved(in[0], identity, shift, [](Int, Int) { return true; }),
      naive::zip(in[0], identity, [](double x, double one) { return x + shift * one; }),
      std::multiplies());
}

OpCase from_factors(const std::string& name, const std::function<Tensor(const Tensor&)>& call,
                    const std::function<Plain(PlainIn)>& oracle, bool is_sparse = true) {
  OpCase op{.name = name,
            .call = [call](In in) { return call(shifted(in[0])); },
            .oracle = oracle,
            .samples = {{dense({2, 3, 3})}, {dense({5, 5})}, {dense({0, 0})}},
            .errors = {{"must be square", {dense({2, 3})}}},
            .cpu_only = is_sparse,
            .takes_masks = false};
  if (is_sparse) op.samples = {{stored({4, 4})}, {stored({2, 2, 2})}, {stored({0, 0})}};
  return op;
}

/// By the rule of Sarrus.
Plain determinants(PlainIn in) {
  return naive::generate({2}, [&](const Sizes& item) {
    const auto at = [&](Int row, Int column) { return in[0]({item[0], row, column % 3}); };
    double total = 0;
    for (Int j = 0; j < 3; ++j)
      total += at(0, j) * (at(1, j + 1) * at(2, j + 2) - at(1, j + 2) * at(2, j + 1));
    return total;
  });
}

/// The value times the vector's squares, of a + a^T + shift e e^T for the first unit vector e.
OpCase largest_eigenpair() {
  const auto call = [](In in) {
    Tensor a = in[0];
    if (a.size(0) == a.size(1)) {
      const Tensor first = eye(a.size(0), on_device(a.dtype())).index({Slice{.stop = 1}});
      a = a + transpose(a, 0, 1) + (first * transpose(first, 0, 1) * shift).to_sparse_csr();
    }
    const auto [values, vectors] = linalg::eigsh(a, 1, {}, linalg::Which::LargestAlgebraic);
    return values * square(vectors);
  };
  const auto power_method = [](PlainIn in) {
    const Plain a = naive::generate(in[0].shape, [&](const Sizes& at) {
      return in[0](at) + in[0]({at[1], at[0]}) + (at[0] + at[1] == 0 ? shift : 0);
    });
    const Int side = a.shape[0];
    Plain x = naive::generate({side, 1}, [](const Sizes&) { return 1.0; });
    double length = 0;
    for (int round = 0; round < 60; ++round) {
      x = naive::matmul(a, x);
      length = 0;
      for (Int i = 0; i < side; ++i) length = std::hypot(length, x({i, 0}));
      x = naive::map(x, [=](double entry) { return entry / length; });
    }
    return naive::map(x, [=](double entry) { return length * entry * entry; });
  };
  return {.name = "linalg.eigsh",
          .call = call,
          .oracle = power_method,
          .samples = {{stored({4, 4})}, {dense({3, 3})}},
          .errors = {{"must be square", {stored({2, 3})}}},
          .cpu_only = true,
          .takes_masks = false};
}

}  // namespace

OpCases solve_cases() {
  using enum linalg::Method;
  // Iterations are slow in the emulator, and share everything but their loop with the others.
  const auto briefly = [](OpCase op) {
    op.samples = {{stored({2, 2}), dense({2, 1})}};
    return op;
  };
  const auto signed_log = [](const Tensor& a) {
    const linalg::SlogdetResult found = linalg::slogdet(a);
    return found.sign * found.logabsdet;
  };
  const auto weighted = [](const Tensor& a) {
    return (linalg::selected_inverse(a) * a).to_dense();
  };
  return {general("lu", Lu, false),
          general("cholesky", Cholesky, true),
          briefly(general("cg", Cg, true)),
          briefly(general("bicgstab", Bicgstab, false)),
          briefly(general("gmres_ilu", Gmres, false, linalg::Preconditioner::Ilu)),
          briefly(general("minres_amg", Minres, true, linalg::Preconditioner::Amg)),
          largest_eigenpair(),
          triangular(false, false),
          triangular(true, true),
          from_factors("logdet/sparse", logdet, log_determinants),
          from_factors("logdet/strided", logdet, log_determinants, false),
          from_factors("linalg.slogdet/sparse", signed_log, log_determinants),
          from_factors("linalg.slogdet/strided", signed_log, log_determinants, false),
          from_factors("linalg.selected_inverse/sparse", weighted, weighted_inverses),
          from_factors("linalg.selected_inverse/strided", weighted, weighted_inverses, false),
          small_matrices("linalg.det", linalg::det, determinants),
          small_matrices(
              "linalg.inv", [](const Tensor& a) { return linalg::inv(shifted(a)); }, inverses)};
}

}  // namespace sievegrad::test
