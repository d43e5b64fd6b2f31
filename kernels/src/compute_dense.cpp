#include <sievegrad/kernels/detail/compute.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// The operand whose memory order the result takes: one that is not broadcast, if there is one.
// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): copies slow small operations.
const Array& leading(const Array& a, const Array& b) { return is_packed(a.view()) ? a : b; }

/// Runs a reduction kernel over the adjacent dimensions `first` to `last`.
template <class Kernel>
Array reduce_run(const Array& x, Int first, Int last, DType dtype, const Kernel& kernel) {
  Shape shape = x.shape();
  std::fill(shape.begin() + first, shape.begin() + last + 1, 1);
  Array out = empty(shape, dtype, x.device());
  if (!has_work(out)) return out;
  const Array in = contiguous(x);
  const View view = folded(in, first, last);
  kernel(backend(x.device()), view, seen_as(out, {view.shape[0], view.shape[2]}));
  return out;
}

}  // namespace

Array unary(UnaryOp op, const Array& x) {
  Array out = empty_like(x, x.dtype());
  if (has_work(out)) backend(x.device()).unary(op, x.view(), out.view());
  return out;
}

void binary_into(BinaryOp op, const Array& a, const Array& b, const Array& target) {
  if (has_work(target)) backend(a.device()).binary(op, a.view(), b.view(), target.view());
}

Array binary(BinaryOp op, const Array& a, const Array& b) {
  Array out = empty_like(leading(a, b), a.dtype());
  binary_into(op, a, b, out);
  return out;
}

Array binary(BinaryOp op, const Array& a, Scalar b) { return binary(op, a, constant_like(a, b)); }

Array compare(CompareOp op, const Array& a, const Array& b) {
  Array out = empty_like(leading(a, b), boolean);
  if (has_work(out)) backend(a.device()).compare(op, a.view(), b.view(), out.view());
  return out;
}

Array compare(CompareOp op, const Array& a, Scalar b) {
  return compare(op, a, constant_like(a, b));
}

Array compare(CompareOp op, Scalar a, const Array& b) {
  return compare(op, constant_like(b, a), b);
}

Array where(const Array& condition, const Array& a, const Array& b) {
  Array out = empty_like(leading(a, leading(b, condition)), a.dtype());
  if (has_work(out)) backend(a.device()).where(condition.view(), a.view(), b.view(), out.view());
  return out;
}

Array reduce(ReduceOp op, const Array& x, const Dims& dims) {
  if (dims.empty()) return clone(x);
  // Dimensions that are not adjacent take several passes, between which halves must not round.
  const bool one_pass = dims.back() - dims[0] + 1 == dims.size();
  Array partial = one_pass ? x : cast(x, accumulation_dtype(x.dtype()));
  for (Int last = dims.size() - 1; last >= 0;) {
    Int first = last;
    while (first > 0 && dims[first - 1] + 1 == dims[first]) --first;
    partial = reduce_run(
        partial, dims[first], dims[last], partial.dtype(),
        [op](Backend& device, const View& in, const View& out) { device.reduce(op, in, out); });
    last = first - 1;
  }
  return cast(partial, x.dtype());
}

Array arg_reduce(ReduceOp op, const Array& x, Int dim) {
  return reduce_run(x, dim, dim, int64, [op](Backend& device, const View& in, const View& out) {
    device.arg_reduce(op, in, out);
  });
}

Array softmax(bool log, const Array& x) {
  Array out = empty(x.shape(), x.dtype(), x.device());
  if (!has_work(out)) return out;
  const Shape rows{x.numel() / x.shape().back(), x.shape().back()};
  backend(x.device()).softmax(log, seen_as(contiguous(x), rows), seen_as(out, rows));
  return out;
}

Array gemm(const Array& a, const Array& b) {
  Array out = empty({a.size(0), a.size(1), b.size(2)}, a.dtype(), a.device());
  if (has_work(out)) backend(a.device()).gemm(a.view(), b.view(), out.view());
  return out;
}

}  // namespace sievegrad::detail::compute
