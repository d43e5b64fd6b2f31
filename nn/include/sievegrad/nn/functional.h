#pragma once

// The operations that PyTorch keeps in `nn.functional`, under that name too.

#include <sievegrad/ops/attention.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/images.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>

namespace sievegrad::nn::functional {

using sievegrad::adaptive_avg_pool1d;
using sievegrad::adaptive_avg_pool2d;
using sievegrad::adaptive_max_pool1d;
using sievegrad::adaptive_max_pool2d;
using sievegrad::avg_pool1d;
using sievegrad::avg_pool2d;
using sievegrad::batch_norm;
using sievegrad::binary_cross_entropy;
using sievegrad::binary_cross_entropy_with_logits;
using sievegrad::conv1d;
using sievegrad::conv2d;
using sievegrad::cross_entropy;
using sievegrad::dropout;
using sievegrad::embedding;
using sievegrad::gelu;
using sievegrad::layer_norm;
using sievegrad::leaky_relu;
using sievegrad::linear;
using sievegrad::log_softmax;
using sievegrad::max_pool1d;
using sievegrad::max_pool2d;
using sievegrad::mse_loss;
using sievegrad::nll_loss;
using sievegrad::normalize;
using sievegrad::one_hot;
using sievegrad::pad;
using sievegrad::relu;
using sievegrad::scaled_dot_product_attention;
using sievegrad::sigmoid;
using sievegrad::silu;
using sievegrad::softmax;
using sievegrad::tanh;

}  // namespace sievegrad::nn::functional
