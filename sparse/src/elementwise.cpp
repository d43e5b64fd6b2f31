#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/scalar_math.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/elementwise.h>

namespace sievegrad::detail {
namespace {

using enum BinaryOp;

bool is_sparse(const Operand& x) { return !x.is_number() && x.tensor().is_sparse(); }

void check_not_broadcast(const Tensor& x, const Tensor& other) {
  if (broadcast_shapes(x.shape(), other.shape()) != x.shape()) {
    fail<LayoutError>("cannot broadcast a {} tensor of shape {} against {}. Call to_dense() first.",
                      x.layout(), x.shape(), other.shape());
  }
}

Pattern between_sparse(BinaryOp op, const Tensor& a, const Tensor& b) {
  check_not_broadcast(a, b);
  check_not_broadcast(b, a);
  if (op == Mul) return pattern_intersection(pattern_of(a), pattern_of(b));
  if (op != Add && op != Sub && op != Maximum && op != Minimum) refuse_to_fill(a);
  return pattern_union(pattern_of(a), pattern_of(b));
}

}  // namespace

void refuse_to_fill(const Tensor& x) {
  fail<LayoutError>(
      "would fill every unstored entry of a {} tensor of shape {}. Call to_dense() first, or use "
      "with_values() to change only the stored entries.",
      x.layout(), x.shape());
}

void check_keeps_zero(UnaryOp op, const Tensor& x) {
  if (math::unary(op, 0.0) != 0) refuse_to_fill(x);
}

Pattern result_pattern(BinaryOp op, const Operand& a, const Operand& b) {
  if (is_sparse(b) && (op == Div || op == FloorDivide || op == Remainder)) {
    fail<LayoutError>(
        "the divisor is a {} tensor, whose unstored entries are zero. Call to_dense() on it, or "
        "divide by its values() and use with_values().",
        b.tensor().layout());
  }
  if (is_sparse(a) && is_sparse(b)) return between_sparse(op, a.tensor(), b.tensor());
  const Tensor& x = (is_sparse(a) ? a : b).tensor();
  const Operand& other = is_sparse(a) ? b : a;
  if (!other.is_number()) check_not_broadcast(x, other.tensor());
  if (op == Mul || op == Div) return pattern_of(x);
  if (other.is_number()) {
    const double number = other.number().to_double();
    if (op == Add || op == Sub) refuse_to_fill(x);  // Whatever the number, so that types decide.
    if (math::binary(op, is_sparse(a) ? 0 : number, is_sparse(a) ? number : 0) != 0) {
      refuse_to_fill(x);
    }
    return pattern_of(x);
  }
  // The strided operand is already as large as the result, so nothing grows.
  if ((op != Add && op != Sub) || other.tensor().shape() != x.shape()) refuse_to_fill(x);
  return {};
}

}  // namespace sievegrad::detail
