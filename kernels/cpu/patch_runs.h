#pragma once

#include <sievegrad/kernels/detail/patches.h>

#include <vector>

#include "simd/loops.h"

namespace sievegrad::detail::tuned {

/// Some columns of the patches, as the runs of memory that they read in any one channel.
class PatchRuns {
 public:
  /// `dtype` is that of the images that are read. Columns past the last one count as padding.
  PatchRuns(const Patches& patches, DType dtype, Int first, Int count);

  // For `channels` channels from `first_channel` on, whose rows are the panel's first.
  void unfold(const void* images, Int first_channel, Int channels, Panel panel) const;
  void fold(Panel panel, Int first_channel, Int channels, void* images) const;

 private:
  void run(bool folds, const void* images, Int first_channel, Int channels, Panel panel) const;
  void unfold_halves(Panel images, Int channels, Panel panel) const;

  const Patches& patches_;
  DType dtype_;
  Int step_;
  std::vector<PatchRun> runs_;
};

}  // namespace sievegrad::detail::tuned
