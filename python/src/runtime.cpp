#include <sievegrad/kernels/detail/host_team.h>

#include <bit>
#include <deque>

#include "bindings.h"

namespace sievegrad::python {
namespace {

std::map<std::string, Int> as_dict(const MemoryStats& stats) {
  return {{"allocated", stats.allocated}, {"peak", stats.peak}, {"cached", stats.cached}};
}

void bind_cuda(Binder& b) {
  b.internal("_cuda_allow_tf32", cuda::allow_tf32);
  b.internal("_cuda_set_allow_tf32", cuda::set_allow_tf32);
  b.internal("_cuda_device_count", cuda::device_count);
  b.internal("_cuda_synchronize", cuda::synchronize, releases_gil);
  b.internal("_cuda_empty_cache", cuda::empty_cache);
  b.internal("_cuda_reset_peak", cuda::reset_peak_memory_stats);
  b.internal("_cuda_memory_stats",
             [](Device device) { return as_dict(cuda::memory_stats(device)); });
  b.internal("_cuda_stream",
             [](Device device) { return reinterpret_cast<Int>(cuda::current_stream(device)); });
  b.internal("_cuda_set_stream", [](Int handle, Device device) {
    cuda::set_current_stream(std::bit_cast<cuda::Stream>(handle), device);
  });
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

}  // namespace

void bind_runtime(Binder& b) {
  bind_cuda(b);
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
  b.internal("_use_host_team",
             [](Int entry) { detail::use_host_team(std::bit_cast<detail::HostTeam>(entry)); });
  b.function("simd_target", simd_target, "The instruction set of the CPU kernels, such as 'avx2'.");
  b.function(
      "memory_stats", [] { return as_dict(memory_stats()); },
      "Bytes of CPU memory: 'allocated' now, the 'peak', and 'cached' for reuse.");
  b.function("promote_types", promote_types, "The dtype of a result whose operands have these two.",
             "type1"_a, "type2"_a);
  b.function("reset_peak_memory_stats", reset_peak_memory_stats, "Starts a new peak.");
  b.function("empty_cache", empty_cache, "Hands cached CPU memory back to the system.");
  b.internal("_canonical_device", [](const std::string& name) { return to_string(Device(name)); });
}

}  // namespace sievegrad::python
