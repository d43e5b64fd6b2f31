// These kernels read a result, and do nothing more unless it holds NaN.

#include "any_matrix.cuh"
#include "mending.h"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

constexpr Int warp_elements = 512;

/// A matrix, cut into pieces of the lines along which it lies in memory. A warp takes each piece.
struct ScannedMatrix {
  explicit ScannedMatrix(const View& view)
      : matrix(view),
        by_columns(is_column_major(view) || view.shape[1] == 1),
        lines(view.shape[by_columns ? 1 : 0]),
        length(view.shape[by_columns ? 0 : 1]) {}

  Grid grid() const { return threads_for(lines * ceil_div(length, warp_elements) * warp_size); }

  /// Replaces each NaN of this thread's share by `sum(row, column)`.
  template <class C, class Sum>
  __device__ void mend(const Sum& sum) const {
    const Int pieces = ceil_div(length, warp_elements);
    const Int line = thread_number() / warp_size / pieces;
    const Int first =
        thread_number() / warp_size % pieces * warp_elements + threadIdx.x % warp_size;
    if (line >= lines) return;
    constexpr int count = warp_elements / warp_size;
    const Int line_stride = by_columns ? matrix.column_stride : matrix.row_stride;
    const Int stride = by_columns ? matrix.row_stride : matrix.column_stride;
    unsigned spoiled = 0;
    with_elements<C>(matrix.elements.data, matrix.elements.dtype, [&](const auto* typed) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const Int at = first + Int{i} * warp_size;
        if (at < length && math::is_nan(widen(typed[line * line_stride + at * stride]))) {
          spoiled |= 1U << i;
        }
      }
    });
#pragma unroll 1
    for (Int at = first; spoiled != 0; at += warp_size, spoiled >>= 1) {
      if ((spoiled & 1) == 0) continue;
      const Int row = by_columns ? at : line;
      const Int column = by_columns ? line : at;
      matrix.store(row, column, sum(row, column));
    }
  }

  AnyMatrix matrix;
  bool by_columns;
  Int lines, length;
};

struct MaskedMatrix {
  __device__ bool has(Int row, Int column) const {
    return mask.elements.data == nullptr || mask.load<Int>(row, column) != 0;
  }

  AnyMatrix values, mask;
};

struct StoredSums {
  Elements offsets, indices;
  Elements sources;  ///< Where each block is stored; null if they are in order.
  Elements blocks;
  Int height, width;
  Int strides[3];
  MaskedMatrix x;
  double alpha, beta;
  AnyMatrix addend;
};

template <class C>
__global__ void mend_sums_kernel(const __grid_constant__ StoredSums a,
                                 const __grid_constant__ ScannedMatrix y) {
  y.mend<C>([&](Int row, Int column) {
    C sum = 0;
    const Int end = a.offsets.index(row / a.height + 1);
    for (Int k = a.offsets.index(row / a.height); k < end && !math::is_nan(sum); ++k) {
      const Int block = a.sources.data == nullptr ? k : a.sources.index(k);
      const Int start = block * a.strides[0] + row % a.height * a.strides[1];
      const Int first = a.indices.index(k) * a.width;
      for (Int j = 0; j < a.width; ++j) {
        if (!a.x.has(first + j, column)) continue;
        sum += a.blocks.load<C>(start + j * a.strides[2]) * a.x.values.load<C>(first + j, column);
      }
    }
    sum *= C(a.alpha);
    if (a.addend.elements.data != nullptr) sum += C(a.beta) * a.addend.load<C>(row, column);
    return sum;
  });
}

struct PresentDots {
  /// Of each entry, or null if the result is a whole matrix.
  Elements rows, columns;
  AnyMatrix u;
  MaskedMatrix v;
  Int depth;
};

template <class C>
__global__ void mend_dots_kernel(const __grid_constant__ PresentDots dots,
                                 const __grid_constant__ ScannedMatrix out) {
  out.mend<C>([&](Int row, Int column) {
    if (dots.rows.data != nullptr) {
      column = dots.columns.index(row);
      row = dots.rows.index(row);
    }
    C sum = 0;
    for (Int j = 0; j < dots.depth && !math::is_nan(sum); ++j) {
      if (dots.v.has(column, j)) sum += dots.u.load<C>(row, j) * dots.v.values.load<C>(column, j);
    }
    return sum;
  });
}

}  // namespace

void mend_sums(Gpu& gpu, const BlockMatrix& a, const View& x, const View& mask,
               const Epilogue& epilogue, const View& y) {
  const Shape& strides = a.blocks.strides;
  StoredSums sums{.offsets = {a.pattern.offsets, a.pattern.index_dtype},
                  .indices = {a.pattern.indices, a.pattern.index_dtype},
                  .sources = {},
                  .blocks = a.blocks,
                  .height = a.height(),
                  .width = a.width(),
                  .strides = {strides[0], strides[1], strides[2]},
                  .x = {AnyMatrix(x), AnyMatrix(mask)},
                  .alpha = epilogue.alpha,
                  .beta = epilogue.beta,
                  .addend = AnyMatrix(epilogue.addend)};
  if (a.transposed) {
    const TransposedPlan& plan = transposed_plan(gpu, a.pattern);
    sums.offsets = plan.offsets.view();
    sums.indices = plan.indices.view();
    sums.sources = plan.sources.view();
  }
  const ScannedMatrix result(y);
  with_computed_floating_type(
      y.dtype, [&]<class C>(C) { launch(gpu, mend_sums_kernel<C>, result.grid(), sums, result); });
}

void Gpu::mend_spmm(const SparseMatrix& a, const View& x, const View& mask, const View& y) {
  mend_sums(*this, as_blocks(a, x.dtype), x, mask, {}, y);
}

void Gpu::mend_dots(const SparseMatrix* sampled, const View& u, const View& v, const View& mask,
                    const View& out) {
  PresentDots dots{{}, {}, AnyMatrix(u), {AnyMatrix(v), AnyMatrix(mask)}, u.shape[1]};
  if (sampled != nullptr) {
    dots.rows = entry_rows(*this, sampled->pattern);
    dots.columns = {sampled->pattern.indices, sampled->pattern.index_dtype};
    if (sampled->transposed) std::swap(dots.rows, dots.columns);
  }
  const ScannedMatrix result(
      sampled == nullptr ? out : contiguous_view(out.data, out.dtype, {out.numel(), 1}));
  with_computed_floating_type(out.dtype, [&]<class C>(C) {
    launch(*this, mend_dots_kernel<C>, result.grid(), dots, result);
  });
}

}  // namespace sievegrad::detail::gpu
