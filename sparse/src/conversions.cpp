#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>

namespace sievegrad::detail {
namespace {

Array densify(const Pattern& pattern, const Array& values) {
  const Shape shape = pattern.shape();
  return prim::reshape(prim::segment_sum(values, elements_in(shape, pattern)), shape);
}

Array sample(const Pattern& pattern, Array x) {
  Shape shape = x.shape();
  while (shape.size() < 2) shape.insert(0, 1);
  x = prim::reshape(x, shape);
  return prim::gather(prim::reshape(x, x.numel()), elements_in(shape, pattern));
}

}  // namespace

Tensor make_compressed(const Array& offsets, const Array& indices, const Array& values,
                       const Shape& shape, Layout layout) {
  auto [pattern, destinations] = checked_pattern(offsets, indices, shape, layout);
  if (values.shape() != indices.shape()) {
    fail<ShapeError>("there are {} indices, but the values have shape {}. Give one value for each.",
                     indices.size(0), values.shape());
  }
  if (!destinations.defined()) return wrap(prim::view(values), std::move(pattern));
  // Summed as integers, bools come out as "any".
  const Array terms = values.dtype() == boolean ? prim::cast(values, int64) : values;
  return wrap(prim::cast(prim::segment_sum(terms, destinations), values.dtype()),
              std::move(pattern));
}

Array values_on(const Pattern& pattern, const Tensor& x) {
  const Pattern& own = pattern_of(x);
  const Array& values = values_of(x);
  if (own == pattern) return values;
  if (!pattern.is_sparse()) return densify(own, values);
  if (!own.is_sparse()) return sample(pattern, values);
  return prim::gather(values, entries_in(own, pattern));
}

Pattern nonzero_pattern(const Array& x, Layout layout) {
  check_sparse_type(x.shape(), layout);
  const Array is_stored = compute::compare(CompareOp::NotEqual, x, 0);
  const Array keys = compute::nonzero(layout == sparse_csc ? is_stored.transposed() : is_stored);
  return pattern_from_keys(keys, x.shape(), layout);
}

}  // namespace sievegrad::detail
