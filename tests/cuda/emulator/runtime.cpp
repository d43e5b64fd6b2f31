// The calls into the CUDA runtime that the module makes, for two small GPUs whose work is done by
// the time that it is queued. Parameters keep the names of the toolkit's declarations.

#include <cuda.h>
#include <simt.h>
#include <simt_counts.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace {

constexpr int gpu_count = 2;
constexpr std::size_t memory_bytes = std::size_t{1} << 30;
/// Small, so that small tests span several tiles and fill the GPU.
constexpr int most_shared_bytes = 64 << 10;
constexpr int multiprocessors = 2;

struct Pool {
  std::size_t used = 0;
  std::size_t reserved = 0;
};

struct Allocation {
  int gpu = 0;
  std::size_t bytes = 0;
};

struct State {
  std::mutex mutex;
  Pool pools[gpu_count];
  std::map<const void*, Allocation> allocations;
  std::map<const void*, std::size_t> shared_limits;
  bool has_context[gpu_count] = {};
  simt::Counts counts;
  cudaLaunchConfig_t last_config{};
  std::function<void()> last_thread;
};

State& state() {
  static auto* const only = new State;  // Tensors in static storage are freed last of all.
  return *only;
}

constexpr int no_gpu = -1;
thread_local int current_gpu = no_gpu;
thread_local char last_fault[128];

Pool& pool_of(cudaMemPool_t handle) { return *reinterpret_cast<Pool*>(handle); }

bool on_current_gpu(const void* data, std::size_t bytes) {
  const std::lock_guard lock(state().mutex);
  const auto after = state().allocations.upper_bound(data);
  if (after == state().allocations.begin()) return false;
  const auto& [start, allocation] = *std::prev(after);
  return allocation.gpu == current_gpu && static_cast<const char*>(data) + bytes <=
                                              static_cast<const char*>(start) + allocation.bytes;
}

std::size_t shared_limit(const void* kernel) {
  const std::lock_guard lock(state().mutex);
  return state().shared_limits.try_emplace(kernel, 48 << 10).first->second;
}

void tally(std::int64_t simt::Counts::*what) {
  const std::lock_guard lock(state().mutex);
  ++(state().counts.*what);
}

// A context is the address of its GPU's flag.
CUresult get_context(CUcontext* context) {
  *context = current_gpu == no_gpu ? nullptr
                                   : reinterpret_cast<CUcontext>(state().has_context + current_gpu);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  current_gpu = context == nullptr
                    ? no_gpu
                    : static_cast<int>(reinterpret_cast<bool*>(context) - state().has_context);
  return CUDA_SUCCESS;
}

}  // namespace

const simt::Controls sievegrad_emulator{
    .counts =
        [] {
          const std::lock_guard lock(state().mutex);
          return state().counts;
        },
    .has_context = [](int gpu) { return state().has_context[gpu]; },
    .repeat_launch = [] { simt::run_grid(state().last_config, state().last_thread); }};

void simt::count_launch(std::span<const void* const> arguments) {
  const std::lock_guard lock(state().mutex);
  ++state().counts.launches;
  std::set<const void*> seen;
  for (const void* argument : arguments) {
    const auto after = state().allocations.upper_bound(argument);
    if (after == state().allocations.begin()) continue;
    const auto& [start, allocation] = *std::prev(after);
    if (std::less<>()(argument, static_cast<const char*>(start) + allocation.bytes) &&
        seen.insert(start).second) {
      state().counts.operand_bytes += static_cast<std::int64_t>(allocation.bytes);
    }
  }
}

cudaError_t simt::launch(const cudaLaunchConfig_t& config, const void* kernel,
                         const std::function<void()>& thread,
                         std::span<const void* const> arguments) {
  const dim3 grid = config.gridDim;
  const unsigned threads = config.blockDim.x;
  if (grid.x == 0 || grid.y == 0 || grid.y > 65535 || threads == 0 || threads > 1024 ||
      threads % 32 != 0 || config.dynamicSmemBytes > shared_limit(kernel)) {
    return cudaErrorInvalidConfiguration;
  }
  count_launch(arguments);
  {
    const std::lock_guard lock(state().mutex);
    state().last_config = config;
    state().last_thread = thread;
  }
  const std::string fault = run_grid(config, thread);
  if (fault.empty()) return cudaSuccess;
  std::snprintf(last_fault, sizeof(last_fault), "%s", fault.c_str());
  return cudaErrorLaunchFailure;
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? last_fault : "the emulator refuses the arguments";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && std::strcmp(visible, "-1") == 0) return cudaErrorNoDevice;
  *count = gpu_count;
  return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
#endif
  *funcPtr = nullptr;
  if (std::strcmp(symbol, "cuCtxGetCurrent") == 0) *funcPtr = reinterpret_cast<void*>(get_context);
  if (std::strcmp(symbol, "cuCtxSetCurrent") == 0) *funcPtr = reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= gpu_count) return cudaErrorInvalidDevice;
  current_gpu = device;
  const std::lock_guard lock(state().mutex);
  state().has_context[device] = true;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int) {
  std::snprintf(prop->name, sizeof(prop->name), "emulated GPU");
  prop->major = 8;
  prop->minor = 0;
  prop->multiProcessorCount = multiprocessors;
  prop->sharedMemPerBlockOptin = most_shared_bytes;
  prop->totalGlobalMem = memory_bytes;
  return cudaSuccess;
}

/// Each multiprocessor gets about as many bytes from memory in a cycle as an A100's.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int) {
  *value = attr == cudaDevAttrGlobalMemoryBusWidth ? 40 * multiprocessors : 1'000'000;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute, int value) {
  if (value > most_shared_bytes) return cudaErrorInvalidValue;
  const std::lock_guard lock(state().mutex);
  state().shared_limits[func] = value;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* memPool, const cudaMemPoolProps* poolProps) {
  *memPool = reinterpret_cast<cudaMemPool_t>(&state().pools[poolProps->location.id]);
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr, void* value) {
  const std::lock_guard lock(state().mutex);
  *static_cast<std::uint64_t*>(value) = pool_of(memPool).reserved;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, std::size_t) {
  const std::lock_guard lock(state().mutex);
  pool_of(memPool).reserved = pool_of(memPool).used;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** ptr, std::size_t size, cudaMemPool_t memPool,
                                    cudaStream_t) {
  const std::lock_guard lock(state().mutex);
  Pool& pool = pool_of(memPool);
  if (&pool != &state().pools[current_gpu]) return cudaErrorInvalidDevice;
  // As on a GPU, some memory is taken before we start.
  if (pool.used + size > memory_bytes / 8 * 7 || posix_memalign(ptr, 256, size) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*ptr, simt::junk, size);
  state().allocations[*ptr] = {current_gpu, size};
  ++state().counts.allocations;
  pool.used += size;
  pool.reserved = std::max(pool.reserved, pool.used);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, std::size_t size) {
  if (posix_memalign(devPtr, 256, size) != 0) return cudaErrorMemoryAllocation;
  std::memset(*devPtr, simt::junk, size);
  const std::lock_guard lock(state().mutex);
  state().allocations[*devPtr] = {current_gpu, size};
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, std::size_t count, cudaStream_t) {
  if (!on_current_gpu(devPtr, count)) return cudaErrorInvalidValue;
  tally(&simt::Counts::copies);
  std::memset(devPtr, value, count);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t) {
  const std::lock_guard lock(state().mutex);
  const auto found = state().allocations.extract(devPtr);
  if (!found) std::abort();  // The module cannot report a failed release.
  state().pools[found.mapped().gpu].used -= found.mapped().bytes;
  std::free(devPtr);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind,
                            cudaStream_t) {
  if (on_current_gpu(dst, count) == (kind == cudaMemcpyDeviceToHost) ||
      on_current_gpu(src, count) == (kind == cudaMemcpyHostToDevice)) {
    return cudaErrorInvalidValue;
  }
  tally(&simt::Counts::copies);
  std::memcpy(dst, src, count);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void*) {
  attributes->type = cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* pCaptureStatus) {
  *pCaptureStatus = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) {
  tally(&simt::Counts::waits);
  return cudaSuccess;
}
