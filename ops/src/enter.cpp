#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparse/detail/conversions.h>

namespace sievegrad::detail {
namespace {

/// A recorded operation runs with the trace suspended, so one that gets here would escape it.
void check_outside_traces(std::span<const Input> inputs) {
  refuse_in_trace({}, Escape::Unrecorded);
  for (const Input& input : inputs) check_unclaimed(*input.tensor);
}

/// A new result stands for no view, whatever steps made it. Unless it is row-major or has the
/// strides that the caller gave an input, the caller cannot know the order of its elements.
void describe_new_memory(const Tensor& result, std::span<const Input> inputs) {
  const Array& values = raw_values(result);
  Storage& storage = values.storage();
  const bool is_row_major = values.is_contiguous();
  if (storage.is_borrowed || (is_row_major && !storage.is_reordered && storage.originals.empty())) {
    return;
  }
  bool follows_input = false;
  bool has_sparse_input = false;
  for (const Input& input : inputs) {
    const Array& given = held_values(*input.tensor);
    if (&given.storage() == &storage) return;
    has_sparse_input = has_sparse_input || input.tensor->is_sparse();
    follows_input = follows_input || (!given.storage().is_reordered &&
                                      given.shape() == values.shape() && !given.is_contiguous());
  }
  storage.originals.clear();
  storage.is_reordered = !is_row_major && (has_sparse_input || !follows_input);
}

/// Whether `x` could be reshaped without a copy, had the operation that made it chosen row-major
/// order.
bool is_copied_for_its_order(const Array& x, const Shape& shape) {
  const Array base = x.history().base ? Array(x.history().base) : x;
  if (!x.storage().is_reordered || may_repeat_elements(base.view())) return false;
  const Part part = part_shown_by(x, base);
  return !part.is_listed() &&
         reshaped_strides({.shape = part.shape, .strides = part.strides}, shape);
}

}  // namespace

bool check_inputs(std::span<const Input> inputs) {
  if (any_interception()) check_outside_traces(inputs);
  std::optional<Device> first;
  for (const Input& input : inputs) {
    const Device device = input.tensor->device();
    if (first && *first != device) {
      fail<DeviceError>("received tensors on {} and on {}. Move one with to().", *first, device);
    }
    first = device;
  }
  return first && first->is_meta();
}

void require_known_sizes(const Tensor& result, std::span<const Input> inputs) {
  for (const Input& input : inputs) {
    if (!input.tensor->is_same(result)) require_known_sizes(*input.tensor);
  }
}

Tensor finish(Tensor result, std::span<const Input> inputs) {
  if (holds_rows(result)) return result;
  for (const Input& input : inputs) {
    if (input.tensor->is_same(result)) return result;
    if (held_values(*input.tensor).impl() == raw_values(result).impl()) {
      return wrap_like(prim::view(raw_values(result)), result);
    }
  }
  forget_unreachable_base(raw_values(result));
  describe_new_memory(result, inputs);
  return result;
}

Tensor finish_view(Tensor result, const Tensor& x) {
  if (holds_rows(result)) return result;
  const Array& values = raw_values(result);
  const Array& original = raw_values(x);
  if (&values.storage() != &original.storage() &&
      (x.is_sparse() || is_copied_for_its_order(original, values.shape()))) {
    mark_as_copy(values, original);
  }
  return result;
}

void InputList::add(const std::vector<Tensor>& list) {
  if (many_.empty()) many_.assign(few_.begin(), few_.begin() + count_);
  for (const Tensor& x : list) {
    if (x.defined()) many_.emplace_back(x);
  }
}

void require_some(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail<ValueError>("needs at least one tensor.");
}

const Array& strided_values(const Tensor& x) {
  if (x.is_sparse()) {
    fail<LayoutError>(
        "takes a strided tensor, but received a {} one of shape {}. Call to_dense() first, or work "
        "on its values() and use with_values().",
        x.layout(), x.shape());
  }
  return values_of(x);
}

const Array& floating_values(const Tensor& x) {
  check_floating(x);
  return strided_values(x);
}

const Pattern& sparse_pattern(const Tensor& x) {
  if (!x.is_sparse()) {
    fail<LayoutError>(
        "takes a sparse tensor, but received a strided one of shape {}. Call to_sparse_csr() "
        "first.",
        x.shape());
  }
  return pattern_of(x);
}

void check_bool(const Tensor& x, std::string_view what) {
  if (x.dtype() != boolean)
    fail<DTypeError>("{} is {}, not bool. Compare it with a value first.", what, x.dtype());
}

void check_floating(const Tensor& x) {
  if (!is_floating_point(x.dtype())) {
    fail<DTypeError>("takes a floating tensor, but received {}. Convert it with to(float32).",
                     x.dtype());
  }
}

void check_same_dtype(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {
    fail<DTypeError>("received {} and {}, but needs one dtype. Convert one with to().", a.dtype(),
                     b.dtype());
  }
}

void check_same_shape(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) {
    fail<ShapeError>("received shapes {} and {}, which must be equal.", a.shape(), b.shape());
  }
}

TensorType::TensorType(const Tensor& x, std::optional<Rows> only)
    : pattern(pattern_of(x)),
      mask(mask_of(x)),
      shape(placeholder_shape(x)),
      unknown_dims(detail::unknown_dims(x)),
      dtype(x.dtype()),
      device(x.device()),
      present_rows(std::move(only)) {}

Array project_gradient(const Tensor& gradient, const TensorType& owner, std::string_view what) {
  std::optional<UsingPlaceholders> placeholders;
  if ((unknown_dims(gradient) | owner.unknown_dims).any()) placeholders.emplace();
  if (gradient.shape() != owner.shape) {
    fail<ShapeError>("{} has shape {}, but its tensor has shape {}.", what, gradient.shape(),
                     owner.shape);
  }
  if (gradient.device() != owner.device) {
    fail<DeviceError>("{} is on {}, but its tensor is on {}. Move it with to().", what,
                      gradient.device(), owner.device);
  }
  if (owner.present_rows) {
    const Tensor given =
        gradient.is_sparse() ? wrap(values_on({}, zero_filled(gradient))) : gradient;
    return prim::cast(owner.present_rows->read(given), owner.dtype);
  }
  return selected(owner.mask,
                  prim::cast(values_on(owner.pattern, zero_filled(gradient)), owner.dtype));
}

}  // namespace sievegrad::detail
