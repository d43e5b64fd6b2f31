#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

namespace sievegrad::detail {

Tensor masked_softmax(bool log, const Tensor& x, Int dim) {
  if (x.is_sparse()) {
    const Tensor scores = wrap(filled(x, -HUGE_VAL), pattern_of(x));
    return wrap_like(values_of(stored_softmax(log, scores, dim)), x);
  }
  const Int last = x.dim() - 1;
  const Array rows = prim::swap_dims(raw_values(x), dim, last);
  const Array mask = prim::swap_dims(mask_of(x), dim, last);
  const Array y = prim::softmax(log, rows, mask);
  return wrap_like(prim::swap_dims(y, dim, last), x);
}

}  // namespace sievegrad::detail
