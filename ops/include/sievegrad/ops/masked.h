#pragma once

// Tensors with absent entries. What lies under a mask, NaN and infinity included, never reaches a
// value or a gradient. True means present.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

namespace masked {

/// `data`, present where the bool `mask`, which broadcasts to it, is true. The result has the
/// data's layout if that is sparse, else the mask's. It is differentiable, and shares the data's
/// memory where the pattern stays the same. The mask is copied.
Tensor as_masked_tensor(const Tensor& data, const Tensor& mask);

/// Like `as_masked_tensor`, but makes a new leaf with a copy of the data.
Tensor masked_tensor(const Tensor& data, const Tensor& mask, bool requires_grad = false);

/// The end of each sequence at which `pad_sequence` pads.
enum class PaddingSide : std::uint8_t { Right, Left };

/// The options of `pad_sequence`.
struct PadSequenceOptions {
  /// If false, the result is [longest, batch, ...].
  bool batch_first = true;
  PaddingSide padding_side = PaddingSide::Right;
};

/// Strided tensors of [length, ...] as one of [batch, longest, ...], whose padding is absent. It is
/// differentiable.
Tensor pad_sequence(const std::vector<Tensor>& sequences, const PadSequenceOptions& options = {});

}  // namespace masked

/// Gives each absent entry the last present one before it along `dim`; those before the first stay
/// absent. Each line of a sparse result stores every position from its first entry on.
Tensor forward_fill(const Tensor& x, std::int64_t dim);

}  // namespace sievegrad
#pragma GCC visibility pop
