#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/semi_structured.h>

namespace sievegrad::detail {
namespace {

TwoOfFour two_of_four(const Pattern& pattern) {
  const Structure& structure = pattern.structure();
  return {structure.rows, structure.columns, structure.indices.view().as<std::uint8_t>(),
          &structure.plans};
}

/// Writes the product to `y` with the backend's 2:4 kernel. Returns false if there is none for
/// these operands.
bool multiply_grouped(const Pattern& pattern, const Array& values, const Array& x,
                      const Array& scale, const Array& bias, const Array& y) {
  if (pattern.stored() == 0) return false;
  const auto packed = [](const Array& a) { return a.defined() ? compute::contiguous(a) : a; };
  const auto data = [](const Array& a) { return a.defined() ? a.view().data : nullptr; };
  return backend(x.device())
      .two_of_four_mm({two_of_four(pattern), data(packed(values)), pattern.by_column(), x.view(),
                       y.view(), data(packed(scale)), data(packed(bias))});
}

/// The same product from kernels that every backend has.
Array multiply_ungrouped(const Pattern& pattern, const Array& values, const Array& x,
                         const Array& scale, const Array& bias, DType dtype) {
  const NoGradGuard outside_the_graph;
  if (x.dtype() == int8) {
    // float64 holds every sum of up to 2^39 products exactly.
    const Array sums = two_of_four_spmm(pattern, compute::cast(values, float64),
                                        compute::cast(x, float64), {}, {});
    return scale_and_shift_rows(
        compute::cast(compute::cast(compute::cast(sums, int64), int32), dtype), scale, bias);
  }
  const Pattern rows = without_groups(pattern);
  if (!scale.defined()) return compute::spmm(rows, values, x, bias);
  return scale_and_shift_rows(compute::spmm(rows, prim::widen(values), prim::widen(x), {}), scale,
                              bias);
}

}  // namespace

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
  Array y = epilogue.column_major.value_or(width > 1 && x.strides()[0] == 1 && x.strides()[1] != 1)
                ? compute::empty({width, pattern.rows()}, dtype, x.device()).transposed()
                : compute::empty({pattern.rows(), width}, dtype, x.device());
  if (y.numel() == 0 || multiply_grouped(pattern, values, x, scale, bias, y)) return y;
  Array plain = multiply_ungrouped(pattern, values, x, scale, bias, dtype);
  if (plain.dtype() == dtype && plain.strides() == y.strides()) return plain;
  compute::copy_into(plain, y);
  return y;
}

Array two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  if (pattern.by_column()) return two_of_four_sddmm(pattern.transposed(), v, u);
  if (pattern.stored() == 0 || u.size(1) == 0)
    return compute::zeros(pattern.stored(), u.dtype(), u.device());
  Array out = compute::empty(pattern.stored(), u.dtype(), u.device());
  if (backend(u.device()).two_of_four_sddmm(two_of_four(pattern), u.view(), v.view(), out.view()))
    return out;
  return compute::sddmm(without_groups(pattern), u, v);
}

}  // namespace sievegrad::detail
