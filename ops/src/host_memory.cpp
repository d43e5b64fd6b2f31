#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad {

using namespace detail;

namespace {

void check_strides(const View& view) {
  bool valid = view.strides.size() == view.shape.size();
  Int bytes = 0;
  for (Int d = 0; valid && d < view.shape.size(); ++d) {
    Int reach = 0;
    valid = view.strides[d] >= 0 &&
            !__builtin_mul_overflow(view.strides[d], view.shape[d], &reach) &&
            !__builtin_mul_overflow(reach, element_size(view.dtype), &reach) &&
            !__builtin_add_overflow(bytes, reach, &bytes);
  }
  if (!valid) {
    fail<ValueError>(
        "strides {} do not suit the shape {}: give one for each dimension, in elements, and none "
        "negative.",
        view.strides, view.shape);
  }
}

}  // namespace

Tensor from_blob(void* data, const Shape& shape, DType dtype, const BlobOptions& options) {
  if (Tracer* tracer = active_tracer()) {
    Tensor borrowed;
    const Tensor copy =
        traced_constant([&] { return borrowed = from_blob(data, shape, dtype, options); });
    tracer->lend(borrowed, copy);
    return borrowed;
  }
  const ErrorScope scope("from_blob");
  if (checked_numel(shape) > 0 && data == nullptr) {
    fail<ValueError>("the data is a null pointer, but the shape is {}.", shape);
  }
  if (reinterpret_cast<std::uintptr_t>(data) % element_size(dtype) != 0) {
    fail<ValueError>("the data is not aligned for {}. Copy it with from_host.", dtype);
  }
  const View view{data, dtype, shape, options.strides.value_or(contiguous_strides(shape))};
  check_strides(view);
  compute::require_device(options.device);
  return wrap(compute::borrow(view, options.device, options.owner));
}

void* Tensor::data_ptr() const {
  refuse_in_trace("data_ptr", Escape::Value);
  const ErrorScope scope("data_ptr");
  check_unclaimed(*this);
  // Whoever gets the address could not know that these values follow from a bad index.
  compute::raise_failed_check(device());
  check_has_values(device());
  return strided_values(unmasked(*this)).view().data;
}

void* Tensor::checked_data(DType wanted) const {
  const ErrorScope scope("data");
  void* data = data_ptr();
  if (!device().is_cpu()) fail<DeviceError>("the tensor is on {}. Call to(cpu) first.", device());
  if (dtype() != wanted) {
    fail<DTypeError>("the tensor holds {}, not {}. Convert it with to().", dtype(), wanted);
  }
  if (!is_contiguous()) {
    fail<LayoutError>("shape {} with strides {} is not contiguous. Call contiguous() first.",
                      shape(), strides());
  }
  return data;
}

std::size_t Tensor::readable_count() const {
  const ErrorScope scope("to_vector");
  check_has_values(device());
  return static_cast<std::size_t>(value_count(*this));
}

void Tensor::copy_to_host(void* destination, DType wanted, std::int64_t count) const {
  refuse_in_trace(count == 1 ? "item" : "to_vector", Escape::Value);
  const bool whole = count == numel() && count != 1;
  const ErrorScope scope(whole ? "to_vector" : "item");
  check_unclaimed(*this);
  if (count != numel()) {
    fail<ShapeError>("the tensor has shape {}, not one element. Reduce or index it first.",
                     shape());
  }
  if (!whole && is_masked() && !get_mask().item<bool>()) {
    fail<ValueError>("the value is absent. Choose one for that case with to_tensor(fill).");
  }
  const Tensor plain = whole ? *this : unmasked(to_dense());
  const Array& values = strided_values(plain);
  if (wanted != dtype()) check_fits(values, wanted);
  compute::to_host(compute::cast(values, wanted), destination);
}

}  // namespace sievegrad
