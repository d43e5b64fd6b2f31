#include "gpu.h"

#include <cudaTypedefs.h>

namespace sievegrad::detail::gpu {
namespace {

/// The runtime also keeps a failed call's status, which CUB would take for its own.
void forget_failure() { static_cast<void>(cudaGetLastError()); }

std::string mebibytes(Int bytes) { return std::to_string(bytes >> 20) + " MiB"; }

template <class Function>
Function driver_function(const char* name) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr),
        "looking into the driver");
#else
  check(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault, nullptr),
        "looking into the driver");
#endif
  if (found == nullptr) throw DeviceError(std::string("the NVIDIA driver lacks ") + name + ".");
  return reinterpret_cast<Function>(found);
}

/// The runtime can go back to a GPU but not to none, and going back to GPU 0, which it reports for
/// a thread that has used none, would make a context there.
struct Contexts {
  PFN_cuCtxGetCurrent_v4000 get;
  PFN_cuCtxSetCurrent_v4000 set;
};
constinit Contexts contexts{};

bool is_captured(cudaStream_t stream) {
  if (stream == nullptr) return false;  // The legacy stream cannot be, and asking it may fail.
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status), "asking about a stream");
  return status != cudaStreamCaptureStatusNone;
}

double attribute_of(int gpu, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, gpu), "reading the GPU's properties");
  return value;
}

}  // namespace

void find_driver_functions() {
  contexts = {driver_function<decltype(contexts.get)>("cuCtxGetCurrent"),
              driver_function<decltype(contexts.set)>("cuCtxSetCurrent")};
}

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  forget_failure();
  const std::string message =
      std::string("CUDA failed while ") + action + ": " + cudaGetErrorString(status) + ".";
  if (status == cudaErrorMemoryAllocation) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

Gpu::StreamLock::StreamLock(Gpu& gpu) : gpu_(gpu), lock_(gpu.mutex_) {
  if (contexts.get(&previous_context_) != CUDA_SUCCESS) {
    throw DeviceError("CUDA failed while asking for the current context.");
  }
  check(cudaSetDevice(gpu.index_), "selecting the GPU");
}

Gpu::StreamLock::~StreamLock() { contexts.set(previous_context_); }

Gpu::Gpu(int index, const std::atomic<bool>& allow_tf32) : index_(index), allow_tf32_(allow_tf32) {
  const StreamLock lock(*this);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  if (properties.major < 8) {
    throw DeviceError("cuda:" + std::to_string(index) + " (" + properties.name +
                      ") is too old: sievegrad needs compute capability 8.0 or later.");
  }
  name_ = properties.name;
  limits_ = {.multiprocessors = properties.multiProcessorCount,
             .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
             .memory_bytes = static_cast<Int>(properties.totalGlobalMem),
             // Memory moves data on both edges of its clock, over a bus that is counted in bits.
             .memory_bytes_per_cycle = 2 * attribute_of(index, cudaDevAttrMemoryClockRate) *
                                       attribute_of(index, cudaDevAttrGlobalMemoryBusWidth) / 8 /
                                       attribute_of(index, cudaDevAttrClockRate),
             .major = properties.major,
             .minor = properties.minor};

  // A pool of our own, so that keeping freed memory changes nothing for the host program.
  cudaMemPoolProps pool{};
  pool.allocType = cudaMemAllocationTypePinned;
  pool.location.type = cudaMemLocationTypeDevice;
  pool.location.id = index;
  check(cudaMemPoolCreate(&pool_, &pool), "creating the memory pool");
  std::uint64_t keep_all = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all),
        "setting up the memory pool");
  check(cudaEventCreateWithFlags(&handover_, cudaEventDisableTiming), "creating an event");
  void* state = nullptr;
  check(cudaMalloc(&state, sizeof(DeviceState)), "allocating memory");
  check(cudaMemsetAsync(state, 0, sizeof(DeviceState), stream_), "clearing memory");
  state_ = static_cast<DeviceState*>(state);
}

void Gpu::synchronize() {
  const StreamLock lock(*this);
  check(cudaStreamSynchronize(stream_), "running queued work");
}

void* Gpu::stream() { return StreamLock(*this).stream(); }

void Gpu::set_stream(void* stream) {
  const StreamLock lock(*this);
  auto* next = static_cast<cudaStream_t>(stream);
  if (next == cudaStreamPerThread) {
    throw ValueError("all threads share a GPU's stream, so it cannot be cudaStreamPerThread.");
  }
  // CUDA allows no wait between a captured stream and one outside its graph.
  if (is_captured(next) == is_captured(stream_)) {
    check(cudaEventRecord(handover_, stream_), "leaving the current stream");
    check(cudaStreamWaitEvent(next, handover_, 0), "entering the new stream");
  }
  stream_ = next;
}

void* Gpu::allocate(Int bytes) {
  if (bytes == 0) return nullptr;
  const StreamLock lock(*this);
  void* data = nullptr;
  cudaError_t status = cudaErrorMemoryAllocation;
  if (bytes <= limits_.memory_bytes - allocated_) {
    status = cudaMallocFromPoolAsync(&data, bytes, pool_, stream_);
    if (status == cudaErrorMemoryAllocation) {
      forget_failure();
      trim_pool(lock);
      status = cudaMallocFromPoolAsync(&data, bytes, pool_, stream_);
    }
  }
  if (status == cudaErrorMemoryAllocation) {
    forget_failure();
    throw OutOfMemoryError("cuda:" + std::to_string(index_) + " has no room for " +
                           std::to_string(bytes) + " bytes: this process uses " +
                           mebibytes(allocated_) + " of its " + mebibytes(limits_.memory_bytes) +
                           ". Free some tensors, or use smaller ones.");
  }
  check(status, "allocating memory");
  allocated_ += bytes;
  peak_ = std::max(peak_, allocated_);
  return data;
}

void Gpu::release(void* data, Int bytes) noexcept {
  if (data == nullptr) return;
  try {
    const StreamLock lock(*this);
    allocated_ -= bytes;
    check(cudaFreeAsync(data, stream_), "releasing memory");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Either the runtime has shut down at exit, or the GPU has failed and the next call says so.
  }
}

void Gpu::upload(const void* host, void* device, Int bytes) {
  const StreamLock lock(*this);
  check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_),
        "copying to the GPU");
  // Ordinary memory has been staged by now, but memory that the host pinned is read later.
  cudaPointerAttributes source{};
  check(cudaPointerGetAttributes(&source, host), "copying to the GPU");
  if (source.type != cudaMemoryTypeUnregistered) {
    check(cudaStreamSynchronize(stream_), "running queued work");
  }
}

void Gpu::download(const void* device, void* host, Int bytes) {
  const StreamLock lock(*this);
  check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_),
        "copying from the GPU");
  check(cudaStreamSynchronize(stream_), "running queued work");
  downloaded_ += bytes;
}

Int Gpu::downloaded_bytes() {
  const std::lock_guard lock(mutex_);
  return downloaded_;
}

MemoryStats Gpu::memory_stats() {
  const StreamLock lock(*this);
  std::uint64_t reserved = 0;
  check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &reserved),
        "reading the memory pool's size");
  return {.allocated = allocated_,
          .peak = peak_,
          .cached = std::max<Int>(static_cast<Int>(reserved) - allocated_, 0)};
}

void Gpu::reset_peak() {
  const std::lock_guard lock(mutex_);
  peak_ = allocated_;
}

void Gpu::empty_cache() { trim_pool(StreamLock(*this)); }

void Gpu::trim_pool(const StreamLock& lock) {
  check(cudaStreamSynchronize(lock.stream()), "running queued work");
  check(cudaMemPoolTrimTo(pool_, 0), "emptying the memory pool");
}

}  // namespace sievegrad::detail::gpu
