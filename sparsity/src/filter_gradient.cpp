#include "filter_gradient.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>

namespace sievegrad::detail {

Array filter_gradient_rows(const GradientRecord::Term& term, Int first, Int count) {
  const auto& [dy, x, convolution] = term;
  const compute::Convolution& job = *convolution;
  const Int per_group = job.outputs / job.groups;
  compute::Convolution part{job.patches};
  const Int channels = part.patches.channels /= job.groups;
  std::vector<Array> parts;
  for (Int row = first; row < first + count; row += part.outputs) {
    const Int group = row / per_group;
    part.outputs = std::min(first + count, (group + 1) * per_group) - row;
    const Array own = compute::convolve_backward(part, {}, x.sliced(0, group * channels, channels),
                                                 dy.sliced(0, row, part.outputs))
                          .weight;
    parts.push_back(compute::reshape(own, own.numel()));
  }
  return compute::concat(parts, 0);
}

Array filter_gradient_at(const GradientRecord::Term& term, const Array& positions) {
  const auto& [dy, x, convolution] = term;
  const compute::Convolution& job = *convolution;
  const Int width = job.patches.rows() / job.groups;
  const Array row = compute::binary(BinaryOp::FloorDivide, positions, width);
  const Array group = compute::binary(BinaryOp::FloorDivide, row, job.outputs / job.groups);
  // In the matrix that multiplies the patches, each group has columns of its own.
  const Array keys = positions + (row * (job.groups - 1) + group) * width;
  compute::Convolution sampled = job;
  sampled.matrix = pattern_from_keys(keys, {sparse_csr, {job.outputs, job.patches.rows()}});
  return compute::convolve_backward(sampled, {}, x, dy).weight;
}

}  // namespace sievegrad::detail
