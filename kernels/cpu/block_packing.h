#pragma once

#include <sievegrad/core/detail/host_buffer.h>

#include "packing.h"
#include "simd/block_loops.h"

namespace sievegrad::detail::tuned {

/// A matrix's blocks as words. They are read in place, unless they must be widened or their pairs
/// must be brought together. Steps count bytes.
class PackedBlocks {
 public:
  PackedBlocks(const View& blocks, const Packing& packing);

  const char* data;
  bool row_major;
  Int depth;
  Int row_step;
  Int depth_step;
  Int block_bytes;

 private:
  HostBuffer<char> converted_;
};

}  // namespace sievegrad::detail::tuned
