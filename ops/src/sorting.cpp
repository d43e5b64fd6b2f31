// Every dtype is ordered through int64 keys, which the index kernels of each device sort and
// search.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sorting.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/reductions.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

Array row_of_each(Int count, Int length, Device device) {
  return compute::binary(BinaryOp::FloorDivide, compute::iota(count, device),
                         std::max<Int>(length, 1));
}

/// For each element, the count of distinct keys below its own.
Array ranks(const Array& keys) { return compute::lower_bound(distinct(keys), keys); }

Array directed_keys(const Array& x, bool descending) {
  return descending ? -1 - order_keys(x) : order_keys(x);
}

/// The positions in order, along the last dimension. Those where a `mask` is false come last.
Array order_in_rows(const Array& values, const Array& mask, bool descending) {
  const Int length = values.shape().back();
  const Int total = values.numel();
  const Array keys = directed_keys(values, descending);
  const Int long_row = compute::properties(values.device()).elements_worth_a_call;
  if (!mask.defined() && (total == length || length >= long_row)) {
    std::vector<Array> rows;
    for (Int first = 0; first < total; first += length) {
      rows.push_back(compute::sort(keys.sliced(0, first, length)).order);
    }
    return compute::reshape(compute::concat(rows, 0), values.shape());
  }
  Array groups = row_of_each(total, length, values.device());
  if (mask.defined()) groups = groups * 2 - compute::cast(compute::reshape(mask, total), int64);
  const bool fit_together = element_size(values.dtype()) <= 4 && total / length < (Int{1} << 29);
  const Array order =
      fit_together ? compute::sort(groups * (Int{1} << 32) + keys).order : order_by(groups, keys);
  return compute::binary(BinaryOp::Remainder, compute::reshape(order, values.shape()), length);
}

/// The elements at `positions` along the last dimension.
Array picked_in_rows(const Array& x, const Array& positions) {
  const Shape rows = joined(part_of(x.shape(), 0, x.rank() - 1), 1);
  const Array starts = compute::iota(checked_numel(rows), x.device()) * x.shape().back();
  const Array flat = positions + compute::reshape(starts, rows);
  return compute::reshape(
      compute::gather(compute::reshape(x, x.numel()), compute::reshape(flat, flat.numel())),
      positions.shape());
}

/// The first `count` positions of each row's order, along the last dimension.
Array leading_positions(const Tensor& x, Int count, bool descending) {
  const Shape shape = joined(part_of(x.shape(), 0, x.dim() - 1), count);
  if (count == 0 || !has_values(raw_values(x))) return compute::empty(shape, int64, x.device());
  const NoGradGuard no_grad;
  const Array values = compute::contiguous(filled(x));
  if (x.is_masked() || count == x.size(-1)) {
    return compute::contiguous(
        order_in_rows(values, mask_of(x), descending).sliced(x.dim() - 1, 0, count));
  }
  const Array best = compute::top_k(values, count, descending);
  return picked_in_rows(best, order_in_rows(picked_in_rows(values, best), {}, descending));
}

Tensor positions_in_order(const Tensor& x, Int dim, std::optional<Int> count, bool descending) {
  if (strided_values(unmasked(x)).rank() == 0) {
    fail<ShapeError>("a tensor without dimensions has no order. Flatten it.");
  }
  const Int length = x.size(dim);
  if (count && (*count < 0 || *count > length)) {
    fail<ValueError>("cannot pick {} of {} elements.", *count, length);
  }
  const Array last = leading_positions(transpose(x, dim, -1), count.value_or(length), descending);
  return wrap(prim::swap_dims(last, wrap_dim(dim, x.dim()), x.dim() - 1));
}

SortResult in_order(const Tensor& x, Int dim, std::optional<Int> count, bool descending) {
  const Tensor indices = positions_in_order(x, dim, count, descending);
  return {gather(x, dim, indices), indices};
}

Prediction nonzero_shape(ShapeQuery& query) {
  query.follows_values = true;
  return {{}, query.rank()};
}

SortResult extremes_along(bool is_max, const Tensor& x, Int dim, bool keepdim) {
  if (x.is_sparse() && !x.is_masked()) {
    const Tensor indices = (is_max ? argmax : argmin)(x, dim, keepdim);
    return {sparse_pick(x, wrap_dim(dim, x.dim()), indices), indices};
  }
  const Tensor indices = (is_max ? argmax : argmin)(x, dim, true);
  Tensor positions = arange(x.size(dim), {.device = x.device()});
  while (positions.dim() < x.dim()) positions = unsqueeze(positions, 1);
  positions = transpose(positions, 0, dim);
  // These lie on a masked tensor's pattern, so that the comparison costs what that stores.
  if (x.is_masked()) positions = positions * ones_like(x, {.dtype = int64});
  return {sum(where(positions == indices, x, false), dim, keepdim).to(x.dtype()),
          keepdim ? indices : squeeze(indices, dim)};
}

}  // namespace

const Operation sort_op(sort, "sort(input, dim=-1, descending=False)",
                        "(values, indices) in order along dim.", shapes::of_input, in::Private);
SortResult sort(const Tensor& x, std::int64_t dim, bool descending) {
  return sort_op.call(x, dim, descending, [&] { return in_order(x, dim, {}, descending); });
}

const Operation topk_op(topk, "topk(input, k, dim=-1, largest=True)", "The first k of sort.",
                        shapes::cut, in::Private);
SortResult topk(const Tensor& x, std::int64_t k, std::int64_t dim, bool largest) {
  return topk_op.call(x, k, dim, largest, [&] {
    if (x.is_sparse() && !x.is_masked()) {
      fail<LayoutError>(
          "takes a strided tensor, not {}. Call to_dense() first, or use sparse.topk to choose "
          "among the stored entries.",
          x.layout());
    }
    return in_order(x, dim, k, largest);
  });
}

const Operation max_op(sievegrad::max, "max(input, dim, keepdim=False)",
                       "(values, indices) of the largest elements along dim.", shapes::reduced,
                       in::Private);
SortResult max(const Tensor& x, std::int64_t dim, bool keepdim) {
  return max_op.call(x, dim, keepdim, [&] { return extremes_along(true, x, dim, keepdim); });
}

const Operation min_op(sievegrad::min, "min(input, dim, keepdim=False)",
                       "(values, indices) of the smallest elements along dim.", shapes::reduced,
                       in::Private);
SortResult min(const Tensor& x, std::int64_t dim, bool keepdim) {
  return min_op.call(x, dim, keepdim, [&] { return extremes_along(false, x, dim, keepdim); });
}

const Operation argsort_op(argsort, "argsort(input, dim=-1, descending=False)",
                           "The indices of sort.", shapes::of_input, in::Private);
Tensor argsort(const Tensor& x, std::int64_t dim, bool descending) {
  return argsort_op.call(x, dim, descending,
                         [&] { return positions_in_order(x, dim, {}, descending); });
}

const Operation nonzero_op(nonzero, "nonzero(input)",
                           "The [count, ndim] coordinates of the nonzeros.", nonzero_shape,
                           in::Private);
Tensor nonzero(const Tensor& x) {
  return nonzero_op.call(x, [&] {
    const NoGradGuard no_grad;
    Array positions = compute::nonzero(compute::cast(filled(x), boolean));
    if (x.dim() == 0) return wrap(compute::empty({positions.size(0), 0}, int64, x.device()));
    if (x.is_sparse()) {
      positions =
          compute::sort(ravel(coordinates(pattern_of(x)).picked(positions), x.shape())).keys;
    }
    return wrap(compute::contiguous(stacked(unravel(positions, x.shape())).transposed()));
  });
}

const Operation unique_op(
    unique, "unique(input, dim=None)",
    "(values, inverse, counts) of the distinct elements, or slices along dim.", shapes::from_values,
    in::Private);
UniqueResult unique(const Tensor& x, std::optional<std::int64_t> dim) {
  return unique_op.call(x, dim, [&]() -> UniqueResult {
    const NoGradGuard no_grad;
    const Tensor whole = dim ? x : flatten(wrap(strided_values(x)));
    const Int along = wrap_dim(dim.value_or(0), whole.dim());
    const Int count = whole.size(along);
    Dims order = dims_below(whole.dim());
    std::rotate(order.begin(), order.begin() + along, order.begin() + along + 1);
    const Array slices = compute::reshape(strided_values(whole).permuted(order),
                                          {count, whole.numel() / std::max<Int>(count, 1)});
    Array numbers = compute::zeros(count, int64, x.device());
    for (Int j = 0; j < slices.size(1); ++j) {
      const Array own = ranks(order_keys(slices.sliced(1, j, 1)));
      numbers = j == 0 ? own : ranks(numbers * count + own);
    }
    const compute::Sorted sorted = compute::sort(numbers);
    const Array firsts = compute::nonzero(run_starts(sorted.keys));
    return {index_select(whole, along, wrap(compute::gather(sorted.order, firsts))),
            wrap(dim ? numbers : compute::reshape(numbers, x.shape())),
            wrap(appended(firsts, count).sliced(0, 1, firsts.size(0)) - firsts)};
  });
}

const Operation searchsorted_op(
    searchsorted, "searchsorted(sorted_sequence, input, right=False)",
    "For each value, the count of sorted elements below it, or with right not above it.",
    in::Private);
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  return searchsorted_op.call(sorted, values, right, [&] {
    const NoGradGuard no_grad;
    const auto rows_of = [](const Tensor& x) { return part_of(x.shape(), 0, x.dim() - 1); };
    if (sorted.dim() == 0 ||
        (sorted.dim() > 1 && (values.dim() == 0 || rows_of(sorted) != rows_of(values)))) {
      fail<ShapeError>("shape {} is neither a vector nor has it a row for each row of {}.",
                       sorted.shape(), values.shape());
    }
    if (values.is_masked() && !values.is_sparse())
      return wrap_like(values_of(searchsorted(sorted, zero_filled(values), right)), values);
    if (values.is_masked() && sorted.dim() == 1)
      return wrap_like(values_of(searchsorted(sorted, wrap(filled(values)), right)), values);
    const DType dtype = comparison_type(sorted.dtype(), values.dtype());
    const auto keys_of = [&](const Tensor& x) {
      return order_keys(compute::cast(strided_values(x), dtype));
    };
    Array haystack = keys_of(sorted);
    Array needles = keys_of(values);
    Array before;
    if (sorted.dim() > 1) {  // Ranks leave room for the row in the same key.
      const Array all = ranks(compute::concat({haystack, needles}, 0));
      const Array rows = row_of_each(values.numel(), values.size(-1), values.device());
      haystack = all.sliced(0, 0, sorted.numel()) +
                 row_of_each(sorted.numel(), sorted.size(-1), sorted.device()) * all.size(0);
      needles = all.sliced(0, sorted.numel(), values.numel()) + rows * all.size(0);
      before = rows * sorted.size(-1);
    }
    const Array found = right
                            ? selected(compute::compare(CompareOp::Less, needles, INT64_MAX),
                                       compute::lower_bound(haystack, needles + 1), sorted.numel())
                            : compute::lower_bound(haystack, needles);
    return wrap(compute::reshape(found - ArrayOrNumber(before, 0), values.shape()));
  });
}

}  // namespace sievegrad
