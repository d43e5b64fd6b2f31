#pragma once

// Cutting, repeating and padding, in any layout. The functions from `split` to `unbind` give views
// of a strided tensor, whose gradients cost what the pieces do.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Pieces of `size` along `dim`; the last may be shorter.
std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t dim = 0);
/// Pieces of these sizes, which must add up to the dimension's.
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                     std::int64_t dim = 0);
/// `split` into at most `chunks` pieces.
std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim = 0);
/// Exactly `sections` pieces, of which the first may be longer by one.
std::vector<Tensor> tensor_split(const Tensor& x, std::int64_t sections, std::int64_t dim = 0);
/// The slices before, between and after the `indices`.
std::vector<Tensor> tensor_split(const Tensor& x, const std::vector<std::int64_t>& indices,
                                 std::int64_t dim = 0);
/// Each position along `dim`, without that dimension.
std::vector<Tensor> unbind(const Tensor& x, std::int64_t dim = 0);

/// A copy with the order along `dims` reversed.
Tensor flip(const Tensor& x, const Dims& dims);

/// A copy with position i along each of `dims` moved to (i + shift) mod its size. Without `dims`,
/// along the flattened tensor.
Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims = {});

/// Whole copies of `x` side by side, this many along each dimension. Further counts add dimensions
/// at the front.
Tensor repeat(const Tensor& x, const Shape& counts);
/// `repeat`, with counts of 1 in front where there are too few.
Tensor tile(const Tensor& x, const Shape& counts);

/// Each position along `dim`, or of the flattened tensor, `repeats` times: one count, or a vector
/// with one for each.
Tensor repeat_interleave(const Tensor& x, const Operand& repeats,
                         std::optional<std::int64_t> dim = {});

/// What `pad` fills the new positions with.
enum class PadMode : std::uint8_t { Constant, Reflect, Replicate, Circular };

/// The options of `pad`.
struct PadOptions {
  PadMode mode = PadMode::Constant;
  /// A plain sparse tensor takes only 0.
  Scalar value = 0;
};

/// `amounts` lists what to add before and after the last dimension, then the one before it, and so
/// on. A negative amount cuts. Around a masked sparse tensor, constant padding is absent.
/// In a strided, masked batch of three or more dimensions, each item is padded at its own ends.
Tensor pad(const Tensor& x, const Shape& amounts, const PadOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
