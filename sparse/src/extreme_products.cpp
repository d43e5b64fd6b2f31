#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute_extremes.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {
namespace {

/// It keeps one integer for each result, and no term. That integer counts the winners, since the
/// index of one winner could not share a gradient among ties. Backward finds them again.
struct ExtremeProducts {
  ReduceOp op;
  Pattern matrix;

  static constexpr int auxiliary_outputs = 1;
  std::string_view name() const { return op == ReduceOp::Max ? "amax matmul" : "amin matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 2> run(const Array& values, const Array& x) const {
    return compute::extreme_products(op, matrix, values, x, is_differentiated(values, x));
  }
  static Saved<4> save(const Array& values, const Array& x, const Array& y, const Array& ties) {
    return {values, x, y, ties};
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& values, const Array& x,
            const Array& y, const Array& ties) const {
    const Array winners = compute::cast(ties, dy.dtype());
    if (is_differentiated(dy, values, x)) {
      // An empty row has none, and a quotient of 0 / 0 there would spoil higher derivatives.
      return composed_gradients(dy / compute::binary(BinaryOp::Maximum, winners, 1), values, x, y);
    }
    const Array& shares = winners;
    compute::binary_into(BinaryOp::Div, dy, winners, shares);
    const auto grads =
        compute::extreme_products_backward(matrix, values, x, y, shares, needs[0], needs[1]);
    return {grads.values, grads.x};
  }

  Reads reads() const { return spmm_reads(matrix); }

  /// The same in primitives, which hold every term and can be differentiated again.
  Grads composed_gradients(const Array& shares, const Array& values, const Array& x,
                           const Array& y) const {
    const IndexMap& rows = elements_in({matrix.rows(), 1}, matrix);
    const IndexMap& columns = elements_in({1, matrix.columns()}, matrix);
    const Array factors = prim::reshape(values, {values.size(0), 1});
    const Array gathered = prim::gather(x, columns);
    const Array wins =
        prim::attains(factors.alias() * gathered.alias(), prim::gather(y.alias(), rows));
    const Array seeds = prim::gather(shares, rows);
    const auto of_winners = [&](const Array& other) {
      return prim::where(wins, seeds, 0) * prim::where(wins, other, 0);
    };
    return {prim::reshape(prim::sum(of_winners(gathered), 1), values.shape()),
            prim::segment_sum(of_winners(factors), columns)};
  }
};

}  // namespace

Array extreme_products(ReduceOp op, const Tensor& a, const Array& x) {
  const MatrixPlan plan = matrix_plan(pattern_of(a));
  const Array values = prim::widen(matrix_values(plan, a));
  return prim::cast(apply(ExtremeProducts{op, plan.matrix}, values, prim::widen(x))[0], x.dtype());
}

}  // namespace sievegrad::detail
