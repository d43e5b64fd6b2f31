#include <sievegrad/kernels/detail/compute_heads.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

HeadPattern head_pattern(const Heads& heads) {
  return {compressed_rows(heads.matrix), data_of<const Int>(heads.order)};
}

}  // namespace

Array head_spmm(const Heads& heads, const Array& values, const Array& x) {
  Array y = empty({heads.matrix.rows(), x.size(1), x.size(2)}, x.dtype(), x.device());
  if (!has_values(y) || !has_values(values)) {
    fill_into(0, y);
    return y;
  }
  backend(x.device())
      .head_spmm(head_pattern(heads), heads.matrix.by_column(), contiguous(values).view(),
                 contiguous(x).view(), y.view());
  return y;
}

Array head_sddmm(const Heads& heads, const Array& u, const Array& v) {
  Array out = empty({heads.matrix.stored(), u.size(1)}, u.dtype(), u.device());
  if (!has_values(out) || !has_values(u)) {
    fill_into(0, out);
    return out;
  }
  backend(u.device())
      .head_sddmm(head_pattern(heads), contiguous(u).view(), contiguous(v).view(), out.view());
  return out;
}

Array head_softmax(const Heads& heads, const Array& in, const Array& dy) {
  Array out = empty(in.shape(), in.dtype(), in.device());
  if (!has_values(out)) return out;
  backend(in.device())
      .head_softmax(head_pattern(heads), contiguous(in).view(), data_of(contiguous_if_defined(dy)),
                    out.view());
  return out;
}

}  // namespace sievegrad::detail::compute
