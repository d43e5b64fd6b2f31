#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

#include "../cpu/sparse_convolution.h"
#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// Calls `body(first, count)` on panels that fit the CPU's last cache, or keep a card busy.
template <class Body>
void for_each_panel(const Patches& patches, Device device, const Body& body) {
  if (device.is_meta()) return;
  constexpr Int narrowest = 512;
  const Int elements = Int{1} << (device.is_cpu() ? 18 : 25);
  const Int width = std::max<Int>(elements / patches.rows() / narrowest, 1) * narrowest;
  for (Int first = 0; first < patches.columns(); first += width) {
    body(first, std::min(width, patches.columns() - first));
  }
}

Array unfolded(const Patches& patches, const Array& x, Int first, Int count) {
  Array panel = empty({patches.rows(), count}, x.dtype(), x.device());
  backend(x.device()).unfold(patches, x.view(), first, panel.view());
  return panel;
}

Array in_groups(const Array& matrix, Int groups) {
  return reshape(matrix, {groups, matrix.size(0) / groups, matrix.size(1)});
}

bool has_no_terms(const Convolution& job) {
  return job.patches.columns() == 0 || checked_numel(job.weight_shape()) == 0 ||
         job.patches.plane() == 0;
}

bool is_tuned(const Convolution& job, Device device) {
  return job.matrix.is_sparse() && device.is_cpu();
}

Array packed(const Array& x) { return x.defined() ? contiguous(x) : x; }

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

}  // namespace

Array convolve(const Convolution& job, const Array& weight, const Array& x, const Array& bias) {
  Array y = empty({job.outputs, job.patches.columns()}, x.dtype(), x.device());
  const Array shifts =
      bias.defined() ? reshape(bias, {job.outputs, 1}) : zeros({}, x.dtype(), x.device());
  if (has_no_terms(job)) {
    copy_into(shifts.broadcast(y.shape()), y);
    return y;
  }
  const Array images = contiguous(x);
  if (is_tuned(job, x.device())) {
    tuned::sparse_convolve(job, contiguous(weight), images, packed(bias), y);
    return y;
  }
  for_each_panel(job.patches, x.device(), [&](Int first, Int count) {
    const Array panel = unfolded(job.patches, images, first, count);
    const Array sums = job.matrix.is_sparse() ? spmm(job.matrix, weight, panel, {})
                                              : gemm(weight, in_groups(panel, job.groups));
    const Shape shape{job.outputs, count};
    binary_into(BinaryOp::Add, reshape(sums, shape), shifts.broadcast(shape),
                y.sliced(1, first, count));
  });
  return y;
}

ConvolutionGradients convolve_backward(const Convolution& job, const Array& weight, const Array& x,
                                       const Array& dy) {
  ConvolutionGradients grads;
  if (x.defined()) grads.weight = zeros(job.weight_shape(), dy.dtype(), dy.device());
  if (weight.defined()) grads.x = zeros(job.image_shape(), dy.dtype(), dy.device());
  if (has_no_terms(job)) return grads;
  const Array images = packed(x);
  if (is_tuned(job, dy.device())) {
    tuned::sparse_convolve_backward(job, packed(weight), images, dy, grads);
    return grads;
  }
  // Transposed once, and not by the product of every panel.
  const Array factor = weight.defined() && !job.matrix.is_sparse()
                           ? contiguous(weight.transposed()).transposed()
                           : weight;
  for_each_panel(job.patches, dy.device(), [&](Int first, Int count) {
    const Array panel = x.defined() ? unfolded(job.patches, images, first, count) : x;
    const ConvolutionGradients part =
        gradients_of_panel(job, factor, panel, dy.sliced(1, first, count));
    if (x.defined()) binary_into(BinaryOp::Add, grads.weight, part.weight, grads.weight);
    if (!weight.defined()) return;
    backend(dy.device())
        .fold(job.patches, seen_as(contiguous(part.x), {job.patches.rows(), count}), first,
              grads.x.view());
  });
  return grads;
}

}  // namespace sievegrad::detail::compute
