// The only users of CUB, each with one instantiation, since it is slow to compile.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "device_array.h"

namespace sievegrad::detail::gpu {
namespace {

/// With its own sum, CUB picks a tuning that spills registers on sm_90.
struct Add {
  __host__ __device__ Int operator()(Int a, Int b) const { return a + b; }
};

/// CUB is called twice: without scratch space it only says how much it needs.
template <class Call>
void run_with_scratch(Gpu& gpu, const char* action, const Call& call) {
  std::size_t bytes = 0;
  const auto run = [&](void* scratch) {
    const Gpu::StreamLock lock(gpu);
    check(call(scratch, bytes, lock.stream()), action);
  };
  run(nullptr);
  run(DeviceArray(gpu, uint8, static_cast<Int>(bytes)).data());
}

}  // namespace

void Gpu::sort_low_bits(const View& keys, int bits, const View& sorted, const View& order) {
  const DeviceArray positions(*this, int64, keys.shape);
  iota(positions.view());
  run_with_scratch(*this, "sorting", [&](void* scratch, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.as<const Int>(), sorted.as<Int>(),
                                           positions.as<const Int>(), order.as<Int>(), keys.numel(),
                                           0, bits, stream);
  });
}

void Gpu::sort(const View& keys, const View& sorted, const View& order) {
  sort_low_bits(keys, 64, sorted, order);
}

void Gpu::cumsum(const View& in, const View& out) {
  run_with_scratch(*this, "scanning", [&](void* scratch, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, in.as<const Int>(), out.as<Int>(), Add{},
                                          in.numel(), stream);
  });
}

}  // namespace sievegrad::detail::gpu
