#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/decompositions.h>
#include <sievegrad/ops/detail/operation.h>

#include <Eigen/QR>

#include "dense_batch.h"

namespace sievegrad::detail {
namespace {

/// Q and the square R of matrices with at least as many rows as columns.
struct TallQR {
  Int q_columns;

  static std::string_view name() { return "qr"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return reads_by_item(); }
  std::array<Array, 2> run(const Array& matrices) const {
    const Array given = compute::contiguous(matrices);
    const Int rows = given.size(1);
    const Int columns = given.size(2);
    const Array q = compute::empty({given.size(0), rows, q_columns}, float64, given.device());
    const Array r = compute::empty({given.size(0), columns, columns}, float64, given.device());
    for_each_item(q, [&](Int item) {
      Eigen::MatrixXd basis = Eigen::MatrixXd::Identity(rows, q_columns);
      if (columns > 0) {
        // Eigen squares the entries, so each column is first brought near 1, by an exact factor.
        const Eigen::Map<ItemMatrix> matrix = item_matrix(given, item);
        const Eigen::VectorXd scales = matrix.cwiseAbs().colwise().maxCoeff().unaryExpr(
            [](double x) { return std::isnormal(x) ? std::ldexp(1.0, std::ilogb(x)) : 1.0; });
        const Eigen::HouseholderQR<Eigen::MatrixXd> qr(matrix * scales.cwiseInverse().asDiagonal());
        basis.applyOnTheLeft(qr.householderQ());
        Eigen::Map<ItemMatrix> triangle = item_matrix(r, item);
        triangle = qr.matrixQR().topRows(columns).triangularView<Eigen::Upper>();
        triangle = triangle * scales.asDiagonal();
      }
      item_matrix(q, item) = basis;
    });
    return {q, r};
  }
  static Saved<2> save(const Array& /*matrices*/, const Array& q, const Array& r) { return {q, r}; }
  /// dA = (dQ + Q S) R^-T, where S is symmetric with the lower triangle of R dR^T - dQ^T Q.
  Array vjp(const Array& dq, const Array& dr, const Array& q, const Array& r) const {
    if (dq.defined() && q_columns > r.size(1)) {
      fail<AutogradError>(
          "linalg.qr: the complete Q of a tall matrix has no gradient, since its last columns are "
          "not unique. Use the mode reduced.");
    }
    const Array basis = prim::narrow(q, 2, 0, r.size(1));
    Array inner = dr.defined() ? prim::gemm(r, lower_part(prim::transpose(dr)))
                               : compute::zeros(r.shape(), float64, r.device());
    if (dq.defined()) inner = inner - prim::gemm(prim::transpose(dq), basis);
    const Array outer = prim::gemm(basis, mirrored_lower(inner)) + ArrayOrNumber(dq, 0);
    return prim::transpose(solve_lower(prim::transpose(r), prim::transpose(outer), true));
  }
};

Prediction qr_shape(ShapeQuery& query) {
  const Sizes& shape = query.shape();
  const Size& rows = shape[query.rank() - 2];
  const Size& columns = shape.back();
  const auto& mode = std::get<std::string>(query.step.find("mode")->given);
  if (mode == "r" && query.result == 0) return {Size(0)};
  std::optional<Size> inner;
  if (mode == "complete" || rows == columns) {
    inner = rows;
  } else if (rows.is_constant() && columns.is_constant()) {
    inner = std::min(rows.example(), columns.example());
  }
  return known(shape, 0, 2) +
         (query.result == 0 ? Prediction{rows, inner} : Prediction{inner, columns});
}

}  // namespace

template <>
std::vector<std::string_view> choices_of<linalg::QRMode>() {
  return {"reduced", "complete", "r"};
}

}  // namespace sievegrad::detail

namespace sievegrad::linalg {

using namespace detail;

const Operation qr_op(qr, "linalg.qr(A, mode='reduced')", "(Q, R) of each strided matrix.",
                      qr_shape, Precision::Float32, in::Private);
QRResult qr(const Tensor& a, QRMode mode) {
  return qr_op.call(a, mode, [&]() -> QRResult {
    const Array matrices = dense_batch(a, false, "solve least squares by the normal equations");
    const Int rows = matrices.size(1);
    const Int columns = matrices.size(2);
    const Int side = std::min(rows, columns);
    const Int inner = mode == QRMode::Complete ? rows : side;
    auto [q, r] = apply(TallQR{inner}, prim::narrow(matrices, 2, 0, side));
    if (columns > side) {
      // Q is square, so the remaining columns of A are Q times those of R.
      const Array rest = prim::narrow(matrices, 2, side, columns - side);
      r = prim::concat({r, prim::gemm(prim::transpose(q), rest)}, 2);
    } else if (inner > side) {
      r = prim::concat({r, compute::zeros({r.size(0), inner - side, side}, float64, r.device())},
                       1);
    }
    return {mode == QRMode::R ? wrap(compute::empty(0, a.dtype(), a.device())) : unbatched(q, a),
            unbatched(r, a)};
  });
}

}  // namespace sievegrad::linalg
