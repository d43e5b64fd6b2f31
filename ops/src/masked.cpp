#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

const Operation as_masked_tensor_op(
    masked::as_masked_tensor, "as_masked_tensor(data, mask)",
    "data, present where the bool mask is true. Differentiable. The result has the data's layout "
    "if that is sparse, else the mask's.",
    shapes::of_input, in::Masked);
Tensor masked::as_masked_tensor(const Tensor& data, const Tensor& mask) {
  Tensor view = as_masked_tensor_op.call(data, mask, [&] {
    check_bool(mask, "the mask");
    if (!broadcasts_to(mask.shape(), data.shape())) {
      fail<ShapeError>("the mask's shape {} does not broadcast to the data's, {}.", mask.shape(),
                       data.shape());
    }
    return attach_mask(data, mask);
  });
  mark_as_copy(raw_values(view), raw_values(data));
  return view;
}

const Operation masked_tensor_op(masked::masked_tensor,
                                 "masked_tensor(data, mask, requires_grad=False)",
                                 "as_masked_tensor as a new leaf, with a copy of the data.",
                                 shapes::of_input, in::Masked);
Tensor masked::masked_tensor(const Tensor& data, const Tensor& mask, bool requires_grad) {
  return masked_tensor_op.call(data, mask, requires_grad, [&] {
    const Tensor view = as_masked_tensor(data.detach(), mask);
    return wrap_like(filled(view), view).requires_grad_(requires_grad);
  });
}

const Operation get_data_op(as_function<&Tensor::get_data>, "get_data(input)",
                            "A plain tensor with zeros at the absent entries. Differentiable.",
                            shapes::on_pattern, tags::Converts, in::Method);
Tensor Tensor::get_data() const {
  Tensor data = get_data_op.call(*this, [&] { return zero_filled(*this); });
  mark_as_copy(raw_values(data), raw_values(*this));
  return data;
}

const Operation get_mask_op(as_function<&Tensor::get_mask>, "get_mask(input)",
                            "A copy of the mask, in this layout. True means present.",
                            shapes::on_pattern, in::Method);
Tensor Tensor::get_mask() const {
  Tensor mask = get_mask_op.call(*this, [&] {
    if (is_masked()) return wrap(compute::clone(mask_of(*this)), pattern_of(*this));
    if (is_sparse()) refuse_to_fill(*this);
    return wrap(compute::full(shape(), true, boolean, device()));
  });
  if (is_masked()) mark_as_copy(raw_values(mask), mask_of(*this));
  return mask;
}

const Operation to_tensor_op(as_function<&Tensor::to_tensor>, "to_tensor(input, fill)",
                             "A plain tensor with fill at the absent entries.", shapes::on_pattern,
                             tags::Converts, in::Private);
Tensor Tensor::to_tensor(Scalar fill) const {
  return to_tensor_op.call(*this, fill, [&] {
    if (!is_masked()) return *this;
    if (is_sparse() && fill.to_double() != 0) refuse_to_fill(*this);
    check_fits(fill, dtype());
    return wrap(filled(*this, fill), pattern_of(*this));
  });
}

const Operation forward_fill_op(forward_fill, "forward_fill(input, dim)",
                                "Gives each absent entry the last present one before it along dim.",
                                shapes::of_input);
Tensor forward_fill(const Tensor& x, std::int64_t dim) {
  return forward_fill_op.call(x, dim, [&] {
    const Int along = wrap_dim(dim, x.dim());
    return x.is_masked() ? filled_forward(x, along) : x.clone();
  });
}

}  // namespace sievegrad
