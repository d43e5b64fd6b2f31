// Kernels whose results are positions.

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

/// An unsigned number, as wide as the dtype, that orders scores as `top_k` does.
__device__ Key key_at(Elements scores, Int i) {
  if (scores.dtype == float32) return floating_key<std::uint32_t>(((const float*)scores.data)[i]);
  if (scores.dtype == float64) return floating_key<Key>(((const double*)scores.data)[i]);
  if (scores.dtype == boolean) return ((const bool*)scores.data)[i] ? 1 : 0;
  return ((const Key*)scores.data)[i] ^ Key { 1 } << 63;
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
__global__ void count_digits_kernel(Elements scores, Int size, int shift, Threshold* threshold) {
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
  Elements scores;
  Int size;
  Int runs;
  Int wanted;
  const Threshold* threshold;  ///< Null selects the keys above zero.
  /// A zero, then each run's count of larger keys, then each run's count of ties. The second pass
  /// gets their running sums.
  Int* tallies;
  Int* out;  ///< Null in the first pass.
};

__global__ void select_kernel(Selection job) {
  const Int run = thread_number() / warp_size;
  const unsigned lane = threadIdx.x % warp_size;
  if (run >= job.runs) return;
  const bool writes = job.out != nullptr;
  const Key least = job.threshold ? job.threshold->key : 0;
  const Int wanted_ties = job.threshold ? job.wanted - job.threshold->above : 0;
  Int larger = writes ? job.tallies[run] : 0;
  Int ties = writes ? job.tallies[job.runs + run] - job.tallies[job.runs] : 0;

  const Int end = lesser(job.size, (run + 1) * run_length);
  for (Int i = run * run_length + lane; i - lane < end; i += warp_size) {
    const Key key = i < end ? key_at(job.scores, i) : 0;
    const unsigned larger_lanes = __ballot_sync(whole_warp, key > least);
    const unsigned tied_lanes = __ballot_sync(whole_warp, i < end && key == least);
    const unsigned earlier = (1U << lane) - 1;
    const Int ties_before = ties + __popc(tied_lanes & earlier);
    if (writes && i < end && (key > least || (key == least && ties_before < wanted_ties))) {
      job.out[larger + __popc(larger_lanes & earlier) + lesser(ties_before, wanted_ties)] = i;
    }
    larger += __popc(larger_lanes);
    ties += __popc(tied_lanes);
  }
  if (writes || lane != 0) return;
  if (run == 0) job.tallies[0] = 0;
  job.tallies[1 + run] = larger;
  job.tallies[1 + job.runs + run] = ties;
}

void select(Gpu& gpu, const View& scores, const Threshold* threshold, const View& out) {
  const Int runs = ceil_div(scores.numel(), run_length);
  const DeviceArray tallies(gpu, int64, 1 + 2 * runs);
  Selection job{scores, scores.numel(), runs, out.numel(), threshold, tallies.as<Int>(), nullptr};
  launch(gpu, select_kernel, threads_for(runs * warp_size), job);
  gpu.cumsum(tallies.view(), tallies.view());
  job.out = out.as<Int>();
  launch(gpu, select_kernel, threads_for(runs * warp_size), job);
}

}  // namespace

void Gpu::iota(const View& out) {
  launch(*this, iota_kernel, threads_for(out.numel()), out.as<Int>(), out.numel());
}

void Gpu::lower_bound(const View& sorted, const View& needles, const View& out) {
  launch(*this, lower_bound_kernel, threads_for(out.numel()), sorted, sorted.numel(),
         needles.as<Int>(), out.as<Int>(), out.numel());
}

void Gpu::nonzero(const View& mask, const View& out) { select(*this, mask, nullptr, out); }

void Gpu::top_k(const View& scores, const View& out) {
  const DeviceArray memory(*this, uint8, sizeof(Threshold));
  fill(0, memory.view());
  auto* threshold = memory.as<Threshold>();
  Grid counting = threads_for(ceil_div(scores.numel(), run_length) * warp_size);
  counting.shared_bytes = sizeof(unsigned[digit_count]);
  const Grid choosing{.shared_bytes = sizeof(Int[digit_count])};
  for (int shift = 8 * element_size(scores.dtype) - digit_bits; shift >= 0; shift -= digit_bits) {
    launch(*this, count_digits_kernel, counting, scores, scores.numel(), shift, threshold);
    launch(*this, choose_digit_kernel, choosing, out.numel(), shift, threshold);
  }
  select(*this, scores, threshold, out);
}

}  // namespace sievegrad::detail::gpu
