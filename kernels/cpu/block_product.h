#pragma once

// What the two block products share.
//
// Blocks are read where they lie, by rows or by columns, so BSC and the input's gradient need only
// a transposed list of them. Halves are widened a piece at a time. Threads take whole panels of
// columns when there are enough, and else share the rows of one.

#include "../reference/elements.h"
#include "block_packing.h"
#include "parallel.h"
#include "sparse_plan.h"

namespace sievegrad::detail::tuned {

/// The tunable parameters, which docs/tuning.md describes.
struct BlockParameters {
  TileShape tile{};
  Int depth = 0;
  bool pairs = false;
  Int panel = 0;   ///< For spmm.
  Int strip = 0;   ///< For spmm.
  Int splits = 0;  ///< For sddmm.
};

/// `dense` is x, or v.
BlockParameters block_parameters(BlockKernel kernel, const BlockMatrix& a, const View& dense,
                                 Tuning tuning);

/// The stored blocks of each of a matrix's rows, from left to right.
class BlockRows {
 public:
  explicit BlockRows(const BlockMatrix& a)
      : dtype_(a.pattern.index_dtype), offsets_(a.pattern.offsets), indices_(a.pattern.indices) {
    if (!a.transposed) return;
    const TransposePlan& plan = TransposePlan::of(a.pattern);
    offsets_ = plan.offsets.data();
    indices_ = plan.indices.data();
    sources_ = plan.sources.data();
  }

  Int start(Int row) const { return index_at(offsets_, dtype_, row); }
  Int column(Int k) const { return index_at(indices_, dtype_, k); }
  /// A block's position among the values.
  Int block(Int k) const { return sources_ == nullptr ? k : index_at(sources_, dtype_, k); }

 private:
  DType dtype_;
  const void* offsets_;
  const void* indices_;
  const void* sources_ = nullptr;
};

/// The threads that work on one item, and the first of their scratch spaces.
struct Team {
  int threads;
  int first;
};

/// Whether each thread can take whole items, and keep their packed operands in its own cache,
/// without waiting long for the others.
inline bool deals_evenly(Int items, int threads) {
  return items % threads == 0 || items >= Int{4} * threads;
}

/// Calls `body(item, team)` for each item: with a thread to itself if `apart`, else with them all.
template <class Body>
void share_out(Int items, int threads, bool apart, const Body& body) {
  parallel_for(apart ? threads : 1, items, [&](Int item, int thread) {
    body(item, apart ? Team{1, thread} : Team{threads, 0});
  });
}

/// The threads that are worth using on a product of `a` with `vectors` across.
inline int threads_for_blocks(const BlockMatrix& a, Int vectors) {
  const Int dense_rows = a.block_rows() * a.height() + a.block_columns() * a.width();
  return threads_for((a.blocks.numel() + 4 * dense_rows) * vectors);
}

}  // namespace sievegrad::detail::tuned
