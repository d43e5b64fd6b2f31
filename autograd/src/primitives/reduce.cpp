#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/pattern/detail/relations.h>

namespace sievegrad::detail::prim {
namespace {

struct Sum {
  Shape from;
  Dims dims;
  DType own_dtype;
  std::optional<DType> dtype;

  static std::string_view name() { return "sum"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const { return compute::reduce(ReduceOp::Sum, x, dims, dtype); }
  Array vjp(const Array& dy) const { return expand(cast(dy, own_dtype), from); }
  /// The path would round a sum of halves that is to stay in float32.
  Reads reads() const {
    return {{{0, {route::Sum{dims}}}}, dtype.value_or(own_dtype) == own_dtype};
  }
};

struct Extreme {
  ReduceOp op;
  Dims dims;

  std::string_view name() const { return op == ReduceOp::Max ? "amax" : "amin"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const { return compute::reduce(op, x, dims); }
  static Saved<2> save(const Array& x, const Array& y) { return {x, y}; }
  Array vjp(const Array& dy, const Array& x, const Array& y) const {
    const Array wins = attains(x, y);
    const Array ties = cast(sum(wins, dims), accumulation_dtype(dy.dtype()));
    return where(wins, binary(BinaryOp::Div, dy, ties, dy.dtype()), 0);
  }
  Reads reads() const { return {{{0, {route::Sum{dims}}}}}; }
};

/// For each element, the product of the others along `dim`. Halving the length needs no division,
/// so zeros are right at every order.
Array product_of_others(const Array& x, Int dim) {
  const Int length = x.size(dim);
  if (length <= 1) return compute::constant_like(x, 1);
  const Int half = (length + 1) / 2;
  const Array low = narrow(x, dim, 0, half);
  const Array padding = compute::constant_like(x.sliced(dim, 0, length % 2), 1);
  const Array high = concat({narrow(x, dim, half, length - half), padding}, dim);
  const Array other_pairs = product_of_others(low * high, dim);
  return narrow(concat({other_pairs * high, other_pairs * low}, dim), dim, 0, length);
}

struct Product {
  Int dim;

  static std::string_view name() { return "prod"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const { return compute::reduce(ReduceOp::Prod, x, dim); }
  static Saved<1> save(const Array& x, const Array& /*y*/) { return {x}; }
  Array vjp(const Array& dy, const Array& x) const { return dy * product_of_others(x, dim); }
  Reads reads() const { return {{{0, {route::Sum{dim}}}}}; }
};

struct Softmax {
  bool log;
  Array mask;
  Pattern rows;

  std::string_view name() const {
    if (rows.is_sparse()) return log ? "sparse.log_softmax" : "sparse.softmax";
    return log ? "log_softmax" : "softmax";
  }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const { return compute::softmax(log, x, mask, rows); }
  static Saved<1> save(const Array& /*x*/, const Array& y) { return {y}; }

  /// The gradient is zero in rows whose `dy` is zero. A row in which every score is -infinity has a
  /// `y` of NaN, which would otherwise spoil the gradient of a loss that leaves the row out.
  Array vjp(const Array& dy, const Array& y) const {
    using enum CompareOp;
    if (!is_differentiated(y, dy)) return compute::softmax(log, y, mask, rows, dy);
    const Array is_unused = compare(Equal, row_totals(compute::unary(UnaryOp::Abs, dy)), 0);
    const Array is_dropped = binary(BinaryOp::Minimum, is_unused, compare(NotEqual, y, y));
    return composed_gradient(dy, where(is_dropped, 0, y));
  }

  Reads reads(std::span<const Array> inputs) const {
    if (!rows.is_sparse()) return {{{0, {route::Sum{inputs[0].rank() - 1}}}}};
    const IndexMap& row_of_each = elements_in({rows.rows(), 1}, rows);
    return {{{0, {route::SegmentSum{row_of_each}, route::Gather{row_of_each}}}}};
  }

  /// The same formula in primitives can be differentiated again.
  Array composed_gradient(const Array& seed, const Array& result) const {
    const Array y = widen(result);
    const Array dy = widen(seed);
    const Array dx =
        cast(log ? dy - unary(UnaryOp::Exp, y) * row_totals(dy) : y * (dy - row_totals(dy * y)),
             seed.dtype());
    return mask.defined() ? where(mask, dx, 0) : dx;
  }

  /// The sum of each row, in a shape that broadcasts to the entries.
  Array row_totals(const Array& x) const {
    if (!rows.is_sparse()) return sum(x, x.rank() - 1);
    const IndexMap& row_of_each = elements_in({rows.rows(), 1}, rows);
    return gather(segment_sum(x, row_of_each), row_of_each);
  }
};

}  // namespace

Array reduce(ReduceOp op, const Array& x, const Dims& dims) {
  if (op == ReduceOp::Sum || (op == ReduceOp::Prod && dims.empty())) return sum(x, dims);
  if (dims.empty()) return clone(x);
  if (op != ReduceOp::Prod) return apply(Extreme{op, dims}, x);
  if (!is_floating_point(x.dtype())) return compute::reduce(op, x, dims);
  // The gradient is a tree of products, which could overflow a half where the result does not.
  Array product = widen(x);
  for (const Int dim : dims) product = apply(Product{dim}, product);
  return cast(product, x.dtype());
}

Array attains(const Array& x, const Array& best) {
  return compute::binary(BinaryOp::Maximum, compare(CompareOp::Equal, x, best),
                         compare(CompareOp::NotEqual, x, x));
}

Array sum(const Array& x, const Dims& dims, std::optional<DType> dtype) {
  return apply(Sum{x.shape(), dims, x.dtype(), dtype}, x);
}

Array sum_to(const Array& x, const Shape& shape) {
  const Int added = x.rank() - shape.size();
  Dims dims;
  for (Int d = 0; d < x.rank(); ++d) {
    if (d < added || (shape[d - added] == 1 && x.size(d) != 1)) dims.push_back(d);
  }
  return dims.empty() ? x : reshape(sum(x, dims), shape);
}

Array softmax(bool log, const Array& x, const Array& mask, const Pattern& rows) {
  return apply(Softmax{log, mask, rows}, x);
}

}  // namespace sievegrad::detail::prim
