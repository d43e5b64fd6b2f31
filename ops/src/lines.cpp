// Operations along one dimension that keep the shape.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/sparse/detail/elementwise.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

namespace sievegrad {
namespace {

using namespace detail;

Tensor softmax_along(bool log, const Tensor& x, Int dim) {
  check_floating(x);
  if (x.dim() == 0) return reshape(softmax_along(log, reshape(x, 1), dim), {});
  const Int along = wrap_dim(dim, x.dim());
  if (const std::optional rows = Rows::of(x, along)) {
    return rows->mapped(x, [&](const Tensor& part) { return softmax_along(log, part, along + 1); });
  }
  if (!x.is_sparse()) {
    const auto swapped = [&](const Array& part) {
      return part.defined() ? prim::swap_dims(part, along, x.dim() - 1) : part;
    };
    return wrap_like(swapped(prim::softmax(log, swapped(raw_values(x)), swapped(mask_of(x)))), x);
  }
  if (!x.is_masked()) {
    fail<LayoutError>(
        "would fill every unstored entry of a {} tensor of shape {}. Use sparse.{} for the "
        "stored entries alone, as with_values() would, or call to_dense() first.",
        x.layout(), x.shape(), log ? "log_softmax" : "softmax");
  }
  const Tensor scores = wrap(filled(x, -HUGE_VAL), pattern_of(x));
  return wrap_like(values_of(stored_softmax(log, scores, along)), x);
}

Tensor softmax_of_stored(bool log, const Tensor& x, Int dim) {
  if (x.is_masked()) return softmax_along(log, x, dim);
  require_sparse(x);
  check_floating(x);
  return stored_softmax(log, x, wrap_dim(dim, x.dim()));
}

}  // namespace

const Operation softmax_op(softmax, "softmax(input, dim)", "e^x / sum(e^x) along dim.",
                           shapes::of_input, tags::Fills, tags::TakesDType, in::Top, in::Method,
                           in::Functional, Domain::All);
Tensor softmax(const Tensor& x, std::int64_t dim) {
  return softmax_op.call(x, dim, [&] { return softmax_along(false, x, dim); });
}

const Operation log_softmax_op(log_softmax, "log_softmax(input, dim)",
                               "x - logsumexp(x) along dim.", shapes::of_input, tags::Fills,
                               tags::TakesDType, in::Top, in::Method, in::Functional, Domain::All);
Tensor log_softmax(const Tensor& x, std::int64_t dim) {
  return log_softmax_op.call(x, dim, [&] { return softmax_along(true, x, dim); });
}

const Operation sparse_softmax_op(
    sparse::softmax, "sparse.softmax(input, dim)",
    "e^x / sum(e^x) over the stored entries along dim, on the same pattern.", shapes::on_pattern,
    in::Private);
Tensor sparse::softmax(const Tensor& input, std::int64_t dim) {
  return sparse_softmax_op.call(input, dim, [&] { return softmax_of_stored(false, input, dim); });
}

const Operation sparse_log_softmax_op(sparse::log_softmax, "sparse.log_softmax(input, dim)",
                                      "The logarithm of sparse.softmax, at the stored entries.",
                                      shapes::on_pattern, in::Private);
Tensor sparse::log_softmax(const Tensor& input, std::int64_t dim) {
  return sparse_log_softmax_op.call(input, dim,
                                    [&] { return softmax_of_stored(true, input, dim); });
}

const Operation cumsum_op(cumsum, "cumsum(input, dim)",
                          "Running sums along dim. Absent entries stay absent.", shapes::of_input,
                          tags::Fills, tags::TakesDType, in::Top, in::Method, in::InPlaceMethod,
                          Domain::All);
Tensor cumsum(const Tensor& x, std::int64_t dim) {
  return cumsum_op.call(x, dim, [&] {
    if (x.dim() == 0) return reshape(cumsum(reshape(x, 1), dim), {});
    if (x.is_sparse() && !x.is_masked()) refuse_to_fill(x);
    return running_sums(is_floating_point(x.dtype()) ? x : x.to(int64), wrap_dim(dim, x.dim()));
  });
}

}  // namespace sievegrad
