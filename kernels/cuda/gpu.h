#pragma once

#include <sievegrad/core/detail/mutex.h>

#include <cuda_runtime_api.h>

#include <map>

#include "module.h"

struct cublasContext;
struct cusparseContext;

namespace sievegrad::detail::gpu {

/// Throws a DeviceError or an OutOfMemoryError: "CUDA failed while <action>".
void check(cudaError_t status, const char* action);

struct GpuLimits {
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that one block can ask for.
  Int memory_bytes = 0;
};

/// The tensor cores' instructions, for a dense left factor and for a 2:4 one.
enum class Instruction : bool { Mma, MmaSp };

/// One GPU. All its work is queued in one order, whatever the thread and however often the stream
/// changes, so memory can be released, and a plan used, as soon as the last kernel is queued.
class Gpu final : public CudaBackend {
 public:
  /// Locks the GPU's stream, and makes this GPU the thread's current one. Hold it for single calls
  /// into CUDA only: nothing else may be locked or allocated under it.
  class StreamLock {
   public:
    explicit StreamLock(Gpu& gpu);
    StreamLock(const StreamLock&) = delete;
    StreamLock& operator=(const StreamLock&) = delete;
    ~StreamLock();

    cudaStream_t stream() const { return gpu_.stream_; }

   private:
    Gpu& gpu_;
    std::lock_guard<Mutex> lock_;
    int previous_gpu_ = 0;
  };

  Gpu(int index, const std::atomic<bool>& allow_tf32);
  const GpuLimits& limits() const { return limits_; }
  /// Whether the instruction takes this dtype, may be used for it, and passes its check. The first
  /// call runs the check, which waits for the GPU, and warns if it fails.
  bool uses_tensor_cores(Instruction instruction, DType dtype);

  void synchronize() override;
  MemoryStats memory_stats() override;
  void reset_peak() override;
  void empty_cache() override;
  void* stream() override;
  void set_stream(void* stream) override;
  Int downloaded_bytes() override;

  DeviceProperties properties() const override {
    // cuSPARSE gives a product int32 offsets.
    return {.elements_worth_a_call = 1 << 16,
            .panel_elements = 1 << 25,
            .most_spgemm_entries = INT32_MAX};
  }
  SIEVEGRAD_ALL_REQUIRED_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_BLOCK_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TWO_OF_FOUR_KERNELS(SIEVEGRAD_OVERRIDE)

  using Backend::supports;
  bool supports(const BlockFormat& problem) override;
  bool supports(const TwoOfFourProblem& problem) override;
  std::vector<KernelParameter> parameters(const BlockProblem& problem) override;
  std::string hardware() override { return name_; }

  /// `sort`, in fewer passes, for keys that differ in their lowest `bits` bits only.
  void sort_low_bits(const View& keys, int bits, const View& sorted, const View& order);

 private:
  void trim_pool(const StreamLock& lock);
  cusparseContext* sparse_library(const StreamLock& lock);

  int index_;
  const std::atomic<bool>& allow_tf32_;
  std::string name_;
  GpuLimits limits_;
  Mutex verdicts_mutex_;  ///< Held throughout a check.
  std::map<std::pair<Instruction, DType>, bool> verdicts_;
  Mutex mutex_;  ///< Guards all that follows.
  cudaStream_t stream_ = nullptr;
  cudaEvent_t handover_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  cublasContext* blas_ = nullptr;
  cusparseContext* sparse_ = nullptr;
  Int allocated_ = 0;
  Int peak_ = 0;
  Int downloaded_ = 0;
};

}  // namespace sievegrad::detail::gpu
