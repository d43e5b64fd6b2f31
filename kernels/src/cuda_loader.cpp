#include <dlfcn.h>
#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/cuda.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/modules.h>

#include <cstdlib>
#include <filesystem>

#include "../cuda/module.h"

namespace sievegrad::detail {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> is_tf32_allowed = false;

/// A module that has at least one GPU, or what is missing.
struct Loaded {
  CudaModule* module = nullptr;
  std::string problem{};
  pid_t process = getpid();
};

Loaded load() {
  const char* chosen = std::getenv("SIEVEGRAD_CUDA_MODULE");
  const fs::path path = chosen != nullptr ? chosen : module_path(SIEVEGRAD_CUDA_MODULE_NAME);
  if (std::error_code unreadable; !fs::exists(path, unreadable)) {
    return {.problem = fmt::format("the CUDA module {} is missing. Build sievegrad where the CUDA "
                                   "toolkit is installed, with nvcc on the PATH.",
                                   path.string())};
  }
  // The module brings cuBLAS and cuSPARSE, whose names a PyTorch of another CUDA version would
  // then find taken. So it stays out of a process that could not use it.
  if (chosen == nullptr && dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr)
    return {.problem = "the NVIDIA driver is missing. Install it, or use the cpu."};
  // Never closed: cached plans and tensors in static storage call into it until the very end.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "sievegrad_cuda_module");
  if (entry == nullptr) {
    return {.problem = fmt::format(
                "the CUDA module does not load ({}). Install what it needs, for Python by "
                "pip install 'sievegrad[cuda]', or build it again.",
                dlerror())};
  }
  try {
    return {.module = reinterpret_cast<decltype(&sievegrad_cuda_module)>(entry)(is_tf32_allowed)};
  } catch (const DeviceError& error) {
    return {.problem = error.what()};
  }
}

const Loaded& loaded() {
  static constinit Once<const Loaded> once;  // Outlives every tensor.
  return once.get([] { return new Loaded(load()); });
}

}  // namespace

CudaBackend& cuda_backend(Device device) {
  if (!device.is_cuda()) fail<DeviceError>("{} is not a CUDA device. Pass cuda or cuda:n.", device);
  CudaModule* module = loaded().module;
  if (module == nullptr) fail<DeviceError>("{} is not available: {}", device, loaded().problem);
  if (loaded().process != this_process) {
    fail<DeviceError>(
        "{} is not available in a child that was forked after CUDA had started. Start the process "
        "with spawn, or use the cpu there.",
        device);
  }
  if (device.index() < 0 || device.index() >= module->gpu_count()) {
    fail<DeviceError>("{} is not available: the last GPU is cuda:{}.", device,
                      module->gpu_count() - 1);
  }
  return module->gpu(device.index());
}

Backend& gpu_backend(Device device) {
  check_has_values(device);
  return cuda_backend(device);
}

}  // namespace sievegrad::detail

namespace sievegrad::cuda {

bool is_available() { return device_count() > 0; }

int device_count() {
  const detail::CudaModule* module = detail::loaded().module;
  return module == nullptr ? 0 : module->gpu_count();
}

void synchronize(Device device) {
  detail::cuda_backend(device).synchronize();
  detail::compute::raise_failed_check(device);
}

MemoryStats memory_stats(Device device) { return detail::cuda_backend(device).memory_stats(); }

void reset_peak_memory_stats(Device device) { detail::cuda_backend(device).reset_peak(); }

void empty_cache(Device device) { detail::cuda_backend(device).empty_cache(); }

Stream current_stream(Device device) { return detail::cuda_backend(device).stream(); }

void set_current_stream(Stream stream, Device device) {
  detail::cuda_backend(device).set_stream(stream);
}

bool allow_tf32() { return detail::is_tf32_allowed; }

void set_allow_tf32(bool allow) { detail::is_tf32_allowed = allow; }

}  // namespace sievegrad::cuda
