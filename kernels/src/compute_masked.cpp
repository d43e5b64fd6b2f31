#include <sievegrad/kernels/detail/compute_masked.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// The fallback for running sums: each round doubles the count of terms that an element holds.
Array sums_by_doubling(const Array& x, const Array& offsets, bool backwards) {
  using enum BinaryOp;
  const Array at = iota(x.size(0), x.device());
  const Array next_line = lower_bound(offsets, binary(Add, at, 1));
  const Array terms_behind = backwards
                                 ? binary(Sub, binary(Sub, gather(offsets, next_line), at), 1)
                                 : binary(Sub, at, gather(offsets, binary(Sub, next_line, 1)));
  const Int most = item(reduce(ReduceOp::Max, terms_behind, 0)).to<Int>();
  Array sums = cast(x, accumulation_dtype(x.dtype()));
  for (Int step = 1; step <= most; step *= 2) {
    const Array reaches = compare(CompareOp::LessEqual, step, terms_behind);
    const Array sources = where(reaches, binary(backwards ? Add : Sub, at, step), -1);
    sums = binary(Add, sums, gather(sums, sources));
  }
  return sums;
}

}  // namespace

Array softmax(bool log, const Array& x, const Array& mask, const Pattern& rows, const Array& dy) {
  Array out = empty(x.shape(), x.dtype(), x.device());
  if (!has_values(out)) return out;
  backend(x.device())
      .softmax_rows(
          {.log = log,
           .rows = rows.is_sparse() ? rows.structure().rows : x.numel() / x.shape().back(),
           .offsets = rows.is_sparse() ? rows.structure().offsets.view() : View{},
           .in = contiguous(x).view(),
           .mask = data_of<bool>(contiguous_if_defined(mask)),
           .dy = data_of(contiguous_if_defined(dy)),
           .out = out.view()});
  return out;
}

Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral,
                    const Dims& dims) {
  if (x.numel() == 0 || dims.empty() || dims.back() - dims[0] + 1 != dims.size()) {
    return reduce(op, where(mask, x, neutral), dims);
  }
  Shape shape = x.shape();
  for (const Int dim : dims) shape[dim] = 1;
  Array out = empty(shape, x.dtype(), x.device());
  if (!has_values(out)) return out;
  backend(x.device())
      .masked_reduce(op, folded(contiguous(x), dims[0], dims.back()),
                     data_of<bool>(contiguous(mask)), neutral, out.view());
  return out;
}

Array running_sums(const Array& x, const Array& offsets, bool backwards) {
  Array out = empty(x.shape(), x.dtype(), x.device());
  if (!has_values(out)) return out;
  if (const RunningSums lines{offsets.view(), backwards}; supports(x.device(), lines)) {
    backend(x.device()).running_sums(lines, contiguous(x).view(), out.view());
  } else {
    copy_into(sums_by_doubling(x, offsets, backwards), out);
  }
  return out;
}

}  // namespace sievegrad::detail::compute
