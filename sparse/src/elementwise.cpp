#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/unary_math.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/elementwise.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad::detail {
namespace {

using enum BinaryOp;

Shape shape_of(const Operand& x) { return x.is_number() ? Shape() : x.tensor().shape(); }

const Tensor& first_sparse(const Operand& a, const Operand& b) {
  return (is_sparse(a) ? a : b).tensor();
}

/// What either stores, broadcast to `shape`, in the form of the first that is sparse.
Pattern stored_in_either(const Operand& a, const Operand& b, const Shape& shape) {
  if (!is_sparse(a) || !is_sparse(b)) return expanded(pattern_of(first_sparse(a, b)), shape);
  return pattern_union(expanded(mergeable(pattern_of(a.tensor())), shape),
                       expanded(pattern_of(b.tensor()), shape));
}

/// The one value that an operand has wherever it stores nothing, unless it is strided.
std::optional<double> background(const Operand& x) {
  if (x.is_number()) return x.number().to_double();
  return is_sparse(x) ? std::optional(0.0) : std::nullopt;
}

}  // namespace

void refuse_to_fill(const Tensor& x) {
  fail<LayoutError>(
      "would fill every unstored entry of a {} tensor of shape {}. Call to_dense() first, or use "
      "with_values() to change only the stored entries.",
      x.layout(), x.shape());
}

void check_keeps_zero(UnaryFunction f, const Tensor& x) {
  if (math::unary(f.op, 0.0, f.p, f.q) != 0) refuse_to_fill(x);
}

Pattern result_pattern(BinaryOp op, const Operand& a, const Operand& b) {
  if (is_sparse(b) && divides(op)) {
    fail<LayoutError>(
        "the divisor is a {} tensor, whose unstored entries are zero. Call to_dense() on it, or "
        "divide by its values() and use with_values().",
        b.tensor().layout());
  }
  const Shape shape = broadcast_shapes(shape_of(a), shape_of(b));
  if (is_sparse(a) && is_sparse(b) &&
      (op == Mul || (op == BitwiseAnd &&
                     same_cells(pattern_of(a.tensor()).form(), pattern_of(b.tensor()).form())))) {
    return pattern_intersection(mergeable(pattern_of(a.tensor())), pattern_of(b.tensor()));
  }
  if (op == Mul || op == Div || op == BitwiseAnd) return stored_in_either(a, b, shape);
  if (is_sparse(a) && (op == XLogY || op == ShiftLeft || op == ShiftRight)) {
    return expanded(pattern_of(a.tensor()), shape);
  }
  const std::optional<double> left = background(a);
  const std::optional<double> right = background(b);
  if ((op == Add || op == Sub) && !(is_sparse(a) && is_sparse(b))) {
    // A strided operand that is already as large as the result lets nothing grow. A number is
    // refused whatever its value, so that types decide.
    if ((left && right) || shape_of(left ? b : a) != shape) refuse_to_fill(first_sparse(a, b));
    return {};
  }
  const auto keeps_zero = [&](double x, double y) {
    if (!works_on_bits(op)) return math::binary(op, x, y) == 0;
    return math::binary(op, math::convert<Int>(x), math::convert<Int>(y)) == 0;
  };
  if (!left || !right || !keeps_zero(*left, *right)) refuse_to_fill(first_sparse(a, b));
  return stored_in_either(a, b, shape);
}

Pattern result_pattern(CompareOp op, const Operand& a, const Operand& b, bool swapped) {
  const std::optional<double> left = background(swapped ? b : a);
  const std::optional<double> right = background(swapped ? a : b);
  if (!left || !right || math::compare(op, *left, *right)) refuse_to_fill(first_sparse(a, b));
  return stored_in_either(a, b, broadcast_shapes(shape_of(a), shape_of(b)));
}

Pattern selection_pattern(const Tensor& condition, const Operand& a, const Operand& b) {
  const Shape shape =
      broadcast_shapes(condition.shape(), broadcast_shapes(shape_of(a), shape_of(b)));
  if (background(b) == 0) {
    if (background(a) == 0 && (is_sparse(a) || is_sparse(b))) return stored_in_either(a, b, shape);
    if (condition.is_sparse()) return stored_in_either(condition, b, shape);
  }
  refuse_to_fill(is_sparse(a) || is_sparse(b) ? first_sparse(a, b) : condition);
}

Tensor multiply_entries(const Tensor& a, const Tensor& b, DType dtype) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const Shape left_shape = padded(a.shape(), shape.size());
  const Shape right_shape = padded(b.shape(), shape.size());
  Shape common = shape;
  for (Int d = 0; d < shape.size(); ++d) {
    if (left_shape[d] == 1 || right_shape[d] == 1) common[d] = 1;
  }
  Entries left = entries_of(a);
  Entries right = entries_of(b);
  left.at = left.at.padded(shape.size());
  right.at = right.at.padded(shape.size());
  const Pairs pairs = join(ravel(left.at, common), ravel(right.at, common));
  left = left.picked(pairs.left, IndexMap::Sources::MayRepeat);
  right = right.picked(pairs.right, IndexMap::Sources::MayRepeat);
  for (Int d = 0; d < shape.size(); ++d) {
    if (left_shape[d] == 1) left.at.along[d] = right.at.along[d];
  }
  return assemble({left.at, prim::cast(left.values, dtype) * prim::cast(right.values, dtype)},
                  mergeable(pattern_of(a)).form().with_shape(shape));
}

}  // namespace sievegrad::detail
