#pragma once

// Parameters as one vector, and padding of sequences.

#include <sievegrad/nn/clipping.h>
#include <sievegrad/ops/masked.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn::utils {

/// The stored values of all parameters, one after another. It is differentiable.
Tensor parameters_to_vector(const Tensors& parameters);
/// Copies such a vector into the parameters, outside the graph. Their patterns and masks stay.
void vector_to_parameters(const Tensor& vector, const Tensors& parameters);

namespace rnn {

/// Options of `pad_sequence`.
struct PadSequenceOptions {
  bool batch_first = false;
  Scalar padding_value = 0;
  masked::PaddingSide padding_side = masked::PaddingSide::Right;
};

/// Strided tensors of [length, ...] as one of [longest, batch, ...], whose padding holds a value.
/// `masked::pad_sequence` makes it absent instead.
Tensor pad_sequence(const Tensors& sequences, const PadSequenceOptions& options = {});

}  // namespace rnn
}  // namespace sievegrad::nn::utils
#pragma GCC visibility pop
