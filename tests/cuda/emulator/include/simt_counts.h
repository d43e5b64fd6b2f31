#pragma once

// What tests can ask of the emulator, through `sievegrad_emulator` in the loaded module.

#include <cstdint>

namespace simt {

/// Totals since the process began.
struct Counts {
  /// Kernels, and calls of cuBLAS, cuSPARSE and CUB, which count as one each.
  std::int64_t launches = 0;
  /// Times that the host waited for a GPU.
  std::int64_t waits = 0;
  /// Copies and fills by the runtime, in any direction.
  std::int64_t copies = 0;
  std::int64_t allocations = 0;
  /// For each launch, the sizes of the allocations that its arguments point into.
  std::int64_t operand_bytes = 0;
};

struct Controls {
  Counts (*counts)();
  bool (*has_context)(int gpu);
  /// Runs the latest of our own kernels again with the same arguments, as a CUDA graph would.
  void (*repeat_launch)();
};

}  // namespace simt

extern "C" [[gnu::visibility("default")]] const simt::Controls sievegrad_emulator;
