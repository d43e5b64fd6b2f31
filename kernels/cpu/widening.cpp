#include "widening.h"

#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail::tuned {

View Widening::stand_in(const View& view) {
  return {buffers_.emplace_back(view.numel()).data(), float32, view.shape,
          is_packed(view) ? view.strides : contiguous_strides(view.shape)};
}

View Widening::input(const View& view) {
  View distinct = view;
  for (Int d = 0; d < view.shape.size(); ++d) {
    if (view.strides[d] == 0) distinct.shape[d] = std::min<Int>(view.shape[d], 1);
  }
  View wide = stand_in(distinct);
  if (wide.numel() > 0) cpu_backend().copy(distinct, wide);
  for (Int d = 0; d < view.shape.size(); ++d) {
    if (view.strides[d] == 0) wide.strides[d] = 0;
  }
  wide.shape = view.shape;
  return wide;
}

const void* Widening::input(const void* data, DType dtype, Int count) {
  return data == nullptr ? nullptr : input({const_cast<void*>(data), dtype, count, 1}).data;
}

View Widening::output(const View& view) {
  return outputs_.emplace_back(stand_in(view), view).first;
}

View Widening::updated(const View& view) { return outputs_.emplace_back(input(view), view).first; }

void Widening::finish() {
  for (const auto& [wide, narrow] : outputs_) cpu_backend().copy(wide, narrow);
}

}  // namespace sievegrad::detail::tuned
