#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute_two_of_four.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/semi_structured.h>

namespace sievegrad::detail {

Array occupied(const Tensor& x) {
  if (!x.is_sparse()) return compute::compare(CompareOp::NotEqual, values_of(x), 0);
  const Array flags = compute::scatter(compute::full(value_count(x), true, boolean, x.device()),
                                       ravel(coordinates(pattern_of(x)), x.shape()), x.numel());
  return compute::reshape(flags, x.shape());
}

Array scale_and_shift_rows(Array y, const Array& scale, const Array& shift) {
  const auto column = [&](const Array& vector) {
    return prim::cast(prim::reshape(vector, {vector.size(0), 1}), y.dtype());
  };
  if (scale.defined()) y = y * column(scale);
  return shift.defined() ? y + column(shift) : y;
}

Array two_of_four_spmm(const Pattern& pattern, const Array& values, const Array& x,
                       const Array& bias, const SpmmEpilogue& epilogue) {
  const Array& scale = epilogue.row_scale;
  const DType dtype = scale.defined()     ? scale.dtype()
                      : bias.defined()    ? bias.dtype()
                      : x.dtype() == int8 ? int32
                                          : x.dtype();
  const Int width = x.size(1);
  Array y = epilogue.column_major.value_or(is_column_major(x.view()))
                ? compute::empty({width, pattern.rows()}, dtype, x.device()).transposed()
                : compute::empty({pattern.rows(), width}, dtype, x.device());
  compute::two_of_four_spmm_into(pattern, values, x, scale, bias, y, without_groups);
  return y;
}

Array two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  return compute::two_of_four_sddmm(pattern, u, v, without_groups);
}

}  // namespace sievegrad::detail
