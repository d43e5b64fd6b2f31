#pragma once

#include "gpu.h"

namespace sievegrad::detail::gpu {

/// `mend_spmm` for blocks and an epilogue. A mask without data leaves every entry of x present.
void mend_sums(Gpu& gpu, const BlockMatrix& a, const View& x, const View& mask,
               const Epilogue& epilogue, const View& y);

}  // namespace sievegrad::detail::gpu
