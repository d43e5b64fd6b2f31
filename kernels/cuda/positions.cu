// Kernels whose results are positions. The top k, for pruning and growth, are found by radix
// selection, without sorting.

#include "elements.cuh"

namespace sievegrad::detail::gpu {
namespace {

using Key = std::uint64_t;
using Count = unsigned long long;  // What atomicAdd takes.

__global__ void iota_kernel(Int* out, Int count) {
  const Int i = thread_number();
  if (i < count) out[i] = i;
}

__global__ void lower_bound_kernel(Elements sorted, Int size, const Int* needles, Int* out,
                                   Int count) {
  const Int i = thread_number();
  if (i < count) out[i] = count_below(sorted, size, needles[i]);
}

template <class Bits, class Float>
__device__ Key floating_key(Float score) {
  constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  if (math::is_nan(score)) return ~Bits{0};
  if (score == 0) return sign;
  Bits bits;
  memcpy(&bits, &score, sizeof(bits));
  return (bits & sign) != 0 ? ~bits : bits | sign;
}

__device__ Key ascending_key(Elements scores, Int i) {
  if (scores.dtype == float32) return floating_key<std::uint32_t>(((const float*)scores.data)[i]);
  if (scores.dtype == float64) return floating_key<Key>(((const double*)scores.data)[i]);
  if (scores.dtype == boolean) return ((const bool*)scores.data)[i] ? 1 : 0;
  return ((const Key*)scores.data)[i] ^ Key { 1 } << 63;
}

struct Scores {
  Scores(const View& view, bool largest)
      : elements(view), flip(largest ? 0 : ~Key{0} >> (64 - 8 * element_size(view.dtype))) {}

  Elements elements;
  Key flip;
};

/// An unsigned number, as wide as the dtype, that is the larger, the better `top_k` finds a score.
__device__ Key key_at(Scores scores, Int i) {
  return ascending_key(scores.elements, i) ^ scores.flip;
}

constexpr int digit_bits = 8;
constexpr int digit_count = 1 << digit_bits;
static_assert(digit_count == block_threads, "each thread looks after one digit's count");

/// The search for the least key to select, from its highest digit down. It starts as zeros.
struct Threshold {
  Key key;    ///< The digits found so far.
  Int above;  ///< The count of keys that those digits show to be larger.
  Count counts[digit_count];
};

constexpr Int run_length = 1024;  ///< Keys that one warp takes.

/// Counts the digits at `shift` of the keys whose higher digits are the threshold's. The atomics
/// add integers, so their order does not matter.
__global__ void count_digits_kernel(Scores scores, Int size, int shift, Threshold* threshold) {
  constexpr Int block_keys = run_length * block_threads / warp_size;
  auto* counts = shared_memory<unsigned>();
  counts[threadIdx.x] = 0;
  __syncthreads();
  const Key found = threshold->key;
  const Int end = lesser(size, (blockIdx.x + 1) * block_keys);
  for (Int i = blockIdx.x * block_keys + threadIdx.x; i < end; i += block_threads) {
    const Key digit = (key_at(scores, i) ^ found) >> shift;
    if (digit < digit_count) atomicAdd(&counts[digit], 1U);
  }
  __syncthreads();
  const Count count = counts[threadIdx.x];
  if (count != 0) atomicAdd(&threshold->counts[threadIdx.x], count);
}

__global__ void choose_digit_kernel(Int wanted, int shift, Threshold* threshold) {
  auto* counts = shared_memory<Int>();
  counts[threadIdx.x] = static_cast<Int>(threshold->counts[threadIdx.x]);
  threshold->counts[threadIdx.x] = 0;
  __syncthreads();
  if (threadIdx.x != 0) return;
  Int above = threshold->above;
  int digit = digit_count - 1;
  while (above + counts[digit] < wanted) above += counts[digit--];
  threshold->key |= Key(digit) << shift;
  threshold->above = above;
}

/// Selects the keys above the threshold, and the first of those at it that make up `wanted`.
struct Selection {
  Scores scores;
  Int size;
  Int runs;
  Int wanted;
  const Threshold* threshold;  ///< Null selects the keys above zero.
  /// A zero, then each run's count of larger keys, then each run's count of ties. The second pass
  /// gets their running sums.
  Int* tallies;
  Int* out;  ///< Null in the first pass.
};

/// What a warp has met so far, as it goes through keys in order.
struct Tally {
  Int larger = 0;
  Int ties = 0;
};

/// Passes over the keys from `first` up to `end`, of a row that starts at `origin`. Unless `out` is
/// null, it writes the positions of those above `least`, and of the first `wanted_ties` at it.
__device__ Tally tally_run(Scores scores, Int origin, Int first, Int end, Key least,
                           Int wanted_ties, Tally met, Int* out) {
  const unsigned lane = threadIdx.x % warp_size;
  const unsigned earlier = (1U << lane) - 1;
  for (Int i = first + lane; i - lane < end; i += warp_size) {
    const Key key = i < end ? key_at(scores, origin + i) : 0;
    const unsigned larger_lanes = __ballot_sync(whole_warp, key > least);
    const unsigned tied_lanes = __ballot_sync(whole_warp, i < end && key == least);
    const Int ties_before = met.ties + __popc(tied_lanes & earlier);
    if (out != nullptr && i < end && (key > least || (key == least && ties_before < wanted_ties))) {
      out[met.larger + __popc(larger_lanes & earlier) + lesser(ties_before, wanted_ties)] = i;
    }
    met.larger += __popc(larger_lanes);
    met.ties += __popc(tied_lanes);
  }
  return met;
}

__global__ void select_kernel(Selection job) {
  const Int run = thread_number() / warp_size;
  if (run >= job.runs) return;
  const bool writes = job.out != nullptr;
  Tally met;
  if (writes) met = {job.tallies[run], job.tallies[job.runs + run] - job.tallies[job.runs]};
  met = tally_run(job.scores, 0, run * run_length, lesser(job.size, (run + 1) * run_length),
                  job.threshold ? job.threshold->key : 0,
                  job.threshold ? job.wanted - job.threshold->above : 0, met, job.out);
  if (writes || threadIdx.x % warp_size != 0) return;
  if (run == 0) job.tallies[0] = 0;
  job.tallies[1 + run] = met.larger;
  job.tallies[1 + job.runs + run] = met.ties;
}

void select(Gpu& gpu, Scores scores, Int size, const Threshold* threshold, Int wanted, Int* out) {
  const Int runs = ceil_div(size, run_length);
  const DeviceArray tallies(gpu, int64, 1 + 2 * runs);
  Selection job{scores, size, runs, wanted, threshold, tallies.as<Int>(), nullptr};
  launch(gpu, select_kernel, threads_for(runs * warp_size), job);
  gpu.cumsum(tallies.view(), tallies.view());
  job.out = out;
  launch(gpu, select_kernel, threads_for(runs * warp_size), job);
}

/// The whole device searches one row.
void select_in_long_row(Gpu& gpu, Scores scores, Int size, int key_bits, Int wanted, Int* out) {
  const DeviceArray memory(gpu, uint8, sizeof(Threshold));
  gpu.fill(0, memory.view());
  auto* threshold = memory.as<Threshold>();
  Grid counting = threads_for(ceil_div(size, run_length) * warp_size);
  counting.shared_bytes = sizeof(unsigned[digit_count]);
  const Grid choosing{.shared_bytes = sizeof(Int[digit_count])};
  for (int shift = key_bits - digit_bits; shift >= 0; shift -= digit_bits) {
    launch(gpu, count_digits_kernel, counting, scores, size, shift, threshold);
    launch(gpu, choose_digit_kernel, choosing, wanted, shift, threshold);
  }
  select(gpu, scores, size, threshold, wanted, out);
}

/// The same search within one block, for each row.
__global__ void select_in_rows_kernel(Scores scores, Int size, int key_bits, Int wanted, Int* out) {
  auto* counts = shared_memory<unsigned>();
  const Int origin = blockIdx.x * size;
  Key least = 0;
  Int above = 0;
  for (int shift = key_bits - digit_bits; shift >= 0; shift -= digit_bits) {
    for (unsigned d = threadIdx.x; d < digit_count; d += blockDim.x) counts[d] = 0;
    __syncthreads();
    for (Int i = threadIdx.x; i < size; i += blockDim.x) {
      const Key digit = (key_at(scores, origin + i) ^ least) >> shift;
      if (digit < digit_count) atomicAdd(&counts[digit], 1U);
    }
    __syncthreads();
    int digit = digit_count - 1;
    while (above + counts[digit] < wanted) above += counts[digit--];
    least |= Key(digit) << shift;
    __syncthreads();
  }
  if (threadIdx.x >= warp_size) return;
  tally_run(scores, origin, 0, size, least, wanted - above, {}, out + blockIdx.x * wanted);
}

}  // namespace

void Gpu::iota(const View& out) {
  launch(*this, iota_kernel, threads_for(out.numel()), out.as<Int>(), out.numel());
}

void Gpu::lower_bound(const View& sorted, const View& needles, const View& out) {
  launch(*this, lower_bound_kernel, threads_for(out.numel()), sorted, sorted.numel(),
         needles.as<Int>(), out.as<Int>(), out.numel());
}

void Gpu::nonzero(const View& mask, const View& out) {
  select(*this, {mask, true}, mask.numel(), nullptr, out.numel(), out.as<Int>());
}

void Gpu::top_k(const View& scores, bool largest, const View& out) {
  const Int rows = scores.shape[0];
  const Int size = scores.shape[1];
  const Int wanted = out.shape[1];
  const Int bytes = element_size(scores.dtype);
  const int key_bits = static_cast<int>(8 * bytes);
  // A long row takes a dozen launches, which a block would outlast only on this many keys.
  constexpr Int keys_per_long_row = 16 * run_length;
  if (size <= std::min(rows, Int{1} << 16) * keys_per_long_row) {
    const Grid grid{.blocks = rows,
                    .threads = size <= run_length ? warp_size : block_threads,
                    .shared_bytes = sizeof(unsigned[digit_count])};
    return launch(*this, select_in_rows_kernel, grid, Scores(scores, largest), size, key_bits,
                  wanted, out.as<Int>());
  }
  for (Int i = 0; i < rows; ++i) {
    const View row{scores.as<char>() + i * size * bytes, scores.dtype, size, 1};
    select_in_long_row(*this, {row, largest}, size, key_bits, wanted, out.as<Int>() + i * wanted);
  }
}

}  // namespace sievegrad::detail::gpu
