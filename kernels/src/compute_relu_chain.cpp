#include <sievegrad/kernels/detail/compute_relu_chain.h>

#include "folded.h"

namespace sievegrad::detail::compute {

Int chain_panel_width(const Pattern& pattern, DType dtype, Int batch) {
  const Device device = pattern.device();
  const Int width = std::min(batch, backend(device).panel_width(dtype));
  if (width == 0 || batch % width != 0) return 0;
  return supports(device, ChainedLayer{compressed_rows(pattern), dtype, batch, width}) ? width : 0;
}

Array chained_spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias,
                   Int panel_width, bool with_relu) {
  const Int batch = x.numel() / pattern.columns();
  Array y = panel_width == 0
                ? empty({batch, pattern.rows()}, x.dtype(), x.device()).transposed()
                : empty({batch / panel_width, pattern.rows(), panel_width}, x.dtype(), x.device());
  backend(x.device())
      .chained_spmm({compressed_rows(pattern), data_of(contiguous(values))}, x.view(),
                    data_of(contiguous_if_defined(bias)), y.view(), with_relu);
  return y;
}

SpmmGradients chained_spmm_backward(const Pattern& pattern, const Array& values, const Array& x,
                                    const Array& dy, bool wants_dvalues, bool wants_dx) {
  SpmmGradients grads;
  if (wants_dvalues) grads.values = empty(pattern.stored(), x.dtype(), x.device());
  if (wants_dx) {
    grads.x =
        x.rank() == 3 ? empty(x.shape(), x.dtype(), x.device()) : empty_in_order_of(x, x.size(0));
  }
  backend(x.device())
      .chained_spmm_backward({compressed_rows(pattern), data_of(contiguous_if_defined(values))},
                             x.view(), (dy.rank() == 3 ? contiguous(dy) : dy).view(),
                             view_of(grads.values), view_of(grads.x));
  return grads;
}

}  // namespace sievegrad::detail::compute
