// A warp takes each row, 32 entries at a time: each lane weighs one entry, and then all lanes add
// the 32 weighted rows together. Weights are never stored. Backward computes them again by rows for
// the queries, and by columns for the keys and values, so each sum has one owner.
// Matrices are stored as S, and are computed as T.

#include "sparse.h"
#include "teams.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// A warp holds a strip of this many columns of a sum. Wider sums take a blockIdx.y for each strip.
constexpr int columns_per_lane = 4;
constexpr Int strip_width = Int{columns_per_lane} * warp_size;

template <class T>
struct Matrices {
  Matrices(const View& view) : data(view.as<T>()), rows(view.shape[1]), width(view.shape[2]) {}

  __device__ T* row(Int item, Int index) const { return data + (item * rows + index) * width; }

  T* data;
  Int rows, width;
};

template <class S, class T = Computed<S>>
__device__ T dot(const Matrices<S>& a, Int i, const Matrices<S>& b, Int j, Int item) {
  const S* left = a.row(item, i);
  const S* right = b.row(item, j);
  T total = 0;
#pragma unroll 4
  for (Int d = 0; d < a.width; ++d) total += widen(left[d]) * widen(right[d]);
  return total;
}

__device__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }

template <class S>
struct Strip {
  using T = Computed<S>;

  /// Adds weight x[item, index, :] for the weights and indices of the first `count` lanes.
  __device__ void add(const Matrices<S>& x, Int item, T weight, Int index, Int count) {
    if (first >= x.width) return;
    for (int source = 0; source < lesser<Int>(count, warp_size); ++source) {
      const T factor = __shfl_sync(whole_warp, weight, source);
      const S* row = x.row(item, __shfl_sync(whole_warp, index, source));
      for (int i = 0; i < columns_per_lane; ++i) {
        if (column(i) < x.width) sums[i] += factor * widen(row[column(i)]);
      }
    }
  }

  __device__ void write(const Matrices<S>& y, Int item, Int row, T factor) const {
    for (int i = 0; i < columns_per_lane; ++i) {
      if (column(i) < y.width) y.row(item, row)[column(i)] = narrow<S>(sums[i] * factor);
    }
  }

  __device__ Int column(int i) const { return first + Int{i} * warp_size + lane(); }

  Int first;
  T sums[columns_per_lane] = {};
};

/// The row of a pattern that this thread's warp takes. Past the last one, `item` is too large.
struct Line {
  __device__ Line(Elements offsets, Int rows)
      : item(thread_number() / warp_size / rows),
        index(thread_number() / warp_size % rows),
        begin(offsets.index(index)),
        end(offsets.index(index + 1)) {}

  Int item, index, begin, end;
};

template <class S>
struct Job {
  using T = Computed<S>;

  explicit Job(const AttentionRows& given)
      : offsets(given.pattern.offsets, given.pattern.index_dtype),
        indices(given.pattern.indices, given.pattern.index_dtype),
        items(given.q.shape[0]),
        stored(given.pattern.stored),
        q(given.q),
        k(given.k),
        v(given.v),
        statistics(given.statistics),
        bias(static_cast<const T*>(given.bias)),
        kept(given.kept),
        scale(static_cast<T>(given.scale)),
        kept_scale(static_cast<T>(given.kept_scale)) {}

  __device__ T score(Int item, Int row, Int column, Int entry) const {
    return dot(q, row, k, column, item) * scale + (bias == nullptr ? T(0) : bias[entry]);
  }

  __device__ T weight(Int item, Int row, Int column, Int entry) const {
    const T* top_and_inverse_total = statistics.row(item, row);
    return std::exp(score(item, row, column, entry) - top_and_inverse_total[0]) *
           top_and_inverse_total[1];
  }

  __device__ T dropout(Int item, Int entry) const {
    return kept == nullptr ? T(1) : kept[item * stored + entry] ? kept_scale : T(0);
  }

  Elements offsets, indices;
  Int items, stored;
  Matrices<S> q, k, v;
  Matrices<T> statistics;
  const T* bias;
  const bool* kept;
  T scale, kept_scale;
};

template <class S, class T>
__global__ void forward_kernel(Job<S> job, Matrices<S> y, Int strips) {
  const Line row(job.offsets, job.q.rows);
  if (row.item >= job.items) return;
  const T lowest = math::weakest<T>(ReduceOp::Max);
  for (Int slice = blockIdx.y; slice < strips; slice += gridDim.y) {
    Strip<S> strip{slice * strip_width};
    T top = lowest;
    T total = 0;
    for (Int first = row.begin; first < row.end; first += warp_size) {
      const Int entry = first + lane();
      const Int column = entry < row.end ? job.indices.index(entry) : 0;
      const T score = entry < row.end ? job.score(row.item, row.index, column, entry) : lowest;
      const T higher =
          math::combine(ReduceOp::Max, top, over_team(ReduceOp::Max, score, warp_size));
      if (higher == lowest) continue;
      const T shrink = std::exp(top - higher);
      const T weight = std::exp(score - higher);
      top = higher;
      total = total * shrink + over_team(ReduceOp::Sum, weight, warp_size);
      for (T& sum : strip.sums) sum *= shrink;
      strip.add(job.v, row.item, entry < row.end ? weight * job.dropout(row.item, entry) : T(0),
                column, row.end - first);
    }
    strip.write(y, row.item, row.index, row.begin == row.end ? T(0) : 1 / total);
    if (slice > 0 || lane() > 0) continue;
    job.statistics.row(row.item, row.index)[0] = top;
    job.statistics.row(row.item, row.index)[1] = 1 / total;
  }
}

/// A row's centre is the weighted mean of its weights' gradients.
template <class S, class T>
__global__ void centres_kernel(Job<S> job, Matrices<S> dy, T* centres) {
  const Line row(job.offsets, job.q.rows);
  if (row.item >= job.items) return;
  T centre = 0;
  for (Int entry = row.begin + lane(); entry < row.end; entry += warp_size) {
    const Int column = job.indices.index(entry);
    centre += job.weight(row.item, row.index, column, entry) * job.dropout(row.item, entry) *
              dot(dy, row.index, job.v, column, row.item);
  }
  centre = over_team(ReduceOp::Sum, centre, warp_size);
  if (lane() == 0) centres[row.item * job.q.rows + row.index] = centre;
}

/// One side of backward: the pattern by rows, or by columns with each entry's place in it.
template <class S>
struct Side {
  using T = Computed<S>;

  Elements offsets, indices, sources;
  Matrices<S> others;  ///< k or q, whose weighted sum goes to `gradient`.
  Matrices<S> gradient;
  Matrices<S> dv;  ///< Written by columns.
  T* dbias;        ///< Written by rows, unless it is null.
};

template <class S, class T, bool ByColumns>
__global__ void backward_kernel(Job<S> job, Side<S> side, Matrices<S> dy, const T* centres,
                                Int strips) {
  const Line line(side.offsets, side.gradient.rows);
  if (line.item >= job.items) return;
  for (Int slice = blockIdx.y; slice < strips; slice += gridDim.y) {
    Strip<S> by_slopes{slice * strip_width};
    Strip<S> by_weights{slice * strip_width};
    for (Int first = line.begin; first < line.end; first += warp_size) {
      Int other = 0;
      T weight = 0;
      T slope = 0;
      if (const Int at = first + lane(); at < line.end) {
        other = side.indices.index(at);
        const Int entry = ByColumns ? side.sources.index(at) : at;
        const Int row = ByColumns ? other : line.index;
        const Int column = ByColumns ? line.index : other;
        const T dropout = job.dropout(line.item, entry);
        weight = job.weight(line.item, row, column, entry);
        slope = weight * (dropout * dot(dy, row, job.v, column, line.item) -
                          centres[line.item * job.q.rows + row]);
        weight *= dropout;
        if (side.dbias != nullptr && slice == 0) side.dbias[line.item * job.stored + at] = slope;
      }
      by_slopes.add(side.others, line.item, slope, other, line.end - first);
      if (ByColumns) by_weights.add(dy, line.item, weight, other, line.end - first);
    }
    by_slopes.write(side.gradient, line.item, line.index, job.scale);
    if (ByColumns) by_weights.write(side.dv, line.item, line.index, 1);
  }
}

Grid warp_for_each_row(const View& matrices, Int width) {
  Grid grid = threads_for(matrices.shape[0] * matrices.shape[1] * warp_size);
  grid.blocks_y = std::max<Int>(ceil_div(width, strip_width), 1);
  return grid;
}

}  // namespace

void Gpu::attention(const AttentionRows& job, const View& y) {
  const Grid grid = warp_for_each_row(y, y.shape[2]);
  with_floating_type(y.dtype, [&]<class S>(S) {
    using T = Computed<S>;
    launch(*this, forward_kernel<S, T>, grid, Job<S>(job), y, grid.blocks_y);
  });
}

void Gpu::attention_backward(const AttentionRows& job, const View& dy, const View& dq,
                             const View& dk, const View& dv, void* dbias) {
  const TransposedPlan& plan = transposed_plan(*this, job.pattern);
  const DeviceArray centres(*this, job.statistics.dtype, {dy.shape[0], dy.shape[1]});
  const Grid by_rows = warp_for_each_row(dq, dq.shape[2]);
  const Grid by_columns = warp_for_each_row(dk, std::max(dk.shape[2], dv.shape[2]));
  with_floating_type(dy.dtype, [&]<class S>(S) {
    using T = Computed<S>;
    const Job<S> typed(job);
    const Side<S> queries{typed.offsets, typed.indices, {}, job.k, dq, dv, static_cast<T*>(dbias)};
    const Side<S> keys{
        plan.offsets.view(), plan.indices.view(), plan.sources.view(), job.q, dk, dv, nullptr};
    launch(*this, centres_kernel<S, T>, warp_for_each_row(dq, 1), typed, dy, centres.as<T>());
    launch(*this, backward_kernel<S, T, false>, by_rows, typed, queries, dy, centres.as<T>(),
           by_rows.blocks_y);
    launch(*this, backward_kernel<S, T, true>, by_columns, typed, keys, dy, centres.as<T>(),
           by_columns.blocks_y);
  });
}

}  // namespace sievegrad::detail::gpu
