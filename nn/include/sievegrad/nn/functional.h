#pragma once

// The operations that PyTorch keeps in `nn.functional`. They are declared in `sievegrad`, and found
// under that name too.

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

using namespace sievegrad;

}  // namespace sievegrad::nn::functional
