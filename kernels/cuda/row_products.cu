// Products that read dense rows straight from global memory, and segment sums, which are the same
// product with ones for values.
//
// In SpMM, part of a warp takes each row, and long rows are cut into chunks that are summed apart.
// In SDDMM, part of a warp takes each entry.

#include "elements.cuh"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

/// The stored entries are cut into chunks of this length, whatever their rows. A row's head reaches
/// to the first cut that leaves it a chunk's length, and each later chunk of the row is a tail.
/// Tails are summed first, each by a team of its own, so no team's share grows with a long row.
constexpr Int chunk_length = 128;

__device__ Int first_tail(Int row_begin) { return ceil_div(row_begin, chunk_length) + 1; }

/// y[b, r, :] = bias[r] + the sum over row r's entries k of values[k] x[b, indices[k], :].
struct RowSums {
  Elements offsets;
  Elements indices;
  Int rows = 0;
  Int stored = 0;
  const void* values = nullptr;  ///< Not read by the kernels for single elements.
  const void* bias = nullptr;
  const void* x = nullptr;
  void* y = nullptr;
  ReduceOp op = ReduceOp::Sum;  ///< The kernels for single elements take Max and Min too.
  // In vectors.
  Int width = 0;
  Int x_stride = 0;
  Int y_stride = 0;
  Int batches = 1;
  Int x_batch_stride = 0;

  // A team is `across` lanes over the width times `along` lanes over the entries, within a warp.
  int across = 1;
  int along = 1;
  Int chunks = 0;
  void* tails = nullptr;  ///< [batches, chunks, width], in the computed type.
};

/// What one team sums: entries, and then the tails that others have summed.
struct Share {
  Int begin = 0, end = 0;
  Int tails_begin = 0, tails_end = 0;
};

__device__ Share head_share(const RowSums& job, Int row) {
  if (row >= job.rows) return {};
  const Int begin = job.offsets.index(row);
  const Int end = job.offsets.index(row + 1);
  return {begin, lesser(end, first_tail(begin) * chunk_length), first_tail(begin),
          ceil_div(end, chunk_length)};
}

__device__ Share tail_share(const RowSums& job, Int chunk) {
  const Int begin = chunk * chunk_length;
  const Int row = count_below(job.offsets, job.rows + 1, begin + 1) - 1;
  if (row < 0 || row >= job.rows || chunk < first_tail(job.offsets.index(row))) return {};
  return {begin, lesser(job.offsets.index(row + 1), begin + chunk_length)};
}

template <class T, int Size>
__global__ void __launch_bounds__(block_threads, 4) row_sums_kernel(RowSums job, bool sums_tails) {
  using C = Computed<T>;
  const ReduceOp op = Size == 1 ? job.op : ReduceOp::Sum;
  const auto accumulate = [op](C& sum, C term) { sum = math::combine(op, sum, term); };
  const int team_size = job.across * job.along;
  const Int item = thread_number() >> __popc(team_size - 1);
  const int lane = (threadIdx.x & (team_size - 1)) >> __popc(job.across - 1);
  const Share share = sums_tails ? tail_share(job, item) : head_share(job, item);
  const bool writes = lane == 0 && (sums_tails ? share.begin < share.end : item < job.rows);
  const Int strips = ceil_div(job.width, job.across);

  for (Int slice = blockIdx.y; slice < job.batches * strips; slice += gridDim.y) {
    const Int batch = slice / strips;
    const Int column = slice % strips * job.across + (threadIdx.x & (job.across - 1));
    const auto tail = [&](Int chunk) {
      return static_cast<Vector<C, Size>*>(job.tails) + (batch * job.chunks + chunk) * job.width +
             column;
    };
    Vector<C, Size> sum{};
    if (op != ReduceOp::Sum) sum.items[0] = math::weakest<C>(op);
    if (column < job.width) {
      const auto* x = static_cast<const Vector<T, Size>*>(job.x);
      const Int origin = batch * job.x_batch_stride + column;
#pragma unroll 4
      for (Int k = share.begin + lane; k < share.end; k += job.along) {
        const Vector<T, Size> terms = x[origin + job.indices.index(k) * job.x_stride];
        const C weight = Size == 1 ? C(1) : widen(static_cast<const T*>(job.values)[k]);
        for (int i = 0; i < Size; ++i) accumulate(sum.items[i], weight * widen(terms.items[i]));
      }
#pragma unroll 4
      for (Int chunk = share.tails_begin + lane; chunk < share.tails_end; chunk += job.along) {
        const Vector<C, Size> terms = *tail(chunk);
        for (int i = 0; i < Size; ++i) accumulate(sum.items[i], terms.items[i]);
      }
    }
    for (int distance = job.across; distance < team_size; distance *= 2) {
      for (C& own : sum.items) accumulate(own, __shfl_xor_sync(whole_warp, own, distance));
    }
    if (!writes || column >= job.width) continue;
    if (sums_tails) {
      *tail(item) = sum;
      continue;
    }
    const C shift = job.bias == nullptr ? C(0) : widen(static_cast<const T*>(job.bias)[item]);
    Vector<T, Size> result;
    for (int i = 0; i < Size; ++i) result.items[i] = narrow<T>(sum.items[i] + shift);
    static_cast<Vector<T, Size>*>(job.y)[(batch * job.rows + item) * job.y_stride + column] =
        result;
  }
}

template <class T, int Size>
void sum_rows(Gpu& gpu, RowSums job, Int longest_possible_row) {
  job.across = lanes_for(job.width, warp_size);
  job.along = lanes_for(job.stored / job.rows / 4, warp_size / job.across);
  job.chunks = longest_possible_row > chunk_length ? ceil_div(job.stored, chunk_length) : 0;
  const DeviceArray tails(gpu, sievegrad::dtype_of<Computed<T>>,
                          {job.batches, job.chunks, job.width, Size});
  job.tails = tails.data();
  for (const bool sums_tails : {true, false}) {
    Grid grid = threads_for((sums_tails ? job.chunks : job.rows) * job.across * job.along);
    grid.blocks_y = job.batches * ceil_div(job.width, job.across);
    launch(gpu, row_sums_kernel<T, Size>, grid, job, sums_tails);
  }
}

/// A team of `lanes` takes each entry, so rows of any length are balanced. Sizes are in vectors.
template <class T>
__global__ void entry_dots_kernel(Elements rows, Elements columns, Int stored, const Vector<T>* u,
                                  Int u_stride, const Vector<T>* v, Int v_stride, Int width,
                                  int lanes, T* out) {
  const Int k = thread_number() >> __popc(lanes - 1);
  const int lane = threadIdx.x & (lanes - 1);
  Computed<T> dot = 0;
  if (k < stored) {
    u += rows.index(k) * u_stride;
    v += columns.index(k) * v_stride;
#pragma unroll 4
    for (Int column = lane; column < width; column += lanes) {
      const Vector<T> left = u[column];
      const Vector<T> right = v[column];
      for (int i = 0; i < Vector<T>::size; ++i) dot += widen(left.items[i]) * widen(right.items[i]);
    }
  }
  for (int distance = 1; distance < lanes; distance *= 2) {
    dot += __shfl_xor_sync(whole_warp, dot, distance);
  }
  if (k < stored && lane == 0) out[k] = narrow<T>(dot);
}

}  // namespace

void spmm_by_rows(Gpu& gpu, const CompressedRows& pattern, const void* values, const View& x,
                  const void* bias, const View& y) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    constexpr int size = Vector<T>::size;
    const RowSums job{.offsets = {pattern.offsets, pattern.index_dtype},
                      .indices = {pattern.indices, pattern.index_dtype},
                      .rows = pattern.rows,
                      .stored = pattern.stored,
                      .values = values,
                      .bias = bias,
                      .x = x.data,
                      .y = y.data,
                      .width = y.shape[1] / size,
                      .x_stride = x.strides[0] / size,
                      .y_stride = y.strides[0] / size};
    sum_rows<T, size>(gpu, job, pattern.columns);
  });
}

void sddmm_by_entries(Gpu& gpu, const CompressedRows& pattern, const View& u, const View& v,
                      const View& out) {
  const View& rows = entry_rows(gpu, pattern);
  with_floating_type(u.dtype, [&]<class T>(T) {
    constexpr int size = Vector<T>::size;
    const Int width = u.shape[1] / size;
    // Eight lanes read a whole cache line; more only pay once each still has several vectors.
    const int lanes = std::max(lanes_for(width, 8), lanes_for(width / 4, warp_size));
    launch(gpu, entry_dots_kernel<T>, threads_for(pattern.stored * lanes), rows,
           Elements(pattern.indices, pattern.index_dtype), pattern.stored, u.as<Vector<T>>(),
           u.strides[0] / size, v.as<Vector<T>>(), v.strides[0] / size, width, lanes, out.as<T>());
  });
}

void Gpu::segment_reduce(ReduceOp op, const View& in, const View& offsets, const View& order,
                         const View& out) {
  if (!is_floating_point(in.dtype) && in.dtype != int64) {
    const DeviceArray sums(*this, int64, out.shape);
    segment_reduce(op, converted(*this, in, int64).view(), offsets, order, sums.view());
    return copy(sums.view(), out);
  }
  const Int inner = out.shape[2];
  const RowSums job{.offsets = offsets,
                    .indices = order,
                    .rows = out.shape[1],
                    .stored = order.numel(),
                    .x = in.data,
                    .y = out.data,
                    .op = op,
                    .width = inner,
                    .x_stride = inner,
                    .y_stride = inner,
                    .batches = out.shape[0],
                    .x_batch_stride = in.shape[1] * inner};
  const auto run = [&]<class T>(T) { sum_rows<T, 1>(*this, job, job.stored); };
  if (is_floating_point(in.dtype)) return with_floating_type(in.dtype, run);
  run(Int{});
}

}  // namespace sievegrad::detail::gpu
