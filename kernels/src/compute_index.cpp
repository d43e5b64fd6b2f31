#include <sievegrad/kernels/detail/compute.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

Array empty_resized(const Array& x, Int dim, Int size) {
  Shape shape = x.shape();
  shape[dim] = size;
  return empty(shape, x.dtype(), x.device());
}

}  // namespace

Array gather(const Array& x, const Array& index, Int dim) {
  Array out = empty_resized(x, dim, index.size(0));
  if (!has_values(out)) return out;
  backend(x.device())
      .gather(folded(contiguous(x), dim, dim), contiguous(index).view(), folded(out, dim, dim));
  return out;
}

void scatter_into(const Array& x, const Array& index, const Array& target, Int dim) {
  if (x.numel() == 0 || !has_values(target)) return;
  backend(x.device())
      .scatter(folded(contiguous(x), dim, dim), contiguous(index).view(), folded(target, dim, dim));
}

Array scatter(const Array& x, const Array& index, Int size, Int dim) {
  Array out = empty_resized(x, dim, size);
  fill_into(0, out);
  scatter_into(x, index, out, dim);
  return out;
}

Array segment_reduce(ReduceOp op, const Array& x, const Array& offsets, const Array& order,
                     Int dim) {
  Array out = empty_resized(x, dim, offsets.size(0) - 1);
  if (!has_values(out)) return out;
  backend(x.device())
      .segment_reduce(op, folded(contiguous(x), dim, dim), offsets.view(), order.view(),
                      folded(out, dim, dim));
  return out;
}

Array iota(Int count, Device device) {
  Array out = empty(count, int64, device);
  if (has_values(out)) backend(device).iota(out.view());
  return out;
}

Sorted sort(const Array& keys) {
  Sorted out{empty(keys.shape(), int64, keys.device()), empty(keys.shape(), int64, keys.device())};
  if (has_values(keys)) {
    backend(keys.device()).sort(contiguous(keys).view(), out.keys.view(), out.order.view());
  }
  return out;
}

Array cumsum(const Array& x) {
  Array out = empty(x.shape(), int64, x.device());
  if (has_values(out)) backend(x.device()).cumsum(contiguous(cast(x, int64)).view(), out.view());
  return out;
}

Array lower_bound(const Array& sorted, const Array& needles) {
  Array out = empty(needles.shape(), int64, needles.device());
  if (has_values(out)) {
    backend(out.device())
        .lower_bound(contiguous(sorted).view(), contiguous(needles).view(), out.view());
  }
  return out;
}

std::optional<Int> count(const Array& mask) {
  if (mask.device().is_meta()) return {};
  return item(reduce(ReduceOp::Sum, reshape(mask, mask.numel()), 0)).to<Int>();
}

Array nonzero(const Array& mask) {
  const Array flat = contiguous(reshape(mask, mask.numel()));
  Array out = empty(count(flat).value_or(0), int64, mask.device());
  if (has_values(out)) backend(mask.device()).nonzero(flat.view(), out.view());
  return out;
}

std::optional<Int> length_if_known(const Array& list) {
  if (list.size(0) == 0 && list.device().is_meta()) return {};
  return list.size(0);
}

Array top_k(const Array& scores, Int k, bool largest) {
  const DType dtype =
      is_floating_point(scores.dtype()) ? accumulation_dtype(scores.dtype()) : int64;
  const Shape leading = part_of(scores.shape(), 0, scores.rank() - 1);
  Array out = empty(joined(leading, k), int64, scores.device());
  if (!has_values(out)) return out;
  const Int rows = checked_numel(leading);
  backend(out.device())
      .top_k(seen_as(contiguous(cast(scores, dtype)), {rows, scores.shape().back()}), largest,
             seen_as(out, {rows, k}));
  return out;
}

Array product_top_k(const Array& x, const Array& w, const Array& bias, Int k) {
  const Int rows = x.size(0);
  const Int columns = w.size(0);
  Array out = empty({rows, k}, int64, x.device());
  if (!has_values(out)) return out;
  if (x.size(1) > 0 && supports(x.device(), ProductTopK{columns})) {
    const Array shift =
        bias.defined() ? contiguous(cast(bias, accumulation_dtype(x.dtype()))) : bias;
    backend(x.device()).product_top_k(x.view(), w.view(), data_of(shift), out.view());
    return out;
  }
  // Each tile reads all of w, which too few rows would not repay.
  constexpr Int fewest_rows = 64;
  const Int step = std::max(properties(x.device()).panel_elements / columns, fewest_rows);
  const Array right = w.transposed().broadcast({1, x.size(1), columns});
  for (Int first = 0; first < rows; first += step) {
    const Int height = std::min(step, rows - first);
    const Array scores = gemm(x.sliced(0, first, height).broadcast({1, height, x.size(1)}), right);
    if (bias.defined()) binary_into(BinaryOp::Add, scores, bias.broadcast(scores.shape()), scores);
    copy_into(reshape(top_k(scores, k), {height, k}), out.sliced(0, first, height));
  }
  return out;
}

}  // namespace sievegrad::detail::compute
