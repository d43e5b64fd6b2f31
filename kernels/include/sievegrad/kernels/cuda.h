#pragma once

// GPUs, with their streams and memory. This code has never run on a GPU: see docs/cuda.md.
// Any thread may use any GPU. Each call restores the thread's current CUDA context, and makes no
// context on a GPU that it does not use. Running out of memory throws OutOfMemoryError.

#include <sievegrad/core/device.h>
#include <sievegrad/core/memory.h>

#pragma GCC visibility push(default)
namespace sievegrad::cuda {

/// Whether the CUDA module, a driver and a GPU are all there. Using a "cuda" device without them
/// throws a DeviceError that says which is missing.
bool is_available();

/// The count of GPUs, or 0.
int device_count();

/// Waits for the work queued on the GPU's current stream. It throws the error of any bad index that
/// the GPU has found since the last wait.
void synchronize(Device device = "cuda");

/// Figures for a GPU's memory. It comes from a stream-ordered pool, which keeps what is freed.
MemoryStats memory_stats(Device device = "cuda");
/// The `allocated` and the `peak` of `memory_stats`.
inline std::int64_t memory_allocated(Device device = "cuda") {
  return cuda::memory_stats(device).allocated;
}
inline std::int64_t max_memory_allocated(Device device = "cuda") {
  return cuda::memory_stats(device).peak;
}

/// Starts a new peak from what is in use now.
void reset_peak_memory_stats(Device device = "cuda");

/// Waits for the GPU, and hands its cached memory back to the driver.
void empty_cache(Device device = "cuda");

/// A `cudaStream_t`. Null is CUDA's legacy default stream, on which every GPU starts.
using Stream = void*;

/// The stream on which all threads queue their work for this GPU.
Stream current_stream(Device device = "cuda");

/// Later work goes to `stream`, and starts after the work queued so far, so every tensor stays
/// usable. The stream must belong to the GPU, and live until another is set. Entering or leaving a
/// stream that is being captured does not wait, so synchronise before a capture. Memory that is
/// shared with another library must be used on the current stream, or be kept alive until both
/// sides have synchronised.
void set_current_stream(Stream stream, Device device = "cuda");

/// Whether float32 products on a GPU, dense and sparse alike, may run on tensor cores. Their
/// operands are then rounded to TF32, which has 10 bits after the point. At first false.
bool allow_tf32();

/// Allows or forbids TF32, for every GPU and thread. It needs no GPU. A 2:4 matrix uses TF32 only
/// if it stores one entry of every aligned pair.
void set_allow_tf32(bool allow);

}  // namespace sievegrad::cuda
#pragma GCC visibility pop
