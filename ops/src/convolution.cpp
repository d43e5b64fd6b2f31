#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/convolution.h>
#include <sievegrad/masked/detail/canvas.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/images.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/matmul.h>

#include "sliding.h"

namespace sievegrad {

using namespace detail;

namespace {

Patches patches_of(Int sides, const Tensor& input, const Tensor& weight,
                   const ConvOptions& options) {
  const Int channels = input.size(-sides - 1);
  const Int groups = options.groups;
  if (groups < 1) fail<ValueError>("groups is {}, but must be at least 1.", groups);
  if (weight.dim() != sides + 2 || channels % groups != 0 || weight.size(0) % groups != 0 ||
      weight.size(1) != channels / groups) {
    fail<ShapeError>(
        "an input of {} needs a weight of [out, {} / groups, {}], with both divisible by the {} "
        "groups, but received {}.",
        input.shape(), channels, sides == 1 ? "length" : "height, width", groups, weight.shape());
  }
  const Shape stride = for_each_side("stride", options.stride, sides, 1);
  const Shape padding = for_each_side("padding", options.padding, sides, 0);
  const Shape dilation = for_each_side("dilation", options.dilation, sides, 1);
  const Shape kernel = for_each_side("the kernel", part_of(weight.shape(), 2, sides + 2), sides, 1);
  const auto sliding = [&](Int side) {
    if (options.same_padding && stride[side] != 1) {
      fail<ValueError>("padding 'same' needs a stride of 1. Give the padding as a number.");
    }
    const Int total =
        options.same_padding ? (kernel[side] - 1) * dilation[side] : 2 * padding[side];
    return counted(
        {input.size(side - sides), kernel[side], stride[side], total / 2, dilation[side]},
        total - total / 2);
  };
  const Patches patches{channels, input.dim() == sides + 2 ? input.size(0) : 1,
                        sides == 2 ? sliding(0) : Sliding(), sliding(sides - 1)};
  checked_numel({patches.down.steps, patches.across.steps, patches.batch, weight.size(0)});
  return patches;
}

Tensor convolve(Int sides, const Tensor& input, const Tensor& weight, const Tensor& bias,
                const ConvOptions& options) {
  const Patches patches = patches_of(sides, input, weight, options);
  compute::Convolution job{patches, weight.size(0), options.groups};
  SparseSource source;
  Array filters = values_of(weight);
  if (weight.is_sparse()) {
    source = {pattern_of(weight), edge_of(filters).node.get()};
    const Tensor matrix = filter_matrix(weight, options.groups);
    job.matrix = pattern_of(matrix);
    filters = values_of(matrix);
  }
  // The kernels take and give images with the batch as their last dimension.
  const Array images = prim::reshape(
      values_of(input), {patches.batch, patches.channels, patches.down.size, patches.across.size});
  const Array sums =
      prim::convolve(job, prim::widen(prim::reshape(filters, job.weight_shape())),
                     prim::contiguous(prim::permute(images, {1, 2, 3, 0})),
                     bias.defined() ? prim::widen(strided_values(bias)) : Array(), source);
  const Array y = prim::permute(
      prim::reshape(sums, {job.outputs, patches.down.steps, patches.across.steps, patches.batch}),
      {3, 0, 1, 2});
  Shape shape = y.shape();
  if (sides == 1) shape.erase(2);
  if (input.dim() == sides + 1) shape.erase(0);
  return wrap(prim::reshape(y, shape));
}

/// For a masked input, and a plain weight and bias.
Tensor convolve_present(Int sides, const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options) {
  if (!has_values(mask_of(input))) {
    const Array sums = values_of(convolve(sides, zero_filled(input), weight, bias, options));
    return wrap(sums, {}, compute::zeros({}, boolean, sums.device()).broadcast(sums.shape()));
  }
  const Patches patches = patches_of(sides, input, weight, options);
  const auto padding = [&](const Sliding& side) {
    return options.same_padding ? (side.kernel - 1) * side.dilation : 2 * side.padding;
  };
  const auto on_canvas = [&](const Array& canvas) {
    const Tensor image = sides == 1 ? squeeze(wrap(canvas), 2) : wrap(canvas);
    const Tensor sums =
        convolve(sides, image, weight, bias, {options.stride, 0, options.dilation, options.groups});
    return values_of(sides == 1 ? unsqueeze(sums, 2) : sums);
  };
  Tensor y = convolve_on_canvas(
      reshape(input, {patches.batch, patches.channels, patches.down.size, patches.across.size}),
      patches, {padding(patches.down), padding(patches.across)}, on_canvas);
  if (sides == 1) y = squeeze(y, 2);
  return input.dim() == sides + 1 ? squeeze(y, 0) : y;
}

Tensor conv(Int sides, const Tensor& input, const Tensor& weight, const Tensor& bias,
            const ConvOptions& options) {
  const Tensor& shift = bias.defined() ? bias : weight;
  check_images(input, sides);
  check_same_dtype(input, weight);
  check_same_dtype(input, shift);
  if (bias.defined() && weight.dim() > 0 && bias.shape() != Shape(weight.size(0))) {
    fail<ShapeError>("the bias has shape {}, not [{}].", bias.shape(), weight.size(0));
  }
  const bool adds_bias = !weight.is_masked() && !shift.is_masked();
  Tensor y = (input.is_masked() ? convolve_present : convolve)(
      sides, input, zero_filled(weight), adds_bias ? bias : Tensor(), options);
  if (adds_bias) return y;
  const Shape channels = joined(weight.size(0), padded({}, sides));
  if (weight.is_masked()) {
    const Tensor taps = count(weight, part_of(dims_below(weight.dim()), 1, weight.dim()));
    y = masked::as_masked_tensor(y, reshape(taps.to_dense() > 0, channels));
  }
  return bias.defined() ? y + reshape(bias, channels) : y;
}

ProductWork convolution_cost(const FinishedCall& call) {
  const Tensor weight = call[1];
  return call.summing(product(weight.shape(), 1, weight.dim()), {weight});
}

constexpr std::string_view convolution_doc =
    "Cross-correlation with a weight of [out, in / groups, taps...] in any layout, plus bias.";

}  // namespace

const Operation conv2d_op(conv2d,
                          "conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, "
                          "groups=1, *, same_padding=False)",
                          convolution_doc, shapes::batched, Precision::Lowered, convolution_cost,
                          in::Functional);
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv2d_op.call(input, weight, bias, options,
                        [&] { return conv(2, input, weight, bias, options); });
}

const Operation conv1d_op(conv1d,
                          "conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, "
                          "groups=1, *, same_padding=False)",
                          convolution_doc, shapes::batched, Precision::Lowered, convolution_cost,
                          in::Functional);
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv1d_op.call(input, weight, bias, options,
                        [&] { return conv(1, input, weight, bias, options); });
}

}  // namespace sievegrad
