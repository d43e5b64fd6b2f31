// With replacement, a draw is a uniform point among the running sums of its row's weights. Without,
// each position has a clock that rings after an exponential time whose rate is its weight, and the
// clocks ring in the order of such draws.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/random.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sorting.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

#include <cfloat>
#include <cmath>

#include "standard_exponential.h"
#include "value_checks.h"

namespace sievegrad {

using namespace detail;

namespace {

// In these four functions `p` is a plain float64 matrix, with zeros at the absent entries.

Tensor draws_with_replacement(const Tensor& p, Int count) {
  const Tensor ends = cumsum(p, 1);
  const Tensor points =
      rand({p.size(0), count}, {float64, p.device()}) * slice(ends, 1, {.start = -1});
  return clamp(searchsorted(ends, points, true), {}, p.size(1) - 1);
}

/// `present` is undefined if every entry is.
Tensor draws_by_clocks(const Tensor& p, const Tensor& totals, const Array& present, Int count) {
  const Tensor speeds = p / totals / standard_exponential(p.shape(), float64, p.device());
  return topk(wrap(selected(present, values_of(speeds), -1)), count).indices;
}

/// Of a CSR matrix.
Array stored_draws_with_replacement(const Tensor& p, Int count) {
  const Coordinates at = coordinates(pattern_of(p));
  const Array rows = compute::iota(p.size(0), p.device());
  const Array lasts = compute::lower_bound(at.along[0], rows + 1) - 1;
  const Array ends = values_of(running_sums(p, 1));
  const Shape column{p.size(0), 1};
  const Array points = values_of(rand({p.size(0), count}, {float64, p.device()})) *
                       compute::reshape(compute::gather(ends, lasts), column);
  // Ranks among the sums leave room for the row in the same key.
  const Array levels = distinct(order_keys(ends));
  const Int room = levels.size(0) + 1;
  const Array haystack = at.along[0] * room + compute::lower_bound(levels, order_keys(ends));
  const Array above = compute::lower_bound(levels, order_keys(points) + 1);
  const Array needles =
      compute::reshape(rows, column) * room + compute::reshape(above, points.shape());
  const Array found = compute::lower_bound(haystack, compute::reshape(needles, needles.numel()));
  const Array entries = prim::binary(BinaryOp::Minimum, compute::reshape(found, points.shape()),
                                     compute::reshape(lasts, column));
  return compute::gather(at.along[1], compute::reshape(entries, entries.numel()));
}

/// Of a CSR matrix.
Array stored_draws_by_clocks(const Tensor& p, const Tensor& totals, const Array& present,
                             Int count) {
  const Coordinates at = coordinates(pattern_of(p));
  const Array times = values_of(standard_exponential(at.count, float64, p.device()));
  Array speeds = selected(present, values_of(p / totals) / times, -1);
  Array positions = ravel(at, p.shape());
  const Coordinates slots =
      unravel(compute::iota(p.size(0) * count, p.device()), {p.size(0), count});
  if (!present.defined()) {
    // Unstored zeros are drawn last, and the first `count` columns hold all that a row can need.
    const Array first = ravel(slots, p.shape());
    const Array zeros = compute::gather(
        first, compute::nonzero(compute::compare(CompareOp::Less, find_keys(positions, first), 0)));
    const compute::Sorted merged = compute::sort(compute::concat({positions, zeros}, 0));
    speeds = compute::gather(
        compute::concat({speeds, compute::zeros(zeros.shape(), float64, p.device())}, 0),
        merged.order);
    positions = merged.keys;
  }
  const Coordinates all = unravel(positions, p.shape());
  const Array order = order_by(all.along[0], -1 - order_keys(speeds));
  const Array places = compute::lower_bound(all.along[0], slots.along[0]) + slots.along[1];
  // A GPU gets here with too few entries, since it reports that check later.
  const Array exists = compute::compare(CompareOp::Less, places, order.size(0));
  return compute::gather(compute::gather(all.along[1], order), selected(exists, places, -1));
}

/// For a matrix that is strided or CSR.
Tensor draws_in_rows(const Tensor& weights, Int count, bool replacement) {
  const Tensor p = wrap(compute::cast(filled(weights).alias(), float64), pattern_of(weights));
  const Tensor totals = sum(p, 1, true);
  check_values(p, 0, DBL_MAX, "the weights must be finite and at least 0");
  check_values(totals, DBL_MIN, DBL_MAX, "each row's sum must be finite and above 0");
  const bool by_clocks = !replacement || count == 1;
  if (by_clocks && weights.is_masked()) {
    check_values(sum(flags_of(weights), 1).to(float64), count, HUGE_VAL,
                 "each row's count of present entries must be at least num_samples");
  }
  if (!weights.is_sparse()) {
    return by_clocks ? draws_by_clocks(p, totals, mask_of(weights), count)
                     : draws_with_replacement(p, count);
  }
  if (p.device().is_meta()) return empty({p.size(0), count}, {int64, p.device()});
  return wrap(by_clocks ? stored_draws_by_clocks(p, totals, mask_of(weights), count)
                        : stored_draws_with_replacement(p, count));
}

Prediction samples_shape(ShapeQuery& query) {
  return known(query.shape(), 0, 1) + known(query.step.sizes("num_samples"));
}

}  // namespace

const Operation multinomial_op(
    multinomial, "multinomial(input, num_samples, replacement=False)",
    "Positions in a vector, or in each row, drawn in proportion to its entries. The weights may "
    "have any layout, and cost what they store. An absent position is never drawn.",
    samples_shape, tags::Draws);
Tensor multinomial(const Tensor& weights, std::int64_t num_samples, bool replacement) {
  return multinomial_op.call(weights, num_samples, replacement, [&] {
    check_floating(weights);
    if (weights.dim() != 1 && weights.dim() != 2) {
      fail<ShapeError>("takes a vector or a matrix, not shape {}.", weights.shape());
    }
    if (num_samples < 1)
      fail<ValueError>("num_samples is {}, but must be at least 1.", num_samples);
    if (!replacement && num_samples > weights.size(-1)) {
      fail<ValueError>("cannot draw {} of {} positions. Pass replacement=True.", num_samples,
                       weights.size(-1));
    }
    Tensor matrix = weights.dim() == 1 ? unsqueeze(weights.detach(), 0) : weights.detach();
    if (matrix.is_sparse()) matrix = matrix.to_sparse(sparse_csr, {.dense_dim = 0});
    Shape shape = weights.shape();
    shape.back() = num_samples;
    return reshape(draws_in_rows(matrix, num_samples, replacement), shape);
  });
}

}  // namespace sievegrad
