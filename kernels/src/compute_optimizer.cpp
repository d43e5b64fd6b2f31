#include <sievegrad/kernels/detail/compute.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

void* data_or_null(const Array& x) { return x.defined() ? x.view().data : nullptr; }

/// Runs `kernel(values, grad)` on contiguous vectors, copying back if `values` is not one.
template <class Kernel>
void update(const Array& values, const Array& grad, const Kernel& kernel) {
  ++values.storage().version;
  if (values.numel() == 0) return;
  const Array packed = contiguous(values);
  kernel(seen_as(packed, packed.numel()), contiguous(grad).view().data);
  if (!values.is_contiguous()) copy_into(packed, values);
}

}  // namespace

void sgd_step(const SgdStep& step, const Array& values, const Array& grad, const Array& velocity) {
  update(values, grad, [&](const View& flat, const void* flat_grad) {
    backend(values.device()).sgd_step(step, flat, flat_grad, data_or_null(velocity));
  });
}

void adam_step(const AdamStep& step, const Array& values, const Array& grad, const Array& mean,
               const Array& square, const Array& born) {
  update(values, grad, [&](const View& flat, const void* flat_grad) {
    backend(values.device())
        .adam_step(step, flat, flat_grad, mean.view().data, square.view().data,
                   static_cast<const std::int32_t*>(data_or_null(born)));
  });
}

}  // namespace sievegrad::detail::compute
