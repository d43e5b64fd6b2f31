#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/shaping.h>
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
    if (has_tangent(held_values(data))) {
      fail<AutogradError>("a new leaf would lose the data's tangent. Use as_masked_tensor.");
    }
    const Tensor view = as_masked_tensor(data.detach(), mask);
    return wrap_like(filled(view), view).requires_grad_(requires_grad);
  });
}

template <>
std::vector<std::string_view> detail::choices_of<masked::PaddingSide>() {
  return {"right", "left"};
}

const Operation pad_sequence_op(
    masked::pad_sequence, "pad_sequence(sequences, batch_first=True, *, padding_side='right')",
    "Tensors of [length, ...] as one masked tensor of [batch, longest, ...]. Differentiable.",
    [](ShapeQuery& query) {
      Prediction grid{Size(std::ssize(query.operands)), std::nullopt};
      if (query.step.number("batch_first") == 0) std::swap(grid[0], grid[1]);
      return grid + known(query.shape(), 1);
    },
    in::Masked);
Tensor masked::pad_sequence(const std::vector<Tensor>& sequences,
                            const PadSequenceOptions& options) {
  return pad_sequence_op.call(sequences, options, [&] {
    require_some(sequences);
    Int longest = 0;
    for (const Tensor& x : sequences) {
      require_strided_layout(x);
      const Shape& first = sequences[0].shape();
      if (x.dim() == 0 || part_of(x.shape(), 1, x.dim()) != part_of(first, 1, first.size())) {
        fail<ShapeError>(
            "takes tensors of [length, ...] that differ only in their lengths, but received {} and "
            "{}.",
            first, x.shape());
      }
      longest = std::max(longest, x.size(0));
    }
    std::vector<Int> positions;
    const Int batch = std::ssize(sequences);
    for (Int i = 0; i < batch; ++i) {
      const Int length = sequences[i].size(0);
      const Int start =
          i * longest + (options.padding_side == PaddingSide::Left ? longest - length : 0);
      for (Int step = 0; step < length; ++step) positions.push_back(start + step);
    }
    const Tensor all = cat(sequences);
    const Shape features = part_of(all.shape(), 1, all.dim());
    const Rows rows =
        Rows::at(positions, joined({batch, longest}, padded({}, features.size())), all.device());
    const Tensor listed = reshape(all, joined({all.size(0), 1, 1}, features));
    const Shape shape = joined({batch, longest}, features);
    Tensor result = all.is_masked() ? wrap(rows.scattered(raw_values(listed), shape), {},
                                           rows.scattered(mask_of(listed), shape))
                                    : rows.packed(values_of(listed));
    return options.batch_first ? result : transpose(result, 0, 1).contiguous();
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
