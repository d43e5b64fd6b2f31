#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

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

void bind_shaping(Binder& b) {
  b.property("T", as_function<&Tensor::t>, "The transpose of a matrix.");
  b.property(
      "mT", +[](X x) { return transpose(x, -2, -1); }, "The last two dimensions swapped.");
  b.internal("_new_original", new_original);
  b.internal("_mark_as_copy", mark_as_copy_of);
  b.internal("_stands_for_view", stands_for_view);
  b.internal("_forget_originals", forget_originals);
}

}  // namespace sievegrad::python
