#pragma once

// Runs CUDA kernels on the host, for tests. Each thread is a fiber, and one block runs at a time.
// A warp runs as far as it can before the next one starts, and a lane as far as its next
// collective, so a missing barrier gives wrong numbers. Blind to races between blocks, streams and
// speed.
//
// cuBLAS, cuSPARSE, CUB and the tensor cores have stand-ins. The emulator also counts launches,
// waits, copies, allocations and the bytes that operands span. It is never installed.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace simt {

/// The order in which blocks, warps and lanes run.
enum class Order { Forward, Reversed, Shuffled };

/// The default comes from SIEVEGRAD_LANE_ORDER: forward, reversed or shuffled.
void set_order(Order order);

/// Runs `thread` once for each thread of the grid. Returns what went wrong, or nothing.
std::string run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

/// Checks the configuration as the runtime would, and runs the grid.
cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel,
                   const std::function<void()>& thread, std::span<const void* const> arguments);

/// Counts a launch. Those of `arguments` that point into a GPU's memory are its operands.
void count_launch(std::span<const void* const> arguments);

// For the running thread.
void block_barrier();
/// Waits for the whole warp, and returns what each of its 32 lanes passed.
const std::uint64_t* exchange(unsigned mask, std::uint64_t value);
/// The target holds junk until the thread waits for its copies.
void start_copy(void* target, const void* source, std::size_t bytes);
void close_copy_group();
/// Of all closed groups but the latest `groups_left`.
void finish_copies(std::size_t groups_left);
/// For what a GPU leaves undefined. The launch fails at the warp's next collective, or its end.
void report_fault(const char* what);

/// Fills fresh memory. It reads as NaN in every floating dtype.
inline constexpr int junk = 0xff;

}  // namespace simt

inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
inline unsigned char* dynamic_shared_memory;
