#include <gtest/gtest.h>
#include <sievegrad/kernels/cuda.h>
#include <sievegrad/kernels/detail/compute.h>

#include <future>

namespace sievegrad::detail {
namespace {

constexpr Device gpu(DeviceType::Cuda);
constexpr Int mebibyte = 1 << 20;

Array bytes(Int count) { return compute::empty(count, uint8, gpu); }

/// Takes several kernels and some scratch space to find count * (count - 1) / 2.
Int sum_below(Int count, Device device) {
  const Array sorted = compute::sort(compute::iota(count, device)).keys;
  return compute::item(compute::reduce(ReduceOp::Sum, sorted, 0)).to<Int>();
}

TEST(Gpu, CountsItsMemory) {
  cuda::empty_cache();
  cuda::reset_peak_memory_stats();
  const MemoryStats before = cuda::memory_stats();
  EXPECT_EQ(before.peak, before.allocated);
  {
    const Array held = bytes(100 * mebibyte);
    EXPECT_EQ(cuda::memory_stats().allocated, before.allocated + 100 * mebibyte);
  }
  const MemoryStats after = cuda::memory_stats();
  EXPECT_EQ(after.allocated, before.allocated);
  EXPECT_EQ(after.peak, before.allocated + 100 * mebibyte);
  EXPECT_GE(after.cached, 100 * mebibyte);
  cuda::empty_cache();
  EXPECT_LT(cuda::memory_stats().cached, 100 * mebibyte);
}

TEST(Gpu, StaysUsableAfterRunningOutOfMemory) {
  const Int before = cuda::memory_stats().allocated;
  EXPECT_THROW(bytes(Int{1} << 50), OutOfMemoryError);
  std::vector<Array> held;
  try {
    for (;;) held.push_back(bytes(256 * mebibyte));
  } catch (const OutOfMemoryError& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("cuda:0 has no room")) << error.what();
  }
  EXPECT_FALSE(held.empty());
  held.clear();
  EXPECT_EQ(sum_below(1000, gpu), 499500);
  EXPECT_EQ(cuda::memory_stats().allocated, before);
  cuda::empty_cache();
}

TEST(Gpu, KeepsItsWorkInOrderAcrossStreams) {
  const auto legacy = reinterpret_cast<cuda::Stream>(0x1);      // NOLINT: cudaStreamLegacy
  const auto per_thread = reinterpret_cast<cuda::Stream>(0x2);  // NOLINT: cudaStreamPerThread
  ASSERT_EQ(cuda::current_stream(), nullptr);
  const Array early = compute::full(1000, 3, int64, gpu);
  cuda::set_current_stream(legacy);
  EXPECT_EQ(cuda::current_stream(), legacy);
  EXPECT_EQ(compute::item(compute::reduce(ReduceOp::Sum, early, 0)).to<Int>(), 3000);
  EXPECT_THROW(cuda::set_current_stream(per_thread), ValueError);
  cuda::set_current_stream(nullptr);
}

TEST(Gpu, WorksFromManyThreadsOnEveryGpu) {
  std::vector<std::future<Int>> sums;
  for (int thread = 0; thread < 8; ++thread) {
    const Device device(DeviceType::Cuda, thread % cuda::device_count());
    sums.push_back(std::async(std::launch::async, sum_below, 10000 + thread, device));
  }
  for (Int thread = 0; thread < 8; ++thread) {
    EXPECT_EQ(sums[thread].get(), (10000 + thread) * (9999 + thread) / 2);
  }
}

TEST(Gpu, RefusesDevicesThatAreNoGpus) {
  EXPECT_TRUE(cuda::is_available());
  EXPECT_THROW(cuda::synchronize(cpu), DeviceError);
  EXPECT_THROW(compute::iota(3, Device(DeviceType::Cuda, cuda::device_count())), DeviceError);
}

/// Constructed before the module loads, so destroyed after the CUDA runtime has shut down.
Array kept_until_exit;

TEST(Gpu, LetsAnArrayOutliveTheRuntime) {
  kept_until_exit = compute::full({}, 7, int64, gpu);
  EXPECT_EQ(compute::item(kept_until_exit).to<Int>(), 7);
}

}  // namespace
}  // namespace sievegrad::detail
