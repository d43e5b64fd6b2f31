#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/convolution.h>

#include <optional>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// Calls `body(first, count)` on panels of the size that suits the device.
template <class Body>
void for_each_panel(const Patches& patches, Device device, const Body& body) {
  constexpr Int narrowest = 512;
  const Int elements = properties(device).panel_elements;
  const Int width = std::max<Int>(elements / patches.rows() / narrowest, 1) * narrowest;
  for (Int first = 0; first < patches.columns(); first += width) {
    body(first, std::min(width, patches.columns() - first));
  }
}

Array unfolded(const Patches& patches, const Array& x, Int first, Int count) {
  Array panel = empty({patches.rows(), count}, accumulation_dtype(x.dtype()), x.device());
  backend(x.device()).unfold(patches, x.view(), first, panel.view());
  return panel;
}

Array in_groups(const Array& matrix, Int groups) {
  return reshape(matrix, {groups, matrix.size(0) / groups, matrix.size(1)});
}

bool has_no_terms(const Convolution& job, Device device) {
  return job.patches.columns() == 0 || checked_numel(job.weight_shape()) == 0 ||
         job.patches.plane() == 0 || device.is_meta();
}

/// The problem for the device's own kernel, if it has one. `weight` is contiguous or undefined.
std::optional<SparseConvolution> supported_problem(const Convolution& job, const Array& weight,
                                                   Device device) {
  if (!job.matrix.is_sparse()) return std::nullopt;
  const SparseConvolution problem{job.patches, {compressed_rows(job.matrix), data_of(weight)}};
  return supports(device, problem) ? std::optional(problem) : std::nullopt;
}

ConvolutionGradients gradients_of_panel(const Convolution& job, const Array& weight,
                                        const Array& panel, const Array& dy) {
  ConvolutionGradients grads;
  if (!job.matrix.is_sparse()) {
    const Array seeds = in_groups(dy, job.groups);
    if (panel.defined()) grads.weight = gemm(seeds, in_groups(panel, job.groups).transposed());
    if (weight.defined()) grads.x = gemm(weight.transposed(), seeds);
  } else if (!weight.defined()) {
    grads.weight = sddmm(job.matrix, dy, panel);
  } else if (!panel.defined()) {
    grads.x = spmm(job.matrix.transposed(), weight, dy, {});
  } else {
    const SpmmGradients both = spmm_backward(job.matrix, weight, panel, dy);
    grads = {both.values, both.x};
  }
  return grads;
}

/// Adds to the gradients that are defined, which start as zeros in the accumulation dtype.
void add_gradients(const Convolution& job, const Array& weight, const Array& images,
                   const Array& dy, const ConvolutionGradients& grads) {
  const DType wide = accumulation_dtype(dy.dtype());
  Backend& kernels = backend(dy.device());
  if (const auto problem = supported_problem(job, weight, dy.device())) {
    return kernels.sparse_convolve_backward(*problem, images.defined() ? images.view() : View{},
                                            cast(dy, wide).view(), data_of(grads.weight),
                                            data_of(grads.x));
  }
  // The weight is transposed once here, and not by the product of every panel.
  const Array factor = weight.defined() && !job.matrix.is_sparse()
                           ? contiguous(weight.transposed()).transposed()
                           : weight;
  for_each_panel(job.patches, dy.device(), [&](Int first, Int count) {
    const Array panel = images.defined() ? unfolded(job.patches, images, first, count) : images;
    const ConvolutionGradients part =
        gradients_of_panel(job, factor, panel, cast(dy.sliced(1, first, count), wide));
    if (images.defined()) binary_into(BinaryOp::Add, grads.weight, part.weight, grads.weight);
    if (!weight.defined()) return;
    kernels.fold(job.patches, seen_as(contiguous(part.x), {job.patches.rows(), count}), first,
                 grads.x.view());
  });
}

}  // namespace

Array convolve(const Convolution& job, const Array& weight, const Array& x, const Array& bias) {
  const Shape shape{job.outputs, job.patches.columns()};
  const Array shifts =
      bias.defined() ? reshape(bias, {job.outputs, 1}) : zeros({}, weight.dtype(), x.device());
  if (has_no_terms(job, x.device())) return clone(cast(shifts, x.dtype()).broadcast(shape));
  const Array images = contiguous(x);
  const Array values = job.matrix.is_sparse() ? contiguous(weight) : weight;
  if (const auto problem = supported_problem(job, values, x.device())) {
    const Array y = empty(shape, weight.dtype(), x.device());
    backend(x.device())
        .sparse_convolve(*problem, images.view(), data_of(contiguous_if_defined(bias)), y.view());
    return cast(y, x.dtype());
  }
  Array y = empty(shape, x.dtype(), x.device());
  for_each_panel(job.patches, x.device(), [&](Int first, Int count) {
    const Array panel = unfolded(job.patches, images, first, count);
    const Array sums = reshape(job.matrix.is_sparse() ? spmm(job.matrix, values, panel, {})
                                                      : gemm(values, in_groups(panel, job.groups)),
                               {job.outputs, count});
    binary_into(BinaryOp::Add, sums, shifts.broadcast(sums.shape()), y.sliced(1, first, count));
  });
  return y;
}

ConvolutionGradients convolve_backward(const Convolution& job, const Array& weight, const Array& x,
                                       const Array& dy) {
  const DType wide = accumulation_dtype(dy.dtype());
  ConvolutionGradients grads;
  if (x.defined()) grads.weight = zeros(job.weight_shape(), wide, dy.device());
  if (weight.defined()) grads.x = zeros(job.image_shape(), wide, dy.device());
  if (!has_no_terms(job, dy.device())) {
    add_gradients(job, job.matrix.is_sparse() ? contiguous_if_defined(weight) : weight,
                  contiguous_if_defined(x), dy, grads);
  }
  if (weight.defined()) grads.x = cast(grads.x, dy.dtype());
  return grads;
}

}  // namespace sievegrad::detail::compute
