#pragma once

// The operations that PyTorch keeps in `nn.functional`. Most are declared in `sievegrad`, and all
// are found under this name too.

#include <sievegrad/nn/recurrent.h>
#include <sievegrad/nn/transformer.h>
#include <sievegrad/ops/activations.h>
#include <sievegrad/ops/attention.h>
#include <sievegrad/ops/distances.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/images.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/random.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>

namespace sievegrad::nn::functional {

using namespace sievegrad;
using nn::gru;
using nn::gru_cell;
using nn::lstm;
using nn::lstm_cell;
using nn::multi_head_attention;

}  // namespace sievegrad::nn::functional
