// The dense factorisations, of 2 x 2 matrices and of thin and wide ones, which have closed forms.

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using naive::Plain;
using naive::Sizes;

/// The entries [[a, b], [b, c]] of an item after `made_definite`.
struct SymmetricPair {
  SymmetricPair(const Plain& x, std::int64_t item)
      : a(2 * x({item, 0, 0}) + 8),
        b(x({item, 0, 1}) + x({item, 1, 0})),
        c(2 * x({item, 1, 1}) + 32) {}

  double eigenvalue(std::int64_t which) const {
    return (a + c) / 2 + (which == 0 ? -1 : 1) * std::hypot((a - c) / 2, b);
  }

  double a, b, c;
};

/// Symmetric and positive definite, with eigenvalues that lie apart. What must be refused passes.
Tensor made_definite(const Tensor& x) {
  if (!x.defined() || x.is_sparse() || x.size(-1) != x.size(-2)) return x;
  return x + transpose(x, -1, -2) + tensor({{8, 0}, {0, 32}}, on_device(x.dtype()));
}

OpCase of_symmetric(const std::string& name, const std::function<Tensor(const Tensor&)>& call,
                    const Sizes& shape,
                    const std::function<double(const SymmetricPair&, const Sizes&)>& element) {
  return {
      .name = name,
      .call = [=](In in) { return call(made_definite(in[0])); },
      .oracle =
          [=](PlainIn in) {
            return naive::generate(shape, [&](const Sizes& at) {
              return element({in[0], at[0]}, at);
            });
          },
      .samples = {{dense({2, 2, 2})}},
      .errors = {{"must be square", {dense({2, 3})}}, {"Call to_dense() first", {stored({4, 4})}}},
      .cpu_only = true,
      .takes_masks = false};
}

/// The products that the signs cancel in: the first column of Q times the first row of R, which is
/// the matrix projected onto its first column.
OpCase first_projection(const std::string& name, linalg::QRMode mode,
                        const std::vector<Sample>& samples) {
  return {.name = name,
          .call =
              [=](In in) {
                const auto [q, r] = linalg::qr(in[0], mode);
                return narrow(q, 1, 0, 1) * narrow(r, 0, 0, 1);
              },
          .oracle =
              [](PlainIn in) {
                const Plain gram = naive::matmul(naive::permute(in[0], {1, 0}), in[0]);
                return naive::generate(in[0].shape, [&](const Sizes& at) {
                  return in[0]({at[0], 0}) * gram({0, at[1]}) / gram({0, 0});
                });
              },
          .samples = samples,
          .errors = {{"two dimensions", {dense({3})}}, {"Call to_dense() first", {stored({4, 4})}}},
          .cpu_only = true,
          .takes_masks = false};
}

}  // namespace

OpCases decomposition_cases() {
  using Given = const Tensor&;
  using Pair = const SymmetricPair&;
  const auto eigenvalue = [](Pair m, const Sizes& at) { return m.eigenvalue(at[1]); };
  return {
      of_symmetric(
          "linalg.cholesky", [](Given a) { return linalg::cholesky(a); }, {2, 2, 2},
          [](Pair m, const Sizes& at) {
            if (at[2] == 0) return (at[1] == 0 ? m.a : m.b) / std::sqrt(m.a);
            return at[1] == 0 ? 0 : std::sqrt(m.c - m.b * m.b / m.a);
          }),
      of_symmetric(
          "linalg.eigvalsh", [](Given a) { return linalg::eigvalsh(a, linalg::Triangle::Upper); },
          {2, 2}, eigenvalue),
      of_symmetric(
          "linalg.eigh/values", [](Given a) { return linalg::eigh(a).eigenvalues; }, {2, 2},
          eigenvalue),
      // The product of a vector's two entries does not depend on its sign.
      of_symmetric(
          "linalg.eigh/vectors", [](Given a) { return prod(linalg::eigh(a).eigenvectors, 1); },
          {2, 2},
          [](Pair m, const Sizes& at) {
            return m.b / (m.eigenvalue(at[1]) - m.eigenvalue(1 - at[1]));
          }),
      first_projection("linalg.qr", linalg::QRMode::Reduced, {{dense({3, 2})}, {dense({2, 3})}}),
      first_projection("linalg.qr/complete", linalg::QRMode::Complete, {{dense({2, 2})}})};
}

}  // namespace sievegrad::test
