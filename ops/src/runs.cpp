// Runs of equal neighbours.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/statistics.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>

#include "positions.h"

namespace sievegrad {

using namespace detail;

namespace {

/// Of the slices of a plain tensor.
UniqueResult runs_along(const Tensor& x, Int dim) {
  const Int count = x.size(dim);
  Tensor changes = slice(x, dim, {.start = 1}) != slice(x, dim, {.stop = -1});
  if (x.dim() > 1) changes = any(changes, other_dims(dim, x.dim()));
  const Array first = compute::full(std::min<Int>(count, 1), true, boolean, x.device());
  const Array is_start = compute::concat({first, values_of(changes)}, 0);
  const Array starts = compute::nonzero(is_start);
  return {index_select(x, dim, wrap(starts)), wrap(compute::cumsum(is_start) - 1),
          wrap(appended(starts, count).sliced(0, 1, starts.size(0)) - starts)};
}

/// The row-major positions of the stored entries, ascending, with their order.
compute::Sorted ordered_positions(const Tensor& x) {
  return compute::sort(ravel(coordinates(pattern_of(x)), x.shape()));
}

/// Of a plain sparse tensor. The unstored zeros between two entries count as one long element.
UniqueResult runs_with_gaps(const Tensor& x) {
  const auto [positions, order] = ordered_positions(x);
  const Int stored = positions.size(0);
  const Array zero = compute::zeros(1, int64, x.device());
  const Array gap_starts = compute::concat({zero, positions + 1}, 0);
  const Array gap_lengths = appended(positions, x.numel()) - gap_starts;
  // Even slots are the gaps, and odd ones the entries.
  const Window gaps{0, 2 * stored + 1, 0, stored + 1, 2};
  const Window entries{0, 2 * stored + 1, 1, stored, 2};
  const Array lengths = compute::full(2 * stored + 1, 1, int64, x.device());
  const Array values = compute::zeros(2 * stored + 1, x.dtype(), x.device());
  compute::copy_into(gap_lengths, gaps.of(lengths));
  compute::copy_into(compute::gather(flat_values(x), order), entries.of(values));
  const Array kept = compute::nonzero(compute::compare(CompareOp::Less, 0, lengths));
  const UniqueResult runs = runs_along(wrap(compute::gather(values, kept)), 0);
  const IndexMap owners(values_of(runs.inverse), runs.counts.numel(), IndexMap::Sources::MayRepeat);
  return {runs.values, {}, wrap(prim::segment_sum(compute::gather(lengths, kept), owners))};
}

/// Of the present entries of a masked tensor, whose mask and pattern the inverse has.
UniqueResult runs_of_present(const Tensor& x) {
  const Array flags = flat_values(flags_of(x));
  const Array order =
      x.is_sparse() ? ordered_positions(x).order : compute::iota(flags.size(0), x.device());
  const Array present = compute::gather(order, compute::nonzero(compute::gather(flags, order)));
  const UniqueResult runs = runs_along(wrap(compute::gather(flat_values(unmasked(x)), present)), 0);
  const Array inverse = compute::scatter(values_of(runs.inverse), present, flags.size(0));
  return {runs.values, wrap_like(compute::reshape(inverse, raw_values(x).shape()), x), runs.counts};
}

}  // namespace

const Operation unique_consecutive_op(unique_consecutive, "unique_consecutive(input, dim=None)",
                                      "(values, inverse, counts) of the runs of equal neighbours.",
                                      shapes::from_values, in::Private);
UniqueResult unique_consecutive(const Tensor& x, std::optional<std::int64_t> dim) {
  return unique_consecutive_op.call(x, dim, [&]() -> UniqueResult {
    const NoGradGuard no_grad;
    const Int along = dim ? wrap_dim(*dim, x.dim()) : 0;
    if (dim && x.dim() > 1) {
      require_unmasked(x);
      return runs_along(x, along);
    }
    if (x.is_masked()) return runs_of_present(x);
    if (x.is_sparse()) return runs_with_gaps(x);
    const UniqueResult runs = runs_along(flatten(x), 0);
    return {runs.values, reshape(runs.inverse, x.shape()), runs.counts};
  });
}

}  // namespace sievegrad
