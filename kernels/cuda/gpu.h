#pragma once

#include <sievegrad/core/detail/mutex.h>

#include <cuda_runtime_api.h>

#include <functional>
#include <map>

#include "device_state.h"
#include "module.h"

struct CUctx_st;
struct cublasContext;
struct cusparseContext;

namespace sievegrad::detail::gpu {

/// Throws a DeviceError or an OutOfMemoryError: "CUDA failed while <action>".
void check(cudaError_t status, const char* action);

/// Called once, before the first Gpu is made.
void find_driver_functions();

struct GpuLimits {
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that one block can ask for.
  Int memory_bytes = 0;
  double memory_bytes_per_cycle = 0;
  int major = 0;  ///< The compute capability.
  int minor = 0;
};

/// Whether cuBLAS can read or write a matrix where it lies.
bool suits_blas(const View& matrix);

/// The tensor cores' instructions, for a dense left factor and for a 2:4 one.
enum class Instruction : bool { Mma, MmaSp };

/// One GPU. All its work is queued in one order, whatever the thread and however often the stream
/// changes, so memory can be released, and a plan used, as soon as the last kernel is queued.
class Gpu final : public CudaBackend {
 public:
  /// Locks the GPU's stream, and makes this GPU's context the thread's current one. Hold it for a
  /// few calls into CUDA only: nothing else may be locked or allocated under it.
  class StreamLock {
   public:
    explicit StreamLock(Gpu& gpu);
    StreamLock(const StreamLock&) = delete;
    StreamLock& operator=(const StreamLock&) = delete;
    ~StreamLock();

    cudaStream_t stream() const { return gpu_.stream_; }
    const Gpu& gpu() const { return gpu_; }

   private:
    Gpu& gpu_;
    std::lock_guard<Mutex> lock_;
    CUctx_st* previous_context_ = nullptr;
  };

  Gpu(int index, const std::atomic<bool>& allow_tf32);
  const GpuLimits& limits() const { return limits_; }
  bool allows_tf32() const { return allow_tf32_; }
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
            .most_spgemm_entries = INT32_MAX,
            .is_asynchronous = true,
            .has_routes = true};
  }
  SIEVEGRAD_ALL_REQUIRED_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_BLOCK_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TWO_OF_FOUR_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_EXPANDING_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TILED_ATTENTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_CROSS_ENTROPY_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_DROPOUT_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_MANY_STEPS_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_CHECK_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_MENDING_KERNELS(SIEVEGRAD_OVERRIDE)

  using Backend::supports;
  bool supports(const BlockFormat& problem) override;
  bool supports(const TwoOfFourProblem& problem) override;
  bool supports(const AttentionFormat& problem) override;
  bool supports(const CrossEntropyRule& /*problem*/) override { return true; }
  bool supports(const Dropout& /*problem*/) override { return true; }
  bool supports(const ManySteps& /*problem*/) override { return true; }
  std::vector<KernelParameter> parameters(const BlockProblem& problem) override;
  std::string hardware() override { return name_; }

  /// `sort`, in fewer passes, for keys that differ in their lowest `bits` bits only.
  void sort_low_bits(const View& keys, int bits, const View& sorted, const View& order);
  /// out = alpha a b + beta out, for floating matrices or batches of them. `out` suits cuBLAS.
  void blas_product(const View& a, const View& b, const View& out, double alpha, double beta);

  /// In the GPU's memory.
  CheckRecord* check_record() const { return &state_->record; }
  void note_open_check(const StreamLock& /*lock*/) { has_open_checks_ = true; }
  /// Makes the counter of `owner` hold `wanted`, for a kernel that advances it by one.
  void with_counter(const StreamLock& lock, const void* owner, const Counter& wanted,
                    const std::function<void(Counter*)>& launch_advancing);

 private:
  /// What one of the state's counters will hold once the queued kernels have run.
  struct KnownCounter {
    std::size_t position;
    std::optional<Counter> contents{};
  };

  void trim_pool(const StreamLock& lock);
  cusparseContext* sparse_library(const StreamLock& lock);

  int index_;
  const std::atomic<bool>& allow_tf32_;
  std::string name_;
  GpuLimits limits_;
  DeviceState* state_ = nullptr;
  std::atomic<bool> has_open_checks_ = false;
  Mutex verdicts_mutex_;  ///< Held throughout a check.
  std::map<std::pair<Instruction, DType>, bool> verdicts_;
  Mutex mutex_;  ///< Guards all that follows.
  cudaStream_t stream_ = nullptr;
  cudaEvent_t handover_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  cublasContext* blas_ = nullptr;
  cusparseContext* sparse_ = nullptr;
  std::map<const void*, KnownCounter> counters_;
  Int allocated_ = 0;
  Int peak_ = 0;
  Int downloaded_ = 0;
};

}  // namespace sievegrad::detail::gpu
