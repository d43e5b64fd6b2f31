#include "block_packing.h"

#include <sievegrad/kernels/detail/compute.h>

#include "parallel.h"
#include "widening.h"

namespace sievegrad::detail::tuned {

PackedBlocks::PackedBlocks(const View& blocks, const Packing& packing)
    : data(blocks.as<char>()),
      row_major(blocks.is_contiguous()),
      depth(packing.depth_of(blocks.shape[2])),
      row_step(packing.size * (row_major ? depth : 1)),
      depth_step(packing.size * (row_major ? 1 : blocks.shape[1])),
      block_bytes(blocks.shape[1] * depth * packing.size) {
  const bool pairs = packing.word == PackedWord::Pair;
  if (blocks.numel() == 0 || (pairs ? row_major : packing.dtype == packing.sum_dtype)) return;
  converted_ = HostBuffer<char>(blocks.shape[0] * block_bytes);
  data = converted_.data();
  if (!pairs) {
    cpu_backend().copy({blocks.data, blocks.dtype, blocks.numel(), 1},
                       {converted_.data(), float32, blocks.numel(), 1});
    return;
  }
  parallel_ranges(blocks.shape[0], blocks.shape[1] * depth, [&](Int begin, Int end) {
    interleave_loop()({blocks.as<char>() + begin * block_bytes, depth_step / 2},
                      (end - begin) * depth, blocks.shape[1],
                      {converted_.data() + begin * block_bytes, depth_step});
  });
}

}  // namespace sievegrad::detail::tuned
