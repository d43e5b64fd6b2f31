#include <sievegrad/autograd/detail/convolution.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/convolution.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad::detail {
namespace {

/// The weight as the matrix that multiplies the patches: block-diagonal if there are groups.
struct FilterPlan {
  Placement placement;
};

const Placement& filter_matrix(const Pattern& pattern, Int groups) {
  const auto build = [&] {
    const Shape& shape = pattern.shape();
    const Int per_group = product(shape, 1, shape.size());
    const Coordinates all = coordinates(pattern);
    Coordinates at = unravel(ravel(all, shape), {shape[0], per_group});
    const Array group =
        compute::binary(BinaryOp::FloorDivide, at.along[0], std::max<Int>(shape[0] / groups, 1));
    at.along[1] = at.along[1] + group * per_group;
    return FilterPlan{
        place(at, {sparse_csr, {shape[0], per_group * groups}}, IndexMap::Sources::Distinct)};
  };
  return pattern.plan<FilterPlan>(groups, build).placement;
}

}  // namespace

Array convolution(const Patches& patches, Int groups, const Array& x, const Tensor& weight,
                  const Array& bias) {
  compute::Convolution job{patches, weight.size(0), groups};
  SparseSource source;
  Array values = values_of(weight);
  if (weight.is_sparse()) {
    const Placement& placement = filter_matrix(pattern_of(weight), groups);
    job.matrix = placement.pattern;
    source = {pattern_of(weight), edge_of(values).node.get()};
    values = values_of(placed(flat_values(weight), placement));
  }
  values = prim::cast(prim::reshape(values, job.weight_shape()), accumulation_dtype(x.dtype()));
  const Array y =
      prim::convolve(job, values, prim::contiguous(prim::permute(x, {1, 2, 3, 0})), bias, source);
  const Shape shape{weight.size(0), patches.down.steps, patches.across.steps, patches.batch};
  return prim::permute(prim::reshape(y, shape), {3, 0, 1, 2});
}

}  // namespace sievegrad::detail
