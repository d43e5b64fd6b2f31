#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>

namespace sievegrad::detail {

Array Array::restrided(const Shape& shape, const Shape& strides, Int offset) const {
  View shown{.data = view().data, .dtype = dtype(), .shape = shape, .strides = strides};
  if (shown.numel() > 0) shown.data = shown.as<char>() + offset * element_size(dtype());
  return {impl_->storage, shown};
}

Array Array::sliced(Int dim, Int start, Int length, Int step) const {
  Shape sizes = shape();
  Shape steps = strides();
  sizes[dim] = length;
  if (length > 1) steps[dim] *= step;
  return restrided(sizes, steps, start * strides()[dim]);
}

Array Array::permuted(const Dims& order) const {
  return restrided(detail::permuted(shape(), order), detail::permuted(strides(), order));
}

Array Array::transposed() const {
  Shape sizes = shape();
  Shape steps = strides();
  std::swap(sizes[rank() - 2], sizes.back());
  std::swap(steps[rank() - 2], steps.back());
  return restrided(sizes, steps);
}

Array Array::broadcast(const Shape& shape) const {
  checked_numel(shape);
  const Int added = shape.size() - rank();
  bool fits = added >= 0;
  Shape steps;
  for (Int d = 0; fits && d < shape.size(); ++d) {
    const Int old_size = d < added ? 1 : size(d - added);
    fits = old_size == 1 || old_size == shape[d];
    steps.push_back(old_size == 1 ? 0 : strides()[d - added]);
  }
  if (!fits) {
    fail<ShapeError>("shape {} does not broadcast to {}: only sizes of 1 can grow.", this->shape(),
                     shape);
  }
  return restrided(shape, steps);
}

Array without_repeats(const Array& x) {
  Shape distinct = x.shape();
  for (Int d = 0; d < x.rank(); ++d) {
    if (x.strides()[d] == 0) distinct[d] = std::min<Int>(distinct[d], 1);
  }
  return x.restrided(distinct, x.strides());
}

void check_has_values(Device device) {
  if (device.is_meta()) {
    fail<DeviceError>(
        "needs values, and a tensor on the meta device has none. Use one on cpu or cuda.");
  }
}

}  // namespace sievegrad::detail
