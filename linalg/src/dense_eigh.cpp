// With A = V diag(w) V^T and S = V^T dV, the gradient is
//
//     dA = V (diag(dw) + F) V^T,   F[i, j] = (S[i, j] - S[j, i]) / (2 (w[j] - w[i])).
//
// Within a repeated eigenvalue F is 0 / 0. Its limit is 0 for a loss that reads the span of the
// vectors and a symmetric function of the values. For V f(w) V^T the limit needs f', which dw and
// dV do not hold. That case shows as a dw that differs within the repeated value, and is refused.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/decompositions.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/pattern/detail/searching.h>

#include <Eigen/Eigenvalues>
#include <cmath>

#include "dense_batch.h"
#include "generic_basis.h"

namespace sievegrad::detail {
namespace {

using SymmetricSolver = Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>;

/// Of the lower triangle of one item.
SymmetricSolver solved_item(const Array& matrices, Int item, Eigen::DecompositionOptions wanted) {
  const Eigen::MatrixXd lower = item_matrix(matrices, item).triangularView<Eigen::Lower>();
  if (!lower.allFinite())
    fail<linalg::LinAlgError>("{} holds NaN or infinity.", item_name(matrices, item));
  SymmetricSolver solver(lower, wanted);
  if (solver.info() != Eigen::Success) {
    fail<linalg::LinAlgError>("the iteration did not converge for {}. Scale its rows and columns.",
                              item_name(matrices, item));
  }
  return solver;
}

/// Gives the values as [items, 1, n], the vectors, and for each value the first that equals it.
struct DenseEigh {
  /// The relative error of the matrices' entries.
  double epsilon;

  static constexpr std::size_t auxiliary_outputs = 1;
  static std::string_view name() { return "eigh"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return reads_by_item(); }

  std::array<Array, 3> run(const Array& matrices) const {
    const Array given = compute::contiguous(matrices);
    const Int side = given.size(1);
    const Array values = compute::empty({given.size(0), 1, side}, float64, given.device());
    const Array vectors = compute::empty(given.shape(), float64, given.device());
    const Array leaders = compute::empty(values.shape(), int64, given.device());
    for_each_item(given, [&](Int item) {
      const SymmetricSolver solver = solved_item(given, item, Eigen::ComputeEigenvectors);
      const Eigen::VectorXd& w = solver.eigenvalues();
      item_matrix(values, item) = w.transpose();
      Eigen::Map<ItemMatrix> basis = item_matrix(vectors, item);
      basis = solver.eigenvectors();
      // Rounding, of the entries and in the iteration, parts equal values by up to this much.
      const double spread =
          (8 * epsilon + 4 * side * epsilon_of(float64)) * w.cwiseAbs().maxCoeff();
      for (Int first = 0, count = 1; first < side; first += count) {
        for (count = 1; first + count < side && w[first + count] - w[first] <= spread;) ++count;
        std::fill_n(leaders.view().as<Int>() + item * side + first, count, first);
        if (count > 1) make_generic(basis.middleCols(first, count));
      }
    });
    return {values, vectors, leaders};
  }

  static Saved<3> save(const Array& /*matrices*/, const Array& values, const Array& vectors,
                       const Array& leaders) {
    return {values, vectors, leaders};
  }

  Array vjp(const Array& dw, const Array& dv, const Array& w, const Array& v,
            const Array& leaders) const {
    Array left = dw.defined() ? v * dw : compute::zeros(v.shape(), float64, v.device());
    if (dv.defined()) {
      const Array are_equal = prim::compare(CompareOp::Equal, leaders, prim::transpose(leaders));
      const Array s = prim::gemm(prim::transpose(v), dv);
      check_symmetric_within(are_equal, s);
      if (dw.defined()) check_symmetric_within(are_equal, dw);
      const Array gaps = prim::where(are_equal, 1, 2 * (w - prim::transpose(w)));
      left = left + prim::gemm(v, prim::where(are_equal, 0, (s - prim::transpose(s)) / gaps));
    }
    return prim::gemm(left, prim::transpose(v));
  }

  /// Vectors that the direction turns within a repeated eigenvalue have no tangent, and get NaN.
  /// Those of the gradient rule would be finite, since it counts on seeing the loss.
  Arrays jvp(const Application& call, const Arrays& tangents, const Shape& batch) const {
    if (!batch.empty()) return {};
    const Array& w = call.outputs[0];
    const Array& v = call.outputs[1];
    const Array moved = prim::gemm((tangents[0] + prim::transpose(tangents[0])) / 2, v);
    const Array s = prim::gemm(prim::transpose(v), moved);
    const Array& leaders = call.saved[2];
    const Array are_equal = prim::compare(CompareOp::Equal, leaders, prim::transpose(leaders));
    const Array positions = compute::iota(v.size(1), v.device());
    const Array is_off_diagonal =
        prim::compare(CompareOp::NotEqual, positions, compute::reshape(positions, {v.size(1), 1}));
    const Array within =
        prim::where(both(is_off_diagonal, exceeds_rounding(s, s)), NAN, 0, float64);
    const Array turns = s / prim::where(are_equal, 1, w - prim::transpose(w));
    return {prim::sum(v * moved, 1), prim::gemm(v, prim::where(are_equal, within, turns))};
  }

 private:
  /// Whether each element of `x` is more than rounding beside the largest of `whole`.
  Array exceeds_rounding(const Array& x, const Array& whole) const {
    if (!has_values(x)) return compute::empty(x.shape(), boolean, x.device());
    const Array largest =
        compute::reduce(ReduceOp::Max, compute::unary(UnaryOp::Abs, whole), {1, 2});
    return prim::compare(CompareOp::Less, largest * std::sqrt(epsilon),
                         compute::unary(UnaryOp::Abs, x));
  }

  /// Refuses an `x` that differs from its transpose within a repeated eigenvalue.
  void check_symmetric_within(const Array& are_equal, const Array& x) const {
    if (!has_values(x)) return;
    const Array plain = x.alias();
    const Array differs = exceeds_rounding(plain - prim::transpose(plain), plain);
    if (first_true(both(are_equal, differs)) < 0) return;
    fail<linalg::LinAlgError>(
        "linalg.eigh: an eigenvalue is repeated, and the loss tells its eigenvectors apart or "
        "pairs them with its copies, as V f(w) V^T does. That gradient does not follow from the "
        "eigenpairs'. Part the eigenvalues by adding a small diagonal of distinct numbers.");
  }
};

/// A batch whose lower triangles are those to be read.
Array symmetric_batch(const Tensor& a, linalg::Triangle triangle) {
  const Array matrices = dense_batch(a, true, "find a few eigenpairs with eigsh");
  return triangle == linalg::Triangle::Lower ? matrices : prim::transpose(matrices);
}

std::array<Array, 3> dense_eigenpairs(const Array& matrices, DType dtype) {
  return apply(DenseEigh{epsilon_of(accumulation_dtype(dtype))}, matrices);
}

/// The values of `DenseEigh`, outside the graph.
Array eigenvalues_alone(const Array& matrices) {
  const Array given = compute::contiguous(matrices);
  Array values = compute::empty({given.size(0), 1, given.size(1)}, float64, given.device());
  for_each_item(given, [&](Int item) {
    item_matrix(values, item) =
        solved_item(given, item, Eigen::EigenvaluesOnly).eigenvalues().transpose();
  });
  return values;
}

Tensor unbatched_values(const Array& values, const Tensor& a) {
  return unbatched(prim::reshape(values, {values.size(0), values.size(2)}), a);
}

Prediction eigh_shape(ShapeQuery& query) {
  return known(query.shape(), 0, query.result == 0 ? 1 : 0);
}

}  // namespace

template <>
std::vector<std::string_view> choices_of<linalg::Triangle>() {
  return {"L", "U"};
}

}  // namespace sievegrad::detail

namespace sievegrad::linalg {

using namespace detail;

const Operation eigh_op(eigh, "linalg.eigh(A, UPLO='L')",
                        "(eigenvalues, eigenvectors) of each strided symmetric matrix.", eigh_shape,
                        Precision::Float32, in::Private);
EighResult eigh(const Tensor& a, Triangle triangle) {
  return eigh_op.call(a, triangle, [&]() -> EighResult {
    const auto [values, vectors, leaders] =
        dense_eigenpairs(symmetric_batch(a, triangle), a.dtype());
    return {unbatched_values(values, a), unbatched(vectors, a)};
  });
}

const Operation eigvalsh_op(
    eigvalsh, "linalg.eigvalsh(A, UPLO='L')",
    "The ascending eigenvalues of each strided symmetric matrix, from its triangle 'L' or 'U'.",
    eigh_shape, Precision::Float32, in::Linalg);
Tensor eigvalsh(const Tensor& a, Triangle triangle) {
  return eigvalsh_op.call(a, triangle, [&] {
    const Array matrices = symmetric_batch(a, triangle);
    return unbatched_values(is_differentiated(matrices) ? dense_eigenpairs(matrices, a.dtype())[0]
                                                        : eigenvalues_alone(matrices),
                            a);
  });
}

}  // namespace sievegrad::linalg
