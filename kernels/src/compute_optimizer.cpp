#include <sievegrad/kernels/detail/compute.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// Runs `kernel(values, grad)` on contiguous vectors, copying back if `values` is not one.
template <class Kernel>
void update(const Array& values, const Array& grad, const Kernel& kernel) {
  ++values.storage().version;
  if (!has_values(values)) return;
  const Array packed = contiguous(values);
  kernel(seen_as(packed, packed.numel()), contiguous(grad).view().data);
  if (!values.is_contiguous()) copy_into(packed, values);
}

}  // namespace

void sgd_step(const SgdStep& step, const Array& values, const Array& grad, const Array& velocity) {
  update(values, grad, [&](const View& flat, const void* flat_grad) {
    backend(values.device()).sgd_step(step, flat, flat_grad, data_of(velocity));
  });
}

void adam_step(const AdamStep& step, const Array& values, const Array& grad, const Array& mean,
               const Array& square, const Array& growth_steps) {
  update(values, grad, [&](const View& flat, const void* flat_grad) {
    backend(values.device())
        .adam_step(step, flat, flat_grad, mean.view().data, square.view().data,
                   data_of<std::int32_t>(growth_steps));
  });
}

}  // namespace sievegrad::detail::compute
