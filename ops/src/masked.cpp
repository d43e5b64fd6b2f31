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

constexpr const char* as_masked_tensor_doc =
    R"doc(Attaches a mask to a tensor, and keeps it on the graph.

Args:
    data: The values, in any layout. It gets a plain gradient, with zeros at the absent
        entries.
    mask: A bool tensor in any layout, which broadcasts to `data`. True means present. It
        is copied.

Returns:
    A masked tensor, in the layout of `data` if that is sparse, and otherwise in that of
    `mask`. It is a view of `data` if the layout and the pattern stay the same.

Raises:
    DTypeError: The mask is not bool.
    ShapeError: The mask does not broadcast to the data.

Note:
    Where the mask is true and sparse data stores nothing, a zero is present.

Example:
    >>> data = sg.tensor([1.0, 2.0, 3.0], requires_grad=True)
    >>> x = sg.masked.as_masked_tensor(data, sg.tensor([True, False, True]))
    >>> x.sum().backward()
    >>> x.tolist(), data.grad.tolist()
    ([1.0, None, 3.0], [1.0, 0.0, 1.0]))doc";
const Operation as_masked_tensor_op(masked::as_masked_tensor, "as_masked_tensor(data, mask)",
                                    as_masked_tensor_doc, shapes::of_input, in::Masked);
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

constexpr const char* masked_tensor_doc = R"doc(Makes a new masked leaf from a copy of the data.

Gradients do not reach `data`. For that, use `as_masked_tensor`.

Args:
    data: The values, in any layout.
    mask: A bool tensor in any layout, which broadcasts to `data`. True means present.
    requires_grad: Whether the leaf collects a gradient, which has the same mask.

Returns:
    A masked tensor, in the layout of `data` if that is sparse, and otherwise in that of
    `mask`.

Raises:
    DTypeError: The mask is not bool.
    ShapeError: The mask does not broadcast to the data.

Example:
    >>> data = sg.tensor([1.0, float("nan"), 3.0])
    >>> x = sg.masked.masked_tensor(data, ~data.isnan())
    >>> x.tolist(), x.mean().item()
    ([1.0, None, 3.0], 2.0))doc";
const Operation masked_tensor_op(masked::masked_tensor,
                                 "masked_tensor(data, mask, requires_grad=False)",
                                 masked_tensor_doc, shapes::of_input, in::Masked);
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

constexpr const char* pad_sequence_doc =
    R"doc(Stacks sequences of different lengths into one masked batch, whose padding is absent.

Args:
    sequences: Strided tensors of [length, ...] that differ only in their lengths.
    batch_first: If false, the result is [longest, batch, ...].
    padding_side: "right" or "left".

Returns:
    A masked tensor of [batch, longest, ...]. Gradients reach the sequences.

Raises:
    ShapeError: The sequences differ in more than their lengths.

Example:
    >>> sg.masked.pad_sequence([sg.tensor([1, 2, 3]), sg.tensor([4])]).tolist()
    [[1, 2, 3], [4, None, None]])doc";
const Operation pad_sequence_op(
    masked::pad_sequence, "pad_sequence(sequences, batch_first=True, *, padding_side='right')",
    pad_sequence_doc,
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

constexpr const char* get_data_doc =
    R"doc(Returns the values as a plain tensor, with zeros at the absent entries.

Returns:
    A differentiable copy, in the same layout.

Note:
    A write to the copy would not reach the masked tensor, so it is an error while that
    tensor exists. Write to a `clone()`.

Example:
    >>> x = sg.masked.masked_tensor(sg.tensor([1, 2, 3]), sg.tensor([True, False, True]))
    >>> x.get_data().tolist()
    [1, 0, 3])doc";
const Operation get_data_op(as_function<&Tensor::get_data>, "get_data(input)", get_data_doc,
                            shapes::on_pattern, tags::Converts, in::Method);
Tensor Tensor::get_data() const {
  Tensor data = get_data_op.call(*this, [&] { return zero_filled(*this); });
  mark_as_copy(raw_values(data), raw_values(*this));
  return data;
}

constexpr const char* get_mask_doc = R"doc(Returns a copy of the mask, in which true means present.

Returns:
    A bool tensor with the same shape and layout. For a plain strided tensor it is all true.

Raises:
    LayoutError: The tensor is sparse and has no mask, so the result would be full.

Example:
    >>> x = sg.masked.masked_tensor(sg.tensor([1, 2, 3]), sg.tensor([True, False, True]))
    >>> x.get_mask().tolist()
    [True, False, True])doc";
const Operation get_mask_op(as_function<&Tensor::get_mask>, "get_mask(input)", get_mask_doc,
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

constexpr const char* forward_fill_doc =
    R"doc(Fills each absent entry with the last present one before it.

Args:
    input: A masked tensor. A plain one is just copied.
    dim: The dimension to fill along.

Returns:
    A masked tensor that is present from each line's first present entry on. A sparse
    result stores all those positions.

Example:
    >>> data = sg.tensor([0, 5, 0, 0, 7])
    >>> sg.forward_fill(sg.masked.masked_tensor(data, data != 0), 0).tolist()
    [None, 5, 5, 5, 7])doc";
const Operation forward_fill_op(forward_fill, "forward_fill(input, dim)", forward_fill_doc,
                                shapes::of_input);
Tensor forward_fill(const Tensor& x, std::int64_t dim) {
  return forward_fill_op.call(x, dim, [&] {
    const Int along = wrap_dim(dim, x.dim());
    return x.is_masked() ? filled_forward(x, along) : x.clone();
  });
}

}  // namespace sievegrad
