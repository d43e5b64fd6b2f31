// Operations along one dimension that keep the shape.

#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include "reduced_dims.h"

namespace sievegrad {
namespace {

using namespace detail;

Tensor softmax_along(bool log, const Tensor& x, Int dim) {
  return enter(log ? "log_softmax" : "softmax", {x}, [&] {
    check_floating(x);
    if (x.dim() == 0) return reshape(softmax_along(log, reshape(x, 1), dim), {});
    const Int along = wrap_dim(dim, x.dim());
    if (x.is_masked()) return masked_softmax(log, x, along);
    if (x.is_sparse()) {
      fail<LayoutError>(
          "would fill every unstored entry of a {} tensor of shape {}. Use sparse.{} for the "
          "stored entries alone, as with_values() would, or call to_dense() first.",
          x.layout(), x.shape(), log ? "log_softmax" : "softmax");
    }
    const Int last = x.dim() - 1;
    const Array rows = prim::softmax(log, prim::swap_dims(values_of(x), along, last));
    return wrap(prim::swap_dims(rows, along, last));
  });
}

Tensor softmax_of_stored(bool log, const Tensor& x, Int dim) {
  return enter(log ? "sparse.log_softmax" : "sparse.softmax", {x}, [&] {
    if (x.is_masked()) return softmax_along(log, x, dim);
    sparse_pattern(x);
    check_floating(x);
    return stored_softmax(log, x, wrap_dim(dim, x.dim()));
  });
}

}  // namespace

Tensor softmax(const Tensor& x, std::int64_t dim) {
  SIEVEGRAD_TRACE("softmax", softmax, x, dim);
  return softmax_along(false, x, dim);
}

Tensor log_softmax(const Tensor& x, std::int64_t dim) {
  SIEVEGRAD_TRACE("log_softmax", log_softmax, x, dim);
  return softmax_along(true, x, dim);
}

Tensor sparse::softmax(const Tensor& input, std::int64_t dim) {
  SIEVEGRAD_TRACE("sparse.softmax", sparse::softmax, input, dim);
  return softmax_of_stored(false, input, dim);
}

Tensor sparse::log_softmax(const Tensor& input, std::int64_t dim) {
  SIEVEGRAD_TRACE("sparse.log_softmax", sparse::log_softmax, input, dim);
  return softmax_of_stored(true, input, dim);
}

Tensor cumsum(const Tensor& x, std::int64_t dim) {
  SIEVEGRAD_TRACE("cumsum", cumsum, x, dim);
  return enter("cumsum", {x}, [&] {
    if (x.dim() == 0) return reshape(cumsum(reshape(x, 1), dim), {});
    if (x.is_sparse() && !x.is_masked()) refuse_to_fill(x);
    return running_sums(summable(x), wrap_dim(dim, x.dim()));
  });
}

}  // namespace sievegrad
