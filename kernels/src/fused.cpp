// Hands each fused kernel to the CPU, or allocates its results and hands it to a card. On the meta
// device, the results are all that it needs.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>

#include "../cpu/fused_kernels.h"
#include "../cuda/module.h"
#include "folded.h"

namespace sievegrad::detail::fused {
namespace {

using compute::compressed_rows;

Array packed(const Array& x) { return x.defined() ? compute::contiguous(x) : x; }

template <class T = void>
T* data_of(const Array& x) {
  return x.defined() ? x.view().as<T>() : nullptr;
}

Array shaped_like(const Array& x) { return compute::empty(x.shape(), x.dtype(), x.device()); }

/// A row of a b is at least as long as its longest term, which refuses most hopeless products
/// before cuSPARSE starts on them. Its results have int32 offsets.
void check_product_fits_card(const Structure& a, const Structure& b) {
  const Array ends = compute::cast(b.offsets, int64);
  const Array lengths =
      compute::binary(BinaryOp::Sub, ends.sliced(0, 1, b.rows), ends.sliced(0, 0, b.rows));
  const Array longest = compute::segment_reduce(ReduceOp::Max, compute::gather(lengths, a.indices),
                                                compute::cast(a.offsets, int64),
                                                compute::iota(a.indices.numel(), ends.device()));
  const Array at_least = compute::binary(BinaryOp::Maximum, longest, Scalar(0));
  const Int total = compute::item(compute::reduce(ReduceOp::Sum, at_least, 0)).to<Int>();
  if (total > INT32_MAX) {
    fail<OutOfMemoryError>(
        "the result takes at least {} entries, and on a card it can have {}. Work on a part of the "
        "operands at a time.",
        total, INT32_MAX);
  }
}

/// Over the rows of `ragged`, or if that is null along the last dimension.
Array softmax_on_card(bool log, const Structure* ragged, const Array& x, const Array& dy,
                      const Array& mask) {
  Array out = shaped_like(x);
  if (out.numel() == 0 || out.device().is_meta()) return out;
  cuda_card(x.device())
      .softmax_rows({.log = log,
                     .rows = ragged != nullptr ? ragged->rows : x.numel() / x.shape().back(),
                     .offsets = ragged != nullptr ? ragged->offsets.view() : View{},
                     .in = packed(x).view(),
                     .mask = data_of<bool>(packed(mask)),
                     .dy = data_of(packed(dy)),
                     .out = out.view()});
  return out;
}

Array reduce_on_card(ReduceOp op, const Array& x, const Array& mask, Scalar neutral, Int first,
                     Int last, DType dtype) {
  Shape kept = x.shape();
  std::fill(kept.begin() + first, kept.begin() + last + 1, 1);
  Array out = compute::empty(kept, dtype, x.device());
  if (x.device().is_meta()) return out;
  cuda_card(x.device())
      .masked_reduce(op, compute::folded(packed(x), first, last), data_of<bool>(packed(mask)),
                     neutral, out.view());
  return out;
}

/// Holds the contiguous operands that `rows` points to.
struct CardAttention {
  CardAttention(const Attention& job, const Array& statistics)
      : held{packed(job.q), packed(job.k), packed(job.v), packed(job.bias)},
        rows{compressed_rows(job.pattern),
             held[0].view(),
             held[1].view(),
             held[2].view(),
             data_of(held[3]),
             job.scale,
             data_of<bool>(job.kept),
             job.kept_scale,
             statistics.view()} {}

  std::array<Array, 4> held;
  AttentionRows rows;
};

}  // namespace

Array row_softmax(bool log, const Structure& rows, const Array& x) {
  return row_softmax_backward(log, rows, x, {});
}

Array row_softmax_backward(bool log, const Structure& rows, const Array& y, const Array& dy) {
  if (y.device().is_cpu()) return on_cpu::row_softmax(log, rows, y, dy);
  return softmax_on_card(log, &rows, y, dy, {});
}

Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral, Int first,
                    Int last) {
  if (x.device().is_cpu()) return on_cpu::masked_reduce(op, x, mask, neutral, first, last);
  return reduce_on_card(op, x, mask, neutral, first, last, x.dtype());
}

Array count_true(const Array& mask, Int first, Int last) {
  if (mask.device().is_cpu()) return on_cpu::count_true(mask, first, last);
  return reduce_on_card(ReduceOp::Sum, mask, {}, 0, first, last, int64);
}

Array masked_softmax(bool log, const Array& x, const Array& mask) {
  if (x.device().is_cpu()) return on_cpu::masked_softmax(log, x, mask);
  return softmax_on_card(log, nullptr, x, {}, mask);
}

Array masked_softmax_backward(bool log, const Array& y, const Array& dy, const Array& mask) {
  if (y.device().is_cpu()) return on_cpu::masked_softmax_backward(log, y, dy, mask);
  return softmax_on_card(log, nullptr, y, dy, mask);
}

AttentionResult attention(const Attention& job) {
  const Device device = job.q.device();
  if (device.is_cpu()) return on_cpu::attention(job);
  const auto for_each_query = [&](Int width) {
    return compute::empty({job.q.size(0), job.q.size(1), width}, job.q.dtype(), device);
  };
  AttentionResult result{for_each_query(job.v.size(2)), for_each_query(2)};
  if (device.is_meta()) return result;
  cuda_card(device).attention(CardAttention(job, result.statistics).rows, result.output.view());
  return result;
}

AttentionGradients attention_backward(const Attention& job, const Array& statistics,
                                      const Array& dy, bool wants_bias) {
  const Device device = dy.device();
  if (device.is_cpu()) return on_cpu::attention_backward(job, statistics, dy, wants_bias);
  AttentionGradients grads{
      shaped_like(job.q), shaped_like(job.k), shaped_like(job.v),
      compute::empty({dy.size(0), wants_bias ? job.pattern.stored() : 0}, dy.dtype(), device)};
  if (device.is_meta()) return grads;
  cuda_card(device).attention_backward(CardAttention(job, statistics).rows, packed(dy).view(),
                                       grads.q.view(), grads.k.view(), grads.v.view(),
                                       wants_bias ? data_of(grads.bias) : nullptr);
  return grads;
}

Rows product_rows(const Structure& a, const Structure& b) {
  const Device device = a.indices.device();
  if (device.is_cpu()) return on_cpu::product_rows(a, b);
  Rows rows{compute::zeros(a.rows + 1, int32, device), compute::empty(0, int32, device)};
  if (device.is_meta() || a.indices.numel() == 0 || b.indices.numel() == 0) return rows;
  check_product_fits_card(a, b);
  cuda_card(device).product_rows(
      compressed_rows(a), compressed_rows(b), rows.offsets.view(),
      [&](Int stored) { return data_of(rows.indices = compute::empty(stored, int32, device)); });
  return rows;
}

Array contract(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
               const Array& first, const Array& second) {
  const Device device = first.device();
  if (device.is_cpu()) return on_cpu::contract(wanted, a, b, c, first, second);
  const Structure& target = wanted == Factor::Left ? a : wanted == Factor::Right ? b : c;
  Array out = compute::empty(target.indices.shape(), first.dtype(), device);
  if (out.numel() == 0 || out.device().is_meta()) return out;
  const Array x = packed(first);
  const Array y = packed(second);
  // The three are C B^T, A^T C and A B.
  const SparseMatrix one{compressed_rows(wanted == Factor::Left ? b : a), data_of(x),
                         wanted == Factor::Right};
  const SparseMatrix other{compressed_rows(wanted == Factor::Product ? b : c), data_of(y),
                           wanted != Factor::Left};
  const bool swaps = wanted == Factor::Left;
  cuda_card(device).sparse_dots(compressed_rows(target), swaps ? other : one, swaps ? one : other,
                                out.view());
  return out;
}

Array solve_triangular(const Pattern& matrix, const Array& values, bool upper, const Array& b) {
  const Array columns = compute::clone(b.transposed());
  if (b.device().is_cpu()) {
    on_cpu::solve_triangular(matrix, values, upper, columns);
    return columns.transposed();
  }
  const Array solutions = compute::zeros(columns.shape(), float64, b.device());
  cuda_card(b.device())
      .solve_triangular({compressed_rows(matrix), data_of(values), matrix.by_column()}, upper,
                        columns.view(), solutions.view());
  return solutions.transposed();
}

}  // namespace sievegrad::detail::fused
