#pragma once

#include <sievegrad/ops/matmul.h>

namespace sievegrad::detail {

/// `addmm` as one kernel, if one factor runs on blocks and the other operands are plain and
/// strided. Else undefined. The caller has checked shapes and dtypes. The result is `options.out`
/// itself if the kernel could write there.
Tensor block_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                   const AddmmOptions& options);

}  // namespace sievegrad::detail
