// Memory that is shared with NumPy, and the copies that stand for memory that cannot be shared.

#include <pybind11/numpy.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/outside_writes.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

/// A tensor on the memory of an array whose elements have `dtype`'s size.
Tensor share_array(py::array array, DType dtype, py::object owner) {
  Shape shape;
  Shape strides;
  for (Int d = 0; d < array.ndim(); ++d) {
    shape.push_back(array.shape(d));
    strides.push_back(array.shape(d) > 1 ? array.strides(d) / element_size(dtype) : 0);
  }
  if (array.itemsize() != element_size(dtype)) throw DTypeError("the elements' sizes differ.");
  return from_blob(array.mutable_data(), shape, dtype,
                   {strides, shared_reference(std::move(owner))});
}

/// An array on a tensor's memory, which it keeps alive even if the tensor is given new data.
py::array share_tensor(X x, const py::dtype& dtype) {
  detail::refuse_in_trace("numpy", detail::Escape::Value);
  const detail::ErrorScope scope("numpy");
  detail::check_has_values(x.device());
  if (!x.device().is_cpu()) {
    throw DeviceError("numpy: the tensor is on " + to_string(x.device()) + ". Call cpu() first.");
  }
  if (dtype.itemsize() != element_size(x.dtype())) throw DTypeError("the elements' sizes differ.");
  Shape strides = x.strides();
  for (Int& stride : strides) stride *= dtype.itemsize();
  const Shape shape = x.shape();
  const py::capsule owner(new detail::Loan(detail::raw_values(x)),
                          [](void* held) { delete static_cast<detail::Loan*>(held); });
  return {
      dtype, {shape.begin(), shape.end()}, {strides.begin(), strides.end()}, x.data_ptr(), owner};
}

/// Stands for memory that we cannot share, for as long as Python keeps it.
py::object new_original() {
  return py::capsule{new detail::Array(detail::compute::empty(0, uint8, cpu)),
                     [](void* held) { delete static_cast<detail::Array*>(held); }};
}

void mark_as_copy_of(X copy, const py::object& original) {
  detail::mark_as_copy(detail::raw_values(copy),
                       *py::capsule(original).get_pointer<detail::Array>());
}

/// Whether this is a copy that refuses writes, since they would not reach its original.
bool stands_for_view(X x) {
  const detail::Array& values = detail::raw_values(x);
  if (values.storage().originals.empty()) return false;
  const GradModeGuard recording(false);
  try {
    detail::check_write(values, false);
    return false;
  } catch (const ValueError&) {
    return true;
  }
}

/// Makes a copy that stands for a view a tensor of its own.
void forget_originals(X x) {
  auto& originals = detail::raw_values(x).storage().originals;
  if (!originals.empty()) originals.clear();
}

}  // namespace

void bind_numpy(Binder& b) {
  b.internal("_share_array", share_array);
  b.internal("_share_tensor", share_tensor);
  b.internal("_new_original", new_original);
  b.internal("_mark_as_copy", mark_as_copy_of);
  b.internal("_stands_for_view", stands_for_view);
  b.internal("_forget_originals", forget_originals);
}

}  // namespace sievegrad::python
