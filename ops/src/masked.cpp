#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

Tensor masked::as_masked_tensor(const Tensor& data, const Tensor& mask) {
  SIEVEGRAD_TRACE("as_masked_tensor", masked::as_masked_tensor, data, mask);
  Tensor view = enter("as_masked_tensor", {data, mask}, [&] {
    if (mask.dtype() != boolean) {
      fail<DTypeError>("the mask is {}, not bool. Compare it with a value first.", mask.dtype());
    }
    if (!broadcasts_to(mask.shape(), data.shape())) {
      fail<ShapeError>("the mask's shape {} does not broadcast to the data's, {}.", mask.shape(),
                       data.shape());
    }
    return attach_mask(data, mask);
  });
  mark_as_copy(raw_values(view), raw_values(data));
  return view;
}

Tensor masked::masked_tensor(const Tensor& data, const Tensor& mask, bool requires_grad) {
  SIEVEGRAD_TRACE("masked_tensor", masked::masked_tensor, data, mask, requires_grad);
  return enter("masked_tensor", {data, mask}, [&] {
    const Tensor view = as_masked_tensor(data.detach(), mask);
    return wrap_like(filled(view), view).requires_grad_(requires_grad);
  });
}

Tensor Tensor::get_data() const {
  SIEVEGRAD_TRACE("get_data", &Tensor::get_data, *this);
  Tensor data = enter("get_data", {*this}, [&] { return zero_filled(*this); });
  mark_as_copy(raw_values(data), raw_values(*this));
  return data;
}

Tensor Tensor::get_mask() const {
  SIEVEGRAD_TRACE("get_mask", &Tensor::get_mask, *this);
  Tensor mask = enter("get_mask", {*this}, [&] {
    if (is_masked()) return wrap(compute::clone(mask_of(*this)), pattern_of(*this));
    if (is_sparse()) refuse_to_fill(*this);
    return wrap(compute::full(shape(), true, boolean, device()));
  });
  if (is_masked()) mark_as_copy(raw_values(mask), mask_of(*this));
  return mask;
}

Tensor Tensor::to_tensor(Scalar fill) const {
  SIEVEGRAD_TRACE("to_tensor", &Tensor::to_tensor, *this, fill);
  return enter("to_tensor", {*this}, [&] {
    if (!is_masked()) return *this;
    if (is_sparse() && fill.to_double() != 0) refuse_to_fill(*this);
    check_fits(fill, dtype());
    return wrap(filled(*this, fill), pattern_of(*this));
  });
}

Tensor forward_fill(const Tensor& x, std::int64_t dim) {
  SIEVEGRAD_TRACE("forward_fill", forward_fill, x, dim);
  return enter("forward_fill", {x}, [&] {
    const Int along = wrap_dim(dim, x.dim());
    return x.is_masked() ? filled_forward(x, along) : x.clone();
  });
}

}  // namespace sievegrad
