#pragma once

// The options of the operations, as arguments in a trace.

#include <sievegrad/ops/attention.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/images.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/semi_structured.h>
#include <sievegrad/ops/sparse.h>

namespace sievegrad::detail {

SIEVEGRAD_TRACED_CHOICES(PadMode, "constant", "reflect", "replicate", "circular")
SIEVEGRAD_TRACED_CHOICES(Reduction, "none", "mean", "sum")
SIEVEGRAD_TRACED_CHOICES(ScatterReduce, "sum", "prod", "mean", "amax", "amin")
SIEVEGRAD_TRACED_CHOICES(sparse::Reduce, "sum", "mean", "amax", "amin")

SIEVEGRAD_TRACED_FIELDS(AddmmOptions, beta, alpha, out)
SIEVEGRAD_TRACED_FIELDS(AttentionOptions, attn_mask, dropout_p, is_causal, scale, bias)
SIEVEGRAD_TRACED_FIELDS(AvgPoolOptions, stride, padding, ceil_mode, count_include_pad)
SIEVEGRAD_TRACED_FIELDS(BatchNormOptions, running_mean, running_var, weight, bias, training,
                        momentum, eps)
SIEVEGRAD_TRACED_FIELDS(ClassLossOptions, reduction, weight, ignore_index, label_smoothing)
SIEVEGRAD_TRACED_FIELDS(ConvOptions, stride, padding, dilation, groups, same_padding)
SIEVEGRAD_TRACED_FIELDS(Description, layout, shape, is_masked)
SIEVEGRAD_TRACED_FIELDS(EmbeddingOptions, sparse, padding_idx)
SIEVEGRAD_TRACED_FIELDS(LayerNormOptions, weight, bias, eps)
SIEVEGRAD_TRACED_FIELDS(LossOptions, reduction)
SIEVEGRAD_TRACED_FIELDS(MaxPoolOptions, stride, padding, dilation, ceil_mode)
SIEVEGRAD_TRACED_FIELDS(NanToNumOptions, nan, posinf, neginf)
SIEVEGRAD_TRACED_FIELDS(NormalizeOptions, p, dims, eps)
SIEVEGRAD_TRACED_FIELDS(PadOptions, mode, value)
SIEVEGRAD_TRACED_FIELDS(ToSparseOptions, blocksize, dense_dim)
SIEVEGRAD_TRACED_FIELDS(VarianceOptions, correction, keepdim)
SIEVEGRAD_TRACED_FIELDS(attention::MaskOptions, causal, device)
SIEVEGRAD_TRACED_FIELDS(sparse::DiagsOptions, shape, layout, blocksize)
SIEVEGRAD_TRACED_FIELDS(sparse::EmptyOptions, layout, dtype, device, requires_grad, blocksize,
                        dense_dim, index_dtype, nnz, masked)
SIEVEGRAD_TRACED_FIELDS(sparse::RandomOptions, layout, dtype, device, requires_grad, blocksize)
SIEVEGRAD_TRACED_FIELDS(sparse::SampledOptions, beta, alpha)
SIEVEGRAD_TRACED_FIELDS(sparse::SemiStructuredOptions, alpha, bias, transpose_result)

}  // namespace sievegrad::detail
