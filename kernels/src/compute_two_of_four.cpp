#include <sievegrad/kernels/detail/compute_two_of_four.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

TwoOfFour two_of_four(const Pattern& pattern) {
  const Structure& structure = pattern.structure();
  return {structure.rows, structure.columns, data_of<std::uint8_t>(structure.indices),
          &structure.plans};
}

/// Applies a scale or a bias to the rows of `sums` in place, where no kernel could fuse it.
void apply_to_rows(BinaryOp op, const Array& sums, const Array& vector) {
  if (!vector.defined()) return;
  const Array column = reshape(cast(vector, sums.dtype()), {vector.size(0), 1});
  binary_into(op, sums, column.broadcast(sums.shape()), sums);
}

/// A x, in the dtype in which the epilogue of a result of `dtype` is computed.
Array unrounded_product(const Pattern& pattern, const Array& values, const Array& x, DType dtype,
                        ToPlainMatrix to_plain) {
  if (x.dtype() != int8) {
    const DType wide = accumulation_dtype(dtype);
    return spmm(to_plain(pattern), cast(values, wide), cast(x, wide), {});
  }
  // float64 holds every sum of up to 2^39 products exactly.
  const Array sums = empty({pattern.rows(), x.size(1)}, float64, x.device());
  two_of_four_spmm_into(pattern, cast(values, float64), cast(x, float64), {}, {}, sums, to_plain);
  return cast(cast(cast(sums, int64), int32), dtype);
}

}  // namespace

void two_of_four_spmm_into(const Pattern& pattern, const Array& values, const Array& x,
                           const Array& scale, const Array& bias, const Array& y,
                           ToPlainMatrix to_plain) {
  if (!has_values(y)) return;
  const TwoOfFourProblem problem{
      pattern.by_column() ? TwoOfFourKernel::TransposedSpmm : TwoOfFourKernel::Spmm,
      two_of_four(pattern), x.dtype()};
  if (pattern.stored() > 0 && supports(x.device(), problem)) {
    return backend(x.device())
        .two_of_four_spmm({problem.pattern, data_of(contiguous(values)), pattern.by_column(),
                           x.view(), y.view(), data_of(contiguous_if_defined(scale)),
                           data_of(contiguous_if_defined(bias))});
  }
  if (x.dtype() != int8 && !scale.defined())
    return copy_into(spmm(to_plain(pattern), values, x, bias), y);
  const Array sums = unrounded_product(pattern, values, x, y.dtype(), to_plain);
  apply_to_rows(BinaryOp::Mul, sums, scale);
  apply_to_rows(BinaryOp::Add, sums, bias);
  copy_into(sums, y);
}

Array two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v,
                        ToPlainMatrix to_plain) {
  if (pattern.by_column()) return two_of_four_sddmm(pattern.transposed(), v, u, to_plain);
  if (!has_values(u) || !has_values(v)) return zeros(pattern.stored(), u.dtype(), u.device());
  const TwoOfFourProblem problem{TwoOfFourKernel::Sddmm, two_of_four(pattern), u.dtype()};
  if (!supports(u.device(), problem)) return sddmm(to_plain(pattern), u, v);
  Array out = empty(pattern.stored(), u.dtype(), u.device());
  backend(u.device()).two_of_four_sddmm(problem.pattern, u.view(), v.view(), out.view());
  return out;
}

}  // namespace sievegrad::detail::compute
