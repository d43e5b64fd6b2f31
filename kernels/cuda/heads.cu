// A thread owns each result, or in the softmax each row and head, so no atomics are needed.
// Neighbouring threads read neighbouring features or heads.

#include "elements.cuh"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

/// A sum is taken in pieces of this many terms, which loses less to rounding.
constexpr Int terms_per_piece = 1024;

struct HeadLines {
  HeadLines(const HeadPattern& a, Int head_count)
      : offsets(a.pattern.offsets, a.pattern.index_dtype),
        indices(a.pattern.indices, a.pattern.index_dtype),
        order(a.order),
        count(a.pattern.rows),
        heads(head_count) {}

  /// Where the value of the k-th entry and that head lies.
  __device__ Int value(Int k, Int head) const {
    const Int entry = sources.data == nullptr ? k : sources.index(k);
    return (order == nullptr ? entry : order[entry]) * heads + head;
  }

  template <class T, class Term>
  __device__ T sum(Int line, const Term& term) const {
    T total = 0;
    for (Int k = offsets.index(line), end = offsets.index(line + 1); k < end;) {
      T piece = 0;
      for (const Int stop = lesser(end, k + terms_per_piece); k < stop; ++k) piece += term(k);
      total += piece;
    }
    return total;
  }

  Elements offsets, indices;
  Elements sources{};  ///< For the lines of the transpose, each entry's place in the pattern.
  const Int* order;
  Int count, heads;
};

template <class T>
__global__ void head_sums_kernel(HeadLines lines, const T* values, const T* x, Int features, T* y) {
  const Int at = thread_number();
  const Int width = lines.heads * features;
  if (at >= lines.count * width) return;
  const Int within = at % width;
  const Int head = within / features;
  y[at] = lines.sum<T>(at / width, [&](Int k) {
    return values[lines.value(k, head)] * x[lines.indices.index(k) * width + within];
  });
}

template <class T>
__global__ void head_dots_kernel(HeadLines lines, Elements rows, Int stored, const T* u, const T* v,
                                 Int features, T* out) {
  const Int k = thread_number() / lines.heads;
  const Int head = thread_number() % lines.heads;
  if (k >= stored) return;
  const T* left = u + (rows.index(k) * lines.heads + head) * features;
  const T* right = v + (lines.indices.index(k) * lines.heads + head) * features;
  T total = 0;
  for (Int f = 0; f < features; ++f) total += left[f] * right[f];
  out[lines.value(k, head)] = total;
}

template <class T>
__global__ void head_softmax_kernel(HeadLines lines, const T* in, const T* dy, T* out) {
  const Int row = thread_number() / lines.heads;
  const Int head = thread_number() % lines.heads;
  if (row >= lines.count) return;
  const Int begin = lines.offsets.index(row);
  const Int end = lines.offsets.index(row + 1);
  T top = -INFINITY;
  bool is_used = false;
  for (Int k = begin; k < end; ++k) {
    const Int at = lines.value(k, head);
    top = in[at] > top ? in[at] : top;
    is_used = is_used || (dy != nullptr && dy[at] != 0);
  }
  const T total = lines.sum<T>(row, [&](Int k) {
    const Int at = lines.value(k, head);
    return dy == nullptr ? std::exp(in[at] - top) : in[at] * dy[at];
  });
  for (Int k = begin; k < end; ++k) {
    const Int at = lines.value(k, head);
    out[at] = dy == nullptr ? std::exp(in[at] - top) / total
              : is_used     ? in[at] * (dy[at] - total)
                            : T(0);
  }
}

}  // namespace

void Gpu::head_spmm(const HeadPattern& a, bool transposed, const View& values, const View& x,
                    const View& y) {
  HeadLines lines(a, x.shape[1]);
  if (transposed) {
    const TransposedPlan& plan = transposed_plan(*this, a.pattern);
    lines.offsets = plan.offsets.view();
    lines.indices = plan.indices.view();
    lines.sources = plan.sources.view();
    lines.count = a.pattern.columns;
  }
  with_computed_floating_type(x.dtype, [&]<class T>(T) {
    launch(*this, head_sums_kernel<T>, threads_for(y.numel()), lines, values.as<T>(), x.as<T>(),
           x.shape[2], y.as<T>());
  });
}

void Gpu::head_sddmm(const HeadPattern& a, const View& u, const View& v, const View& out) {
  const Elements rows = entry_rows(*this, a.pattern);
  with_computed_floating_type(u.dtype, [&]<class T>(T) {
    launch(*this, head_dots_kernel<T>, threads_for(out.numel()), HeadLines(a, u.shape[1]), rows,
           a.pattern.stored, u.as<T>(), v.as<T>(), u.shape[2], out.as<T>());
  });
}

void Gpu::head_softmax(const HeadPattern& a, const View& in, const void* dy, const View& out) {
  with_computed_floating_type(in.dtype, [&]<class T>(T) {
    launch(*this, head_softmax_kernel<T>, threads_for(a.pattern.rows * in.shape[1]),
           HeadLines(a, in.shape[1]), in.as<T>(), static_cast<const T*>(dy), out.as<T>());
  });
}

}  // namespace sievegrad::detail::gpu
