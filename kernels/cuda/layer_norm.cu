// A team of threads takes each row. It reads the row again for each sum, which the caches serve.

#include "teams.cuh"
#include "vectors.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <class T>
struct NormJob {
  using C = Computed<T>;
  static constexpr int size = Vector<T>::size;

  /// A weight or a bias for the columns from `first` on.
  __device__ void load_parameter(Elements from, Int row, Int first, C neutral,
                                 C (&items)[size]) const {
    if (norm.by_column) return load_items(from, first, width - first, items, neutral);
    const C own = from.data == nullptr ? neutral : from.load<C>(row);
    for (C& item : items) item = own;
  }

  __device__ C inverse_deviation(C variance) const { return 1 / std::sqrt(variance + C(norm.eps)); }

  LayerNormProblem norm;
  Int rows, width;
  int lanes;
  const T* x;
  Elements weight;
  C* statistics;
  T* out;
  Elements bias{};
  const T* dy = nullptr;
  Elements dweight{}, dbias{};
};

template <class T>
__global__ void norm_kernel(NormJob<T> job) {
  using C = Computed<T>;
  constexpr int size = NormJob<T>::size;
  const TeamRow team(job.rows, job.width, job.lanes, size);
  const T* x = job.x + team.row * job.width;
  const auto mean_about = [&](C centre, bool squared) {
    C total = 0;
    for (Int j = team.first; j < team.end; j += team.step) {
      C items[size];
      load_items(x + j, team.end - j, items, centre);
      for (const C item : items) total += (item - centre) * (squared ? item - centre : 1);
    }
    return over_team(ReduceOp::Sum, total, job.lanes) / C(job.width);
  };
  // Distances from the first element keep a large mean from swamping the sum.
  const C origin = widen(x[0]);
  const C mean = job.norm.is_centred ? origin + mean_about(origin, false) : 0;
  const C variance = mean_about(mean, true);
  if (team.leads()) {
    job.statistics[2 * team.row] = mean;
    job.statistics[2 * team.row + 1] = variance;
  }
  const C scale = job.inverse_deviation(variance);
  for (Int j = team.first; j < team.end; j += team.step) {
    C items[size], weight[size], bias[size];
    load_items(x + j, team.end - j, items);
    job.load_parameter(job.weight, team.row, j, 1, weight);
    job.load_parameter(job.bias, team.row, j, 0, bias);
    for (int i = 0; i < size; ++i) items[i] = (items[i] - mean) * scale * weight[i] + bias[i];
    store_items(items, job.out + team.row * job.width + j, team.end - j);
  }
}

/// dx, and the gradients of parameters that go by row.
template <class T>
__global__ void norm_backward_kernel(NormJob<T> job) {
  using C = Computed<T>;
  constexpr int size = NormJob<T>::size;
  const TeamRow team(job.rows, job.width, job.lanes, size);
  const Int start = team.row * job.width;
  const C mean = job.statistics[2 * team.row];
  const C scale = job.inverse_deviation(job.statistics[2 * team.row + 1]);
  // A weight that goes by row is left out of the slopes, since its gradient sums them without it.
  const auto load = [&](Int j, C(&normal)[size], C(&slope)[size]) {
    C weight[size];
    load_items(job.x + start + j, team.end - j, normal, mean);
    load_items(job.dy + start + j, team.end - j, slope);
    load_items(job.norm.by_column ? job.weight : Elements(), j, team.end - j, weight, 1);
    for (int i = 0; i < size; ++i) {
      normal[i] = (normal[i] - mean) * scale;
      slope[i] *= weight[i];
    }
  };
  C pull = 0;
  C stretch = 0;
  for (Int j = team.first; j < team.end; j += team.step) {
    C normal[size], slope[size];
    load(j, normal, slope);
    for (int i = 0; i < size; ++i) {
      pull += slope[i];
      stretch += slope[i] * normal[i];
    }
  }
  pull = over_team(ReduceOp::Sum, pull, job.lanes);
  stretch = over_team(ReduceOp::Sum, stretch, job.lanes);
  C factor = scale;
  if (!job.norm.by_column) {
    if (job.weight.data != nullptr) factor *= job.weight.template load<C>(team.row);
    if (team.leads() && job.dweight.data != nullptr) job.dweight.store(team.row, stretch);
    if (team.leads() && job.dbias.data != nullptr) job.dbias.store(team.row, pull);
  }
  const C mean_pull = job.norm.is_centred ? pull / C(job.width) : 0;
  const C mean_stretch = stretch / C(job.width);
  for (Int j = team.first; j < team.end; j += team.step) {
    C normal[size], slope[size];
    load(j, normal, slope);
    for (int i = 0; i < size; ++i) {
      slope[i] = (slope[i] - mean_pull - normal[i] * mean_stretch) * factor;
    }
    store_items(slope, job.out + start + j, team.end - j);
  }
}

/// The sums behind the gradients of parameters that go by column, as [pieces of rows, 2, width]. A
/// warp takes one piece of one strip of columns.
template <class T>
__global__ void column_sums_kernel(NormJob<T> job, Int piece_rows, Computed<T>* sums) {
  using C = Computed<T>;
  constexpr int size = NormJob<T>::size;
  const Int strips = ceil_div(job.width, Int{warp_size} * size);
  const Int warp = thread_number() / warp_size;
  const Int piece = warp / strips;
  const Int j = (warp % strips * warp_size + threadIdx.x % warp_size) * size;
  if (j >= job.width || piece * piece_rows >= job.rows) return;
  C of_weight[size] = {};
  C of_bias[size] = {};
  const Int end = lesser(job.rows, (piece + 1) * piece_rows);
  for (Int row = piece * piece_rows; row < end; ++row) {
    const C mean = job.statistics[2 * row];
    const C scale = job.inverse_deviation(job.statistics[2 * row + 1]);
    C x[size], dy[size];
    load_items(job.x + row * job.width + j, job.width - j, x);
    load_items(job.dy + row * job.width + j, job.width - j, dy);
    for (int i = 0; i < size; ++i) {
      of_weight[i] += dy[i] * ((x[i] - mean) * scale);
      of_bias[i] += dy[i];
    }
  }
  store_items(of_weight, sums + 2 * piece * job.width + j, job.width - j);
  store_items(of_bias, sums + (2 * piece + 1) * job.width + j, job.width - j);
}

/// A team of `lanes` adds up each of the 2 x width columns of those sums.
template <class C>
__global__ void add_pieces_kernel(const C* sums, Int pieces, Int width, int lanes, Elements dweight,
                                  Elements dbias) {
  const TeamRow team(2 * width, pieces, lanes, 1);
  C total = 0;
  for (Int i = team.first; i < team.end; i += team.step) total += sums[2 * i * width + team.row];
  total = over_team(ReduceOp::Sum, total, lanes);
  const Elements out = team.row < width ? dweight : dbias;
  if (team.leads() && out.data != nullptr) out.store(team.row % width, total);
}

template <class T>
NormJob<T> norm_job(const LayerNormProblem& norm, const View& x, const View& weight,
                    const void* statistics, const View& out) {
  return {norm,
          x.shape[0],
          x.shape[1],
          lanes_for(ceil_div(x.shape[1], Int{4} * NormJob<T>::size), block_threads),
          x.as<T>(),
          weight,
          static_cast<Computed<T>*>(const_cast<void*>(statistics)),
          out.as<T>()};
}

}  // namespace

void Gpu::layer_norm(const LayerNormProblem& norm, const View& x, const View& weight,
                     const View& bias, void* statistics, const View& y) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    NormJob<T> job = norm_job<T>(norm, x, weight, statistics, y);
    job.bias = bias;
    launch(*this, norm_kernel<T>, team_grid<Computed<T>>(job.rows * job.lanes), job);
  });
}

void Gpu::layer_norm_backward(const LayerNormProblem& norm, const View& x, const View& weight,
                              const void* statistics, const View& dy, const View& dx,
                              const View& dweight, const View& dbias) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    using C = Computed<T>;
    NormJob<T> job = norm_job<T>(norm, x, weight, statistics, dx);
    job.dy = dy.as<T>();
    job.dweight = dweight;
    job.dbias = dbias;
    launch(*this, norm_backward_kernel<T>, team_grid<C>(job.rows * job.lanes), job);
    if (!norm.by_column || (dweight.data == nullptr && dbias.data == nullptr)) return;
    constexpr Int most_pieces = 512;
    const Int piece_rows = std::max<Int>(32, ceil_div(job.rows, most_pieces));
    const Int pieces = ceil_div(job.rows, piece_rows);
    const Int strips = ceil_div(job.width, Int{warp_size} * job.size);
    const DeviceArray sums(*this, sievegrad::dtype_of<C>, {pieces, 2, job.width});
    launch(*this, column_sums_kernel<T>, threads_for(pieces * strips * warp_size), job, piece_rows,
           sums.as<C>());
    const int lanes = lanes_for(pieces / 16, warp_size);
    launch(*this, add_pieces_kernel<C>, team_grid<C>(2 * job.width * lanes), sums.as<C>(), pieces,
           job.width, lanes, job.dweight, job.dbias);
  });
}

}  // namespace sievegrad::detail::gpu
