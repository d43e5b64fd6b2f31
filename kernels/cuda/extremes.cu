// A thread owns each result, so no atomics are needed. Neighbouring threads read neighbouring
// features.

#include "elements.cuh"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

template <class T>
struct MatrixLines {
  explicit MatrixLines(const ByRows& a)
      : offsets(a.pattern.offsets, a.pattern.index_dtype),
        indices(a.pattern.indices, a.pattern.index_dtype),
        values(static_cast<const T*>(a.values)),
        count(a.pattern.rows) {}

  Elements offsets, indices;
  const T* values;
  Int count;
};

/// What backward reads of the dense matrices.
template <class T>
struct Contest {
  const T* x;
  const T* y;
  const T* shares;
  Int width;
};

template <class T>
__device__ bool wins(T term, T result) {
  return term == result || math::is_nan(term);
}

template <class T>
__global__ void extremes_kernel(bool largest, MatrixLines<T> rows, const T* x, Int width, T* y,
                                std::int32_t* ties) {
  const Int at = thread_number();
  if (at >= rows.count * width) return;
  T best = 0;
  int winners = 0;
  for (Int k = rows.offsets.index(at / width), end = rows.offsets.index(at / width + 1); k < end;
       ++k) {
    const T term = rows.values[k] * x[rows.indices.index(k) * width + at % width];
    const bool beats = math::is_nan(term) ? !math::is_nan(best)
                       : largest          ? term > best
                                          : term < best;
    if (winners == 0 || beats) {
      best = term;
      winners = 1;
    } else if (wins(term, best)) {
      ++winners;
    }
  }
  y[at] = best;
  if (ties != nullptr) ties[at] = winners;
}

/// A warp takes each entry.
template <class T>
__global__ void to_values_kernel(Elements rows, Elements columns, const T* values, Int stored,
                                 Contest<T> contest, T* dvalues) {
  const Int k = thread_number() / warp_size;
  if (k >= stored) return;
  const T* x = contest.x + columns.index(k) * contest.width;
  const Int result = rows.index(k) * contest.width;
  T total = 0;
  for (Int f = threadIdx.x % warp_size; f < contest.width; f += warp_size) {
    if (wins(values[k] * x[f], contest.y[result + f])) total += contest.shares[result + f] * x[f];
  }
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    total += __shfl_xor_sync(whole_warp, total, distance);
  }
  if (threadIdx.x % warp_size == 0) dvalues[k] = total;
}

template <class T>
__global__ void to_factor_kernel(MatrixLines<T> columns, Contest<T> contest, T* dx) {
  const Int at = thread_number();
  const Int width = contest.width;
  if (at >= columns.count * width) return;
  const T own = contest.x[at];
  double total = 0;  // A column may be of any length.
  for (Int k = columns.offsets.index(at / width), end = columns.offsets.index(at / width + 1);
       k < end; ++k) {
    const Int result = columns.indices.index(k) * width + at % width;
    const T value = columns.values[k];
    if (wins(value * own, contest.y[result])) total += contest.shares[result] * value;
  }
  dx[at] = static_cast<T>(total);
}

}  // namespace

void Gpu::extreme_products(ReduceOp op, const SparseMatrix& a, const View& x, const View& y,
                           std::int32_t* ties) {
  const ByRows rows(*this, a, x.dtype);
  with_computed_floating_type(x.dtype, [&]<class T>(T) {
    launch(*this, extremes_kernel<T>, threads_for(y.numel()), op == ReduceOp::Max,
           MatrixLines<T>(rows), x.as<T>(), x.shape[1], y.as<T>(), ties);
  });
}

void Gpu::extreme_products_backward(const SparseMatrix& a, const View& x, const View& y,
                                    const View& shares, void* dvalues, void* dx) {
  const CompressedRows& pattern = a.pattern;
  with_computed_floating_type(x.dtype, [&]<class T>(T) {
    const Contest<T> contest{x.as<T>(), y.as<T>(), shares.as<T>(), x.shape[1]};
    if (dvalues != nullptr) {
      const Elements major = entry_rows(*this, pattern);
      const Elements minor(pattern.indices, pattern.index_dtype);
      launch(*this, to_values_kernel<T>, threads_for(pattern.stored * warp_size),
             a.transposed ? minor : major, a.transposed ? major : minor,
             static_cast<const T*>(a.values), pattern.stored, contest, static_cast<T*>(dvalues));
    }
    if (dx != nullptr) {
      const ByRows columns(*this, {pattern, a.values, !a.transposed}, x.dtype);
      launch(*this, to_factor_kernel<T>, threads_for(x.numel()), MatrixLines<T>(columns), contest,
             static_cast<T*>(dx));
    }
  });
}

}  // namespace sievegrad::detail::gpu
