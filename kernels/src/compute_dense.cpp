#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/host_types.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// The operand whose memory order the result takes: one that is not broadcast, if there is one.
ArrayOrNumber leading(ArrayOrNumber a, ArrayOrNumber b) {
  return b.is_number() || (!a.is_number() && is_packed(a.array().view())) ? a : b;
}

/// `x` as an input of a kernel whose arrays have `dtype`.
ViewOrNumber input_of(ArrayOrNumber x, DType dtype) {
  if (x.is_number()) return rounded_to(x.number(), accumulation_dtype(dtype));
  return x.array().view();
}

/// Runs a reduction kernel over the adjacent dimensions `first` to `last`.
Array reduce_run(decltype(&Backend::reduce) kernel, ReduceOp op, const Array& x, Int first,
                 Int last, DType dtype) {
  Shape shape = x.shape();
  std::fill(shape.begin() + first, shape.begin() + last + 1, 1);
  Array out = empty(shape, dtype, x.device());
  if (!has_values(out)) return out;
  const Array in = contiguous(x);
  const View view = folded(in, first, last);
  (backend(x.device()).*kernel)(op, view, seen_as(out, {view.shape[0], view.shape[2]}));
  return out;
}

}  // namespace

Scalar rounded_to(Scalar number, DType dtype) {
  with_type(dtype, [&]<class T>(T) { number = widen(narrow<T>(number)); });
  return number;
}

Array unary(UnaryFunction f, const Array& x) {
  Array out = empty_like(x, x.dtype());
  if (has_values(out)) backend(x.device()).unary(f, x.view(), out.view());
  return out;
}

Array unary_gradient(UnaryFunction f, const Array& dy, const Array& read, bool in_place) {
  Array out = in_place ? dy : empty_like(leading(dy, read).array(), dy.dtype());
  if (has_values(out)) backend(dy.device()).unary_gradient(f, dy.view(), read.view(), out.view());
  return out;
}

void binary_into(BinaryOp op, ArrayOrNumber a, ArrayOrNumber b, const Array& target) {
  if (!has_values(target)) return;
  const DType dtype = target.dtype();
  backend(target.device()).binary(op, input_of(a, dtype), input_of(b, dtype), target.view());
}

Array binary(BinaryOp op, ArrayOrNumber a, ArrayOrNumber b, std::optional<DType> dtype) {
  const Array& lead = leading(a, b).array();
  if (!dtype && !a.is_number() && !b.is_number()) {
    dtype = promote_types(a.array().dtype(), b.array().dtype());
  }
  Array out = empty_like(lead, dtype.value_or(lead.dtype()));
  binary_into(op, a, b, out);
  return out;
}

Array compare(CompareOp op, ArrayOrNumber a, ArrayOrNumber b) {
  const Array& lead = leading(a, b).array();
  Array out = empty_like(lead, boolean);
  if (!has_values(out)) return out;
  backend(out.device())
      .compare(op, input_of(a, lead.dtype()), input_of(b, lead.dtype()), out.view());
  return out;
}

Array where(const Array& condition, ArrayOrNumber a, ArrayOrNumber b, std::optional<DType> dtype) {
  const DType own = dtype ? *dtype : leading(a, b).array().dtype();
  Array out = empty_like(leading(a, leading(b, condition)).array(), own);
  if (!has_values(out)) return out;
  backend(out.device()).where(condition.view(), input_of(a, own), input_of(b, own), out.view());
  return out;
}

Array reduce(ReduceOp op, const Array& x, const Dims& dims, std::optional<DType> dtype) {
  const bool accumulates = op == ReduceOp::Sum || op == ReduceOp::Prod;
  // Dimensions that are not adjacent take several passes, between which halves must not round.
  const DType between = accumulates ? info_of(x.dtype()).accumulator : x.dtype();
  const DType result = dtype.value_or(is_floating_point(x.dtype()) ? x.dtype() : between);
  if (dims.empty()) return result == x.dtype() ? clone(x) : cast(x, result);
  Array partial = x;
  for (Int last = dims.size() - 1; last >= 0;) {
    Int first = last;
    while (first > 0 && dims[first - 1] + 1 == dims[first]) --first;
    const DType own = first == 0 ? result : between;
    partial = reduce_run(&Backend::reduce, op, partial, dims[first], dims[last], own);
    last = first - 1;
  }
  return partial;
}

Array arg_reduce(ReduceOp op, const Array& x, Int dim) {
  return reduce_run(&Backend::arg_reduce, op, x, dim, dim, int64);
}

Array gemm(const Array& a, const Array& b) {
  Array out = empty({a.size(0), a.size(1), b.size(2)}, a.dtype(), a.device());
  if (has_values(out)) backend(a.device()).gemm(a.view(), b.view(), out.view());
  return out;
}

}  // namespace sievegrad::detail::compute
