#pragma once

// What the functions that make new tensors share.

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/pattern/detail/keys.h>

namespace sievegrad::detail {

/// A new leaf whose values are `fill(dtype, device)`, converted if they come in another dtype.
template <class Fill>
Tensor create(const TensorOptions& options, DType natural, const Fill& fill) {
  const DType dtype = options.dtype.value_or(natural);
  const Array values = compute::cast(fill(dtype, options.device.value_or(cpu)), dtype);
  set_requires_grad(values, options.requires_grad);
  return wrap(values);
}

/// `make(shape, options)` for the stored entries of `like`.
template <class Make>
Tensor create_like(const Tensor& like, TensorOptions options, const Make& make) {
  options.dtype = options.dtype.value_or(like.dtype());
  options.device = options.device.value_or(like.device());
  const Tensor values = make(raw_values(like).shape(), options);
  const Array& mask = mask_of(like);
  return wrap(values_of(values), transfer(pattern_of(like), values.device()),
              mask.defined() ? compute::transfer(mask, values.device()) : mask);
}

inline void check_holds_exactly(Int number, DType dtype) {
  if (!holds_exactly(number, dtype)) {
    fail<ValueError>("{} is outside the range in which {} holds every integer. Use a wider dtype.",
                     number, dtype);
  }
}

}  // namespace sievegrad::detail
