// The settings of the process: devices, threads, memory, random numbers and tuned kernels.

#include <pybind11/stl/filesystem.h>

#include <bit>
#include <deque>

#include "bindings.h"

namespace sievegrad::python {
namespace {

std::map<std::string, Int> as_dict(const MemoryStats& stats) {
  return {{"allocated", stats.allocated}, {"peak", stats.peak}, {"cached", stats.cached}};
}

void bind_cuda(Binder b) {
  const py::arg_v gpu = "device"_a = "cuda";
  b.function("is_available", cuda::is_available,
             "Whether the CUDA module, a driver and a GPU are all there.");
  b.function("device_count", cuda::device_count, "The count of GPUs, or 0.");
  b.function("synchronize", cuda::synchronize, "Waits for the work queued on a GPU.", gpu,
             releases_gil);
  b.function(
      "current_stream",
      [](Device device) { return std::bit_cast<Int>(cuda::current_stream(device)); },
      "The handle of the stream that all threads queue a GPU's work on; at first 0, the default.",
      gpu);
  b.function(
      "set_current_stream",
      [](Int handle, Device device) {
        cuda::set_current_stream(std::bit_cast<cuda::Stream>(handle), device);
      },
      "Moves a GPU's work to the stream with this handle, which first waits for the old one.",
      "stream"_a, gpu);
  b.function("allow_tf32", cuda::allow_tf32,
             "Whether float32 products on a GPU may round to TF32; at first False.");
  b.function(
      "set_allow_tf32", cuda::set_allow_tf32,
      "Lets those products run on tensor cores, or keeps them exact, on every GPU and thread.",
      "allow"_a);
  b.function(
      "memory_stats", [](Device device) { return as_dict(cuda::memory_stats(device)); },
      "A GPU's bytes that are 'allocated' now, their 'peak', and those that are 'cached'.", gpu);
  b.function("memory_allocated", cuda::memory_allocated, "Bytes in use on a GPU.", gpu);
  b.function("max_memory_allocated", cuda::max_memory_allocated,
             "The most bytes in use on a GPU since the start or the last reset.", gpu);
  b.function("reset_peak_memory_stats", cuda::reset_peak_memory_stats, "Starts a new peak.", gpu);
  b.function("empty_cache", cuda::empty_cache, "Hands a GPU's cached memory back to the driver.",
             gpu);
}

void bind_autocast(Binder& b) {
  thread_local std::deque<autocast> blocks;
  b.internal("_begin_autocast", [](Device device, DType dtype, bool enabled) {
    blocks.emplace_back(device, AutocastOptions{dtype, enabled});
  });
  b.internal("_end_autocast", [] {
    if (blocks.empty()) throw Error("autocast: a block must end on the thread that began it.");
    blocks.pop_back();
  });
  b.function("is_autocast_enabled", is_autocast_enabled,
             "Whether this thread is inside an enabled autocast for that kind of device.",
             "device_type"_a = "cuda");
}

auto tune_weight(X weight, Int batch, const std::string& product, double seconds,
                 const std::map<std::string, Int>& start, bool store) {
  const TuneOptions options{batch, choice<TunedProduct>("product", product, {"linear", "matmul"}),
                            seconds, start, store};
  const Unlocked unlocked;
  return tune(weight, options);
}

}  // namespace

void bind_runtime(Binder& b) {
  // These are defined in a module of their own, since some have the names of the CPU's.
  bind_cuda({b.module.def_submodule("cuda"), b.tensor});
  bind_autocast(b);
  b.function("manual_seed", manual_seed, "Restarts the random numbers, as the C++ function does.",
             "seed"_a);
  b.function(
      "get_rng_state", [] { return std::pair(get_rng_state().seed, get_rng_state().draws); },
      "The generator's whole state: the seed, and the count of tensors drawn since.");
  b.function(
      "set_rng_state",
      [](std::pair<std::uint64_t, std::uint64_t> state) {
        set_rng_state({state.first, state.second});
      },
      "Restores what get_rng_state gave.", "new_state"_a);
  b.function("set_num_threads", set_num_threads,
             "Sets the CPU threads. Results do not depend on it.", "count"_a);
  b.function("get_num_threads", get_num_threads, "The count of CPU threads.");
  b.function("simd_target", simd_target, "The instruction set of the CPU kernels, such as 'avx2'.");
  b.function(
      "memory_stats", [] { return as_dict(memory_stats()); },
      "Bytes of CPU memory: 'allocated' now, the 'peak', and 'cached' for reuse.");
  b.function("promote_types", promote_types, "The dtype of a result whose operands have these two.",
             "type1"_a, "type2"_a);
  b.function("reset_peak_memory_stats", reset_peak_memory_stats, "Starts a new peak.");
  b.function("empty_cache", empty_cache, "Hands cached CPU memory back to the system.");
  b.internal("_canonical_device", [](const std::string& name) { return to_string(Device(name)); });
  b.internal("_tune", tune_weight);
  b.function("is_tunable", is_tunable,
             "Whether weight is a matrix that its device multiplies in blocks, as tune needs.",
             "weight"_a);
  b.function(
      "tuning_table_path", [] { return std::filesystem::path(tuning_table_path()); },
      "The file in which `tune` stores its results. It need not exist.");
}

}  // namespace sievegrad::python
