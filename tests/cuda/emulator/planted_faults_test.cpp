// The emulator is only worth running if it fails on broken kernels. Each kernel here runs once as
// it should be written, and once with a fault.

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>
#include <simt_matrices.h>

#include <numeric>
#include <vector>

namespace {

constexpr int threads = 64;
using Numbers = std::vector<int>;

int* shared() { return reinterpret_cast<int*>(dynamic_shared_memory); }

/// One block, with a word of shared memory for each thread.
template <class... Parameters, class... Arguments>
cudaError_t run(void (*kernel)(Parameters...), Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(1);
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = threads * sizeof(int);
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

enum class Fault {
  None,
  NoBarrier,
  NoWait,
  ShortWait,
  LostLane,
  LostWarp,
  GlobalOverrun,
  SharedOverrun
};

__global__ void reverse_kernel(const int* in, int* out, Fault fault) {
  if (fault == Fault::LostWarp && threadIdx.x >= 32) return;
  __pipeline_memcpy_async(shared() + threadIdx.x, in + threadIdx.x, sizeof(int));
  __pipeline_commit();
  if (fault != Fault::NoWait) __pipeline_wait_prior(fault == Fault::ShortWait ? 1 : 0);
  if (fault != Fault::NoBarrier) __syncthreads();
  if (fault == Fault::LostLane && threadIdx.x == 5) return;
  const unsigned mirror = threads - 1 - threadIdx.x + (fault == Fault::SharedOverrun ? 1 : 0);
  const int neighbours = __shfl_xor_sync(~0U, shared()[mirror], 1);
  out[(threadIdx.x ^ 1) + (fault == Fault::GlobalOverrun ? 1 : 0)] = neighbours;
}

/// "right", "wrong", or what the emulator reports.
std::string outcome(Fault fault) {
  Numbers in(threads);
  Numbers out(threads);
  std::iota(in.begin(), in.end(), 0);
  const cudaError_t status = run(reverse_kernel, in.data(), out.data(), fault);
  if (status != cudaSuccess) return cudaGetErrorString(status);
  return out == Numbers(in.rbegin(), in.rend()) ? "right" : "wrong";
}

class Emulator : public testing::TestWithParam<simt::Order> {
  void SetUp() override { simt::set_order(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(Orders, Emulator,
                         testing::Values(simt::Order::Forward, simt::Order::Reversed,
                                         simt::Order::Shuffled));

TEST_P(Emulator, RunsASoundKernel) { EXPECT_EQ(outcome(Fault::None), "right"); }

TEST_P(Emulator, ShowsAMissingBarrier) { EXPECT_EQ(outcome(Fault::NoBarrier), "wrong"); }

TEST_P(Emulator, ShowsACopyThatNobodyWaitsFor) {
  EXPECT_EQ(outcome(Fault::NoWait), "wrong");
  EXPECT_EQ(outcome(Fault::ShortWait), "wrong");
}

TEST_P(Emulator, ReportsLostThreadsAndRecovers) {
  EXPECT_EQ(outcome(Fault::LostLane), "a collective or a barrier lost a lane in block 0");
  EXPECT_EQ(outcome(Fault::LostWarp), "a barrier lost a warp in block 0");
  EXPECT_EQ(outcome(Fault::None), "right");
}

__global__ void sparse_kernel(std::uint32_t metadata) {
  float sums[4] = {};
  const std::uint32_t zeros[4] = {};
  ptx::mma_sp<__half>(sums, zeros, zeros, metadata);
}

TEST_P(Emulator, ReportsPositionsThatDoNotAscend) {
  EXPECT_STREQ(cudaGetErrorString(run(sparse_kernel, 0x44414444U)),
               "2:4 positions do not ascend in block 0");
  EXPECT_EQ(run(sparse_kernel, 0x44444444U), cudaSuccess);
}

#ifdef __SANITIZE_ADDRESS__
TEST_P(Emulator, ReportsOverruns) {
  EXPECT_DEATH(outcome(Fault::GlobalOverrun), "heap-buffer-overflow");
  EXPECT_DEATH(outcome(Fault::SharedOverrun), "heap-buffer-overflow");
}
#endif

}  // namespace
