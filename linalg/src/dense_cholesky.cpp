#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/decompositions.h>
#include <sievegrad/ops/detail/operation.h>

#include <Eigen/Cholesky>

#include "dense_batch.h"

namespace sievegrad::detail {
namespace {

struct DenseCholesky {
  static std::string_view name() { return "cholesky"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return reads_by_item(); }
  static Array run(const Array& matrices) {
    const Array given = compute::contiguous(matrices);
    Array factors = compute::empty(given.shape(), float64, given.device());
    for_each_item(given, [&](Int item) {
      const Eigen::LLT<Eigen::MatrixXd> llt(item_matrix(given, item));
      Eigen::Map<ItemMatrix> factor = item_matrix(factors, item);
      factor = llt.matrixL();
      if (llt.info() != Eigen::Success || !factor.allFinite()) {
        fail<linalg::LinAlgError>(
            "{} is not positive definite, or holds NaN or infinity. If it is only semidefinite, "
            "add a small multiple of the identity, or use eigh.",
            item_name(given, item));
      }
    });
    return factors;
  }
  static Saved<1> save(const Array& /*matrices*/, const Array& factors) { return {factors}; }
  /// dA = L^-T S L^-1 / 2, where S is symmetric with the lower triangle of L^T dL.
  static Array vjp(const Array& dy, const Array& factors) {
    const Array inner = mirrored_lower(prim::gemm(prim::transpose(factors), lower_part(dy)));
    return solve_lower(factors, prim::transpose(solve_lower(factors, inner, true)), true) / 2;
  }
};

}  // namespace
}  // namespace sievegrad::detail

namespace sievegrad::linalg {

using namespace detail;

const Operation cholesky_op(
    cholesky, "linalg.cholesky(A, *, upper=False)",
    "The lower triangular L with L @ L.mT == A, or with upper its transpose. It reads that "
    "triangle of each strided, symmetric and positive definite matrix.",
    shapes::of_input, Precision::Float32, in::Linalg);
Tensor cholesky(const Tensor& a, bool upper) {
  return cholesky_op.call(a, upper, [&] {
    const Array matrices =
        dense_batch(a, true, "solve with sparse factors through a Solver of the method cholesky");
    const auto flipped = [&](const Array& x) { return upper ? prim::transpose(x) : x; };
    return unbatched(flipped(apply(DenseCholesky{}, flipped(matrices))), a);
  });
}

}  // namespace sievegrad::linalg
