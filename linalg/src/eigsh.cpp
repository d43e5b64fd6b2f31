// With K = V^T dV, the gradients are the symmetric parts of
//
//     dA = Y V^T,   dM = -(Y Lambda + V K / 2) V^T,   where Y = V C - X.
//
// C has the values' gradient on its diagonal, and (K_ij - K_ji) / 2 (lambda_j - lambda_i) beside
// it. X accounts for the eigenvectors that were not computed, by one solve for each column.
//
// Within a repeated eigenvalue C is 0 / 0. Its limit is 0 for a loss that reads the span of the
// vectors and a symmetric function of the values. For V f(w) V^T the limit needs f', which the
// incoming gradients do not hold. That case shows as slopes that differ, and is refused.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

#include "eigenproblem.h"
#include "elimination.h"

namespace sievegrad::detail {
namespace {

Array matrix_product(const Array& a, const Array& b) {
  const auto batched = [](const Array& x) { return prim::reshape(x, {1, x.size(0), x.size(1)}); };
  return prim::reshape(prim::gemm(batched(a), batched(b)), {a.size(0), b.size(1)});
}

/// The symmetric part of u v^T, on the pattern.
Array symmetric_outer(const Pattern& pattern, const Array& u, const Array& v) {
  return (prim::sddmm(pattern, u, v) + prim::sddmm(pattern, v, u)) * 0.5;
}

/// What both primitives know of the problem. `solved` is null where there is nothing to compute.
struct EigenAttributes {
  std::shared_ptr<const Eigenproblem> solved;
  Pattern a_pattern;
  Pattern m_pattern;
};

/// Each column solves [A - lambda M, M V; V^T M, 0] [x; V^T g] = [g; 0], a symmetric system.
template <Unsolvable Policy>
struct SolveOutside {
  EigenAttributes problem;

  static std::string_view name() { return "linalg.eigsh"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& /*a*/, const Array& /*m*/, const Array& /*values*/,
            const Array& /*vectors*/, const Array& g) const {
    return problem.solved ? problem.solved->solve_outside(g, Policy) : compute::clone(g);
  }
  static Saved<6> save(const Array& a, const Array& m, const Array& values, const Array& vectors,
                       const Array& g, const Array& x) {
    return {a, m, values, vectors, g, x};
  }
  Grads vjp(const Array& dx, const Needs& needs, const Array& a, const Array& m,
            const Array& values, const Array& vectors, const Array& g, const Array& x) const {
    const auto weighted = [&](const Array& u) {
      if (!m.defined()) return u;
      const Pattern& pattern = problem.m_pattern;
      return (prim::spmm(pattern, m, u) + prim::spmm(pattern.transposed(), m, u)) * 0.5;
    };
    // This is a vector's tangent, which forward mode computes even if only the values are used.
    const Array y = apply(SolveOutside<Unsolvable::GivesNan>{problem}, a, m, values, vectors, dx);
    const Array x_multipliers = matrix_product(prim::transpose(vectors), g);
    const Array y_multipliers = matrix_product(prim::transpose(vectors), dx);
    const Array crossed = matrix_product(y, prim::transpose(x_multipliers)) +
                          matrix_product(x, prim::transpose(y_multipliers));
    Grads grads(5);
    if (needs[0]) grads[0] = -symmetric_outer(problem.a_pattern, y, x);
    if (needs[1]) {
      grads[1] = symmetric_outer(problem.m_pattern, y * values, x) -
                 symmetric_outer(problem.m_pattern, crossed, vectors);
    }
    if (needs[2]) grads[2] = prim::reshape(prim::sum(y * weighted(x), 0), values.shape());
    if (needs[3]) grads[3] = -weighted(crossed);
    if (needs[4]) grads[4] = y;
    return grads;
  }
};

/// The identity, with a derivative of NaN in the flagged columns.
struct UndefinedTangents {
  static std::string_view name() { return "linalg.eigsh"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Array run(const Array& x, const Array& /*flags*/) { return compute::clone(x); }
  static Saved<1> save(const Array& /*x*/, const Array& flags, const Array& /*result*/) {
    return {flags};
  }
  static Grads vjp(const Array& g, const Needs& /*needs*/, const Array& flags) {
    Grads grads(2);
    grads[0] = prim::where(flags, NAN, g);
    return grads;
  }
};

struct Eigsh {
  EigenAttributes problem;
  Int k;
  DType dtype;  ///< In which the loss sees the results.

  static std::string_view name() { return "linalg.eigsh"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 2> run(const Array& a, const Array& /*m*/) const {
    if (problem.solved) return {problem.solved->values(), problem.solved->vectors()};
    return {compute::empty(k, float64, a.device()),
            compute::empty({problem.a_pattern.rows(), k}, float64, a.device())};
  }
  static Saved<4> save(const Array& a, const Array& m, const Array& values, const Array& vectors) {
    return {a, m, values, vectors};
  }

  Grads vjp(const Array& dvalues, const Array& dvectors, const Needs& needs, const Array& a,
            const Array& m, const Array& values, const Array& vectors) const {
    Array y = dvalues.defined() ? vectors * dvalues : Array();
    Array overlaps;
    if (dvectors.defined()) {
      const Array pulls = is_differentiated(dvectors)
                              ? apply(UndefinedTangents{}, dvectors, close_values(values.device()))
                              : dvectors;
      overlaps = matrix_product(prim::transpose(vectors), pulls);
      const Array turns = turning_pairs(dvalues, dvectors, overlaps, values, vectors);
      const Array gaps = prim::where(turns, values - prim::reshape(values, {k, 1}), INFINITY);
      const Array of_vectors =
          matrix_product(vectors, (overlaps - prim::transpose(overlaps)) / gaps * 0.5) -
          apply(SolveOutside<Unsolvable::Raises>{problem}, a, m, values, vectors, pulls);
      y = y.defined() ? y + of_vectors : of_vectors;
    }
    Grads grads(2);
    if (!y.defined()) return grads;
    if (needs[0]) grads[0] = symmetric_outer(problem.a_pattern, y, vectors);
    if (needs[1]) {
      y = y * values;
      if (overlaps.defined()) y = y + matrix_product(vectors, overlaps) * 0.5;
      grads[1] = -symmetric_outer(problem.m_pattern, y, vectors);
    }
    return grads;
  }

  /// [k] flags of the values that lie too close to another for their vectors to have tangents.
  Array close_values(Device device) const {
    if (!problem.solved) return compute::empty(k, boolean, device);
    std::vector<std::uint8_t> flags(k);
    for (Int i = 0; i < k; ++i) {
      for (Int j = i + 1; j < k; ++j) {
        if (problem.solved->are_close(i, j, epsilon_of(dtype))) flags[i] = flags[j] = 1;
      }
    }
    return compute::from_host(flags.data(), k, boolean, cpu);
  }

  /// [k, k] flags of the pairs of vectors whose rotation into each other adds to the gradient. A
  /// close pair that the loss treats alike would only add its rounding, divided by nearly zero.
  Array turning_pairs(const Array& dvalues, const Array& dvectors, const Array& overlaps,
                      const Array& values, const Array& vectors) const {
    if (!problem.solved) return compute::empty({k, k}, boolean, vectors.device());
    const double epsilon = epsilon_of(dtype);
    const double alike = std::max(1e-6, 2 * std::sqrt(epsilon));
    const auto norms = [](const Array& x) {
      return listed_on_host(compute::unary(UnaryOp::Sqrt, prim::sum(x.alias() * x.alias(), 0)));
    };
    const std::vector<double> pulls = norms(dvectors);
    const std::vector<double> lengths = norms(vectors);
    const std::vector<double> products = listed_on_host(overlaps);
    const std::vector<double> lambda = listed_on_host(values);
    const auto slopes = dvalues.defined() ? listed_on_host(dvalues) : std::vector<double>(k);
    const double steepest = std::max(std::ranges::max(slopes), -std::ranges::min(slopes));

    const auto turns = [&](Int i, Int j) {
      if (!problem.solved->are_close(i, j, epsilon)) return true;
      const double size = pulls[i] * lengths[j] + pulls[j] * lengths[i];
      if (size == 0) return false;
      // Differentiated gradients carry NaN into the next derivative. Constant ones would not.
      if (is_differentiated(vectors) && !is_differentiated(dvectors))
        refuse(i, j, "their vectors have no second derivative");
      if (std::abs(products[i * k + j] - products[j * k + i]) > alike * size) {
        if (!problem.solved->are_repeated(i, j)) return true;
        refuse(i, j, "a loss must not depend on the choice of their vectors");
      }
      // Equal values leave no excuse for unequal slopes, however steep another one is.
      const double slack = lambda[i] == lambda[j]
                               ? alike * std::abs(slopes[i]) + 16 * epsilon * steepest
                               : alike * steepest;
      if (std::abs(slopes[i] - slopes[j]) > slack) {
        refuse(i, j,
               "the gradient of a loss that pairs each with its vector, as V f(w) V^T and second "
               "derivatives do, does not follow from the eigenpairs'");
      }
      return false;
    };
    std::vector<std::uint8_t> flags(k * k);
    for (Int i = 0; i < k; ++i) {
      for (Int j = i + 1; j < k; ++j) flags[i * k + j] = flags[j * k + i] = turns(i, j) ? 1 : 0;
    }
    return compute::from_host(flags.data(), {k, k}, boolean, cpu);
  }

  [[noreturn]] static void refuse(Int i, Int j, std::string_view consequence) {
    fail<linalg::LinAlgError>(
        "eigenvalues {} and {} are equal, so {}. Part them by adding a small diagonal of distinct "
        "numbers.",
        i, j, consequence);
  }
};

/// A matrix in any layout, as plain CSR or CSC in float64.
struct EigenOperand {
  EigenOperand(const Tensor& given, std::string_view name) {
    check_floating(given);
    require_unmasked(given);
    if (given.dim() != 2 || given.size(0) != given.size(1))
      fail<ShapeError>("{} has shape {}, but must be square, and not a batch.", name,
                       given.shape());
    const Tensor stored =
        given.is_sparse() ? given : assemble(entries_of(given), {sparse_csr, given.shape()});
    const MatrixPlan plan = matrix_plan(pattern_of(stored));
    pattern = plan.matrix;
    values = prim::cast(matrix_values(plan, stored), float64);
  }
  EigenOperand() = default;

  /// Of the matrix or its transpose, which have the same symmetric part.
  CsrMatrix rows() const {
    return csr_matrix(pattern.by_column() ? pattern.transposed() : pattern, values);
  }

  Pattern pattern;
  Array values;
};

Prediction eigsh_shapes(ShapeQuery& query) {
  const Prediction count = known(query.step.sizes("k"));
  return query.result == 0 ? count : known(query.shape(), 1) + count;
}

}  // namespace

template <>
std::vector<std::string_view> choices_of<linalg::Which>() {
  return {"SA", "LA"};
}

}  // namespace sievegrad::detail

namespace sievegrad::linalg {

using namespace detail;

constexpr const char* eigsh_doc =
    R"doc(Finds the k smallest or largest eigenpairs of A v = lambda M v, on the CPU.

Args:
    A: One symmetric matrix, in any layout. It may be singular or indefinite.
    k: How many pairs to find, from 0 to the number of rows.
    M: A symmetric positive definite matrix, in any layout. The default is the identity.
    which: "SA" for the smallest eigenvalues, or "LA" for the largest.

Returns:
    (values, vectors). The values ascend. The vectors are the columns of an [n, k] matrix V
    with V^T M V = I. Both are differentiable in A and M, with symmetric gradients. Those of
    the values cost next to nothing, and those of the vectors about one forward pass.

Raises:
    LinAlgError: A pair cannot be resolved, or an entry differs from its mirror image by
        0.1 % of their rows' size. Below that, the symmetric part is used.
    DeviceError: A matrix is on a GPU.

Note:
    It finds a shift beyond that end of the spectrum, factorises the shifted matrix by
    Cholesky, and runs Spectra's Lanczos method on the inverse. So it needs the memory of
    those factors. If they would be costly, as for a random graph, and there is no M, it
    first tries Lanczos's method on A itself.

    Each pair's residual is checked against its own terms, |A| |v|, so a penalty or a tiny
    mass does not cost the other pairs their digits. If such an outlier is among the k, the
    shift moves past it, which takes further, slower factorisations.

    A repeated eigenvalue is found as often as it occurs, and its vectors are any
    orthonormal basis. Its derivatives depend on what the loss reads:

    - For a symmetric function of the values, and for the subspace, as in `V @ V.T`, the
      gradient is exact.
    - If the loss pairs each value with its vector, as `V * f(values) @ V.T` does, backward
      raises `LinAlgError`, since the eigenpairs' gradients do not determine the answer. Add
      a small diagonal of distinct numbers.
    - It also raises if the loss depends on the basis, or uses the vectors when k leaves out
      a copy.
    - A loss on the values alone, which treats the copies differently or misses one, gets
      the gradient in the returned basis. That is a subgradient, as at a tie of `amax`.
    - A second derivative is exact for the sum of the values. Others raise `LinAlgError`, or
      give NaN through those vectors.
    - In forward mode, the values get the tangents of the returned basis, whose sum is
      exact. Those vectors get NaN.

Example:
    >>> A = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (5, 5))
    >>> values, vectors = sg.linalg.eigsh(A, 2)
    >>> [round(x, 3) for x in values.tolist()], vectors.shape
    ([0.268, 1.0], (5, 2)))doc";
const Operation eigsh_op(eigsh, "linalg.eigsh(A, k, M=None, *, which='SA')", eigsh_doc,
                         eigsh_shapes, Precision::Float32, in::Linalg);
EigshResult eigsh(const Tensor& a, std::int64_t k, const Tensor& m, Which which) {
  return eigsh_op.call(a, k, m, which, [&] {
    const EigenOperand stiffness(a, "A");
    const EigenOperand mass = m.defined() ? EigenOperand(m, "M") : EigenOperand();
    if (m.defined()) {
      check_same_dtype(a, m);
      if (m.shape() != a.shape())
        fail<ShapeError>("M has shape {}, but must have A's, {}.", m.shape(), a.shape());
    }
    if (k < 0 || k > a.size(0))
      fail<ValueError>("k is {}, but must be from 0 to the matrix's {} rows.", k, a.size(0));
    if (!a.device().is_cpu() && !a.device().is_meta())
      fail<DeviceError>("its factorisations run on the CPU. Move the matrices there.");

    EigenAttributes problem{nullptr, stiffness.pattern, mass.pattern};
    if (k > 0 && a.device().is_cpu()) {
      problem.solved = std::make_shared<const Eigenproblem>(
          stiffness.rows(), m.defined() ? std::optional(mass.rows()) : std::nullopt, k, which);
    }
    const auto [values, vectors] =
        apply(Eigsh{problem, k, a.dtype()}, stiffness.values, mass.values);
    return EigshResult{wrap(prim::cast(values, a.dtype())), wrap(prim::cast(vectors, a.dtype()))};
  });
}

}  // namespace sievegrad::linalg
