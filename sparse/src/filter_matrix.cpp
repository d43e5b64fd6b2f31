#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/filter_matrix.h>

namespace sievegrad::detail {

Tensor filter_matrix(const Tensor& weight, Int groups) {
  const Pattern& pattern = pattern_of(weight);
  const Placement& placement = pattern.plan(groups, [&] {
    const Shape& shape = pattern.shape();
    const Int per_group = product(shape, 1, shape.size());
    const Coordinates all = coordinates(pattern);
    Coordinates at = unravel(ravel(all, shape), {shape[0], per_group});
    const Array group =
        compute::binary(BinaryOp::FloorDivide, at.along[0], std::max<Int>(shape[0] / groups, 1));
    at.along[1] = at.along[1] + group * per_group;
    return place(at, {sparse_csr, {shape[0], per_group * groups}}, IndexMap::Sources::Distinct);
  });
  return placed(flat_values(weight), placement);
}

}  // namespace sievegrad::detail
