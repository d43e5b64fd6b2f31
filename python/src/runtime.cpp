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

constexpr const char* current_stream_doc =
    R"doc(Returns the stream on which all threads queue a GPU's work.

Args:
    device: The GPU.

Returns:
    The `cudaStream_t`, as an integer. At first it is 0, CUDA's legacy default stream.

Raises:
    DeviceError: That GPU is not available.

Example:
    >>> gpus = [f"cuda:{i}" for i in range(sg.cuda.device_count())]
    >>> all(isinstance(sg.cuda.current_stream(gpu), int) for gpu in gpus)
    True)doc";

constexpr const char* set_current_stream_doc =
    R"doc(Moves a GPU's later work to another stream, for all threads.

The new stream first waits for the work on the old one. So every tensor stays usable, and
sievegrad's kernels never overlap each other.

Args:
    stream: A `cudaStream_t` of that GPU, as an integer. It must live until another is set.
    device: The GPU.

Raises:
    DeviceError: That GPU is not available.

Note:
    - Entering or leaving a stream that is being captured does not wait. Synchronise before
      a capture, as `torch.cuda.graph` does.
    - Memory that is shared with another library must be used on the current stream, or be
      kept alive until both sides have synchronised. For that reason `from_torch`,
      `to_torch` and `sievegrad.torch` adopt PyTorch's stream.

Example:
    >>> gpus = [f"cuda:{i}" for i in range(sg.cuda.device_count())]
    >>> for gpu in gpus:
    ...     sg.cuda.set_current_stream(0, gpu)  # Back to the default stream.
    >>> all(sg.cuda.current_stream(gpu) == 0 for gpu in gpus)
    True)doc";

constexpr const char* allow_tf32_doc =
    R"doc(Tells whether float32 products on a GPU may round their operands to TF32.

Returns:
    What `set_allow_tf32` last set. At first it is False.

Example:
    >>> sg.cuda.allow_tf32()
    False)doc";

constexpr const char* set_allow_tf32_doc =
    R"doc(Lets float32 products run on tensor cores, or keeps them exact.

The setting applies to every GPU and thread, and can be made without a GPU.

Args:
    allow: Whether operands may be rounded to TF32, which has 10 bits after the point.

Note:
    - It affects dense products, block products, and sparse products that are expanded to
      dense ones. The CSR kernels, attention's own kernels and the CPU stay exact.
    - A 2:4 matrix uses TF32 only if it stores one entry of every aligned pair.

Example:
    >>> sg.cuda.set_allow_tf32(True)
    >>> sg.cuda.allow_tf32()
    True
    >>> sg.cuda.set_allow_tf32(False))doc";

constexpr const char* gpu_memory_stats_doc =
    R"doc(Reports how much of a GPU's memory sievegrad holds.

Memory comes from a stream-ordered pool, which keeps what is freed.

Args:
    device: The GPU.

Returns:
    A dict of byte counts with the keys of `sievegrad.memory_stats`: "allocated", "peak"
    and "cached".

Raises:
    DeviceError: That GPU is not available.

Example:
    >>> stats = sg.cuda.memory_stats() if sg.cuda.is_available() else sg.memory_stats()
    >>> sorted(stats)
    ['allocated', 'cached', 'peak'])doc";

constexpr const char* gpu_synchronize_doc = R"doc(Waits for the work queued on a GPU.

Note:
    A bad index, class number or probability raises its error at the next wait, under the
    name of the operation that received it. Reading a value, or handing out a tensor's
    memory, waits too.

    - If another thread waits first, both threads get the error. One that is still open at
      exit is printed as a warning.
    - Until then, 0 stands in for a bad index, and a bad label is ignored.
    - The built-in optimizers on that GPU skip their steps, and running statistics stand
      still. A skipped step still counts for Adam's bias correction and SGD's first
      momentum.
    - Any other write that autograd does not record, such as `p -= lr * p.grad`, first
      waits for the checks.
    - `step` refuses gradients that were summed while the error was open, so clear them.)doc";

void bind_cuda(Binder b) {
  const py::arg_v gpu = "device"_a = "cuda";
  b.function("is_available", cuda::is_available,
             "Whether the CUDA module, a driver and a GPU are all there.");
  b.function("device_count", cuda::device_count, "The count of GPUs, or 0.");
  b.function("synchronize", cuda::synchronize, gpu_synchronize_doc, gpu, releases_gil);
  b.function(
      "current_stream",
      [](Device device) { return std::bit_cast<Int>(cuda::current_stream(device)); },
      current_stream_doc, gpu);
  b.function(
      "set_current_stream",
      [](Int handle, Device device) {
        cuda::set_current_stream(std::bit_cast<cuda::Stream>(handle), device);
      },
      set_current_stream_doc, "stream"_a, gpu);
  b.function("allow_tf32", cuda::allow_tf32, allow_tf32_doc);
  b.function("set_allow_tf32", cuda::set_allow_tf32, set_allow_tf32_doc, "allow"_a);
  b.function(
      "memory_stats", [](Device device) { return as_dict(cuda::memory_stats(device)); },
      gpu_memory_stats_doc, gpu);
  b.function("memory_allocated", cuda::memory_allocated, "Bytes in use on a GPU.", gpu);
  b.function("max_memory_allocated", cuda::max_memory_allocated,
             "The most bytes in use on a GPU since the start or the last reset.", gpu);
  b.function("reset_peak_memory_stats", cuda::reset_peak_memory_stats, "Starts a new peak.", gpu);
  b.function("empty_cache", cuda::empty_cache, "Hands a GPU's cached memory back to the driver.",
             gpu);
}

// Inside a function, this would be constructed only on the threads that run its declaration.
thread_local std::deque<autocast> autocast_blocks;

void bind_autocast(Binder& b) {
  b.internal("_begin_autocast", [](Device device, DType dtype, bool enabled) {
    autocast_blocks.emplace_back(device, AutocastOptions{dtype, enabled});
  });
  b.internal("_end_autocast", [] {
    if (autocast_blocks.empty())
      throw Error("autocast: a block must end on the thread that began it.");
    autocast_blocks.pop_back();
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

constexpr const char* set_num_threads_doc = R"doc(Sets the count of CPU threads.

Note:
    The count is from 1 to 1024, and results do not depend on it. It starts as
    `OMP_NUM_THREADS`, or else as the cores that affinity and the cgroup's quota allow.)doc";

constexpr const char* simd_target_doc = R"doc(Names the instruction set that the CPU kernels use.

It is the best that the processor has, unless the environment variable `SIEVEGRAD_SIMD`
names a lower one.

Returns:
    "avx512", "avx2", "neon" or "portable".

Example:
    >>> sg.simd_target() in ("avx512", "avx2", "neon", "portable")
    True)doc";

constexpr const char* memory_stats_doc =
    R"doc(Reports the CPU memory that tensors, cached index structures and scratch space hold.

Returns:
    A dict of byte counts. "allocated" is in use now, "peak" is the most since the start or
    the last reset, and "cached" has been freed and is kept for reuse.

Example:
    >>> x = sg.ones(1000)
    >>> sg.memory_stats()["allocated"] >= x.nbytes
    True)doc";

constexpr const char* reset_peak_doc =
    R"doc(Restarts the "peak" of `memory_stats` from the CPU memory that is in use now.

Example:
    >>> sg.reset_peak_memory_stats()
    >>> before = sg.memory_stats()["peak"]
    >>> total = sg.ones(1_000_000).sum()  # The ones are freed at once.
    >>> sg.memory_stats()["peak"] - before > 3_000_000
    True)doc";

constexpr const char* empty_cache_doc =
    R"doc(Hands the CPU memory that is cached for reuse back to the operating system.

Example:
    >>> sg.empty_cache()
    >>> sg.memory_stats()["cached"]
    0)doc";

constexpr const char* is_tunable_doc = R"doc(Tells whether `tune` takes a weight.

Args:
    weight: Any tensor.

Returns:
    True for a floating matrix that its device multiplies in blocks, and on a GPU for one
    in any sparse layout but 2:4. It must store something, and have no mask.

Example:
    >>> w = sg.ones(32, 32)
    >>> sg.is_tunable(w.to_sparse_bsr((16, 16))), sg.is_tunable(w.to_sparse_csr())
    (True, False))doc";

constexpr const char* tuning_table_path_doc =
    R"doc(Names the file in which `tune` stores its results.

Returns:
    A path in the first of `$SIEVEGRAD_CACHE_DIR`, `$XDG_CACHE_HOME/sievegrad` and
    `$HOME/.cache/sievegrad` whose variable is set. The file need not exist.

Note:
    - A process reads the table at its first tunable product, and again when it tunes.
    - Entries of other hardware, as in a shared home folder, are kept and not used.
    - A file that is damaged, of another version or of another kind gives one warning on
      standard error, and the built-in rule applies. Tuning replaces the file.
    - An entry with a choice that the kernel lacks gives one warning, and is ignored. For
      a parameter that an entry lacks, the rule chooses.
    - Processes that tune at once take turns under a lock. Each adds to the latest file,
      which is replaced whole.

Example:
    >>> sg.tuning_table_path().name
    'tuning-v1.json')doc";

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
  b.function("set_num_threads", set_num_threads, set_num_threads_doc, "count"_a);
  b.function("get_num_threads", get_num_threads, "The count of CPU threads.");
  b.function("simd_target", simd_target, simd_target_doc);
  b.function(
      "memory_stats", [] { return as_dict(memory_stats()); }, memory_stats_doc);
  b.function("promote_types", promote_types, "The dtype of a result whose operands have these two.",
             "type1"_a, "type2"_a);
  b.function("reset_peak_memory_stats", reset_peak_memory_stats, reset_peak_doc);
  b.function("empty_cache", empty_cache, empty_cache_doc);
  b.internal("_canonical_device", [](const std::string& name) { return to_string(Device(name)); });
  b.internal("_tune", tune_weight);
  b.function("is_tunable", is_tunable, is_tunable_doc, "weight"_a);
  b.function(
      "tuning_table_path", [] { return std::filesystem::path(tuning_table_path()); },
      tuning_table_path_doc);
}

}  // namespace sievegrad::python
