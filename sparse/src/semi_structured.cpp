#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/products.h>
#include <sievegrad/sparse/detail/semi_structured.h>

namespace sievegrad::detail {
namespace {

TwoOfFour two_of_four(const Pattern& pattern) {
  const Structure& structure = pattern.structure();
  return {structure.rows, structure.columns, structure.indices.view().as<std::uint8_t>(),
          &structure.plans};
}

Array as_column(const Array& vector) { return prim::reshape(vector, {vector.size(0), 1}); }

/// The two steps of a finish, for a product that no kernel has finished.
Array finished(Array y, const RowFinish& finish) {
  if (finish.alpha.defined()) y = y * prim::cast(as_column(finish.alpha), y.dtype());
  return finish.bias.defined() ? y + prim::cast(as_column(finish.bias), y.dtype()) : y;
}

/// Into `y`, by the backend's 2:4 kernel. False if there is none for these operands.
bool multiply_grouped(const Pattern& pattern, const Array& values, const Array& x,
                      const RowFinish& finish, const Array& y) {
  if (pattern.stored() == 0) return false;
  const auto packed = [](const Array& a) { return a.defined() ? compute::contiguous(a) : a; };
  const auto data = [](const Array& a) { return a.defined() ? a.view().data : nullptr; };
  return backend(x.device())
      .two_of_four_mm({two_of_four(pattern), data(packed(values)), pattern.by_column(), x.view(),
                       y.view(), data(packed(finish.alpha)), data(packed(finish.bias))});
}

/// The same product from kernels that every backend has.
Array multiply_ungrouped(const Pattern& pattern, const Array& values, const Array& x,
                         const RowFinish& finish, DType dtype) {
  const NoGradGuard outside_the_graph;
  if (x.dtype() == int8) {
    // float64 holds every sum of up to 2^39 products exactly.
    const Array sums =
        prim::two_of_four_mm(pattern, compute::cast(values, float64), compute::cast(x, float64));
    return finished(compute::cast(compute::cast(compute::cast(sums, int64), int32), dtype), finish);
  }
  const Pattern rows = without_groups(pattern);
  if (!finish.alpha.defined()) return compute::spmm(rows, values, x, finish.bias);
  return finished(compute::spmm(rows, prim::widen(values), prim::widen(x), {}), finish);
}

struct TwoOfFourMm {
  Pattern pattern;
  Array alpha;  ///< A constant.
  std::optional<bool> column_major;

  static std::string_view name() { return "sparse matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& values, const Array& x, const Array& bias) const {
    const DType dtype = alpha.defined()  ? alpha.dtype()
                        : bias.defined() ? bias.dtype()
                                         : product_dtype(x.dtype());
    const Int width = x.size(1);
    Array y = column_major.value_or(width > 1 && x.strides()[0] == 1 && x.strides()[1] != 1)
                  ? compute::empty({width, pattern.rows()}, dtype, x.device()).transposed()
                  : compute::empty({pattern.rows(), width}, dtype, x.device());
    if (y.numel() == 0 || multiply_grouped(pattern, values, x, {alpha, bias}, y)) return y;
    Array plain = multiply_ungrouped(pattern, values, x, {alpha, bias}, dtype);
    if (plain.dtype() == dtype && plain.strides() == y.strides()) return plain;
    compute::copy_into(plain, y);
    return y;
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& values, const Array& stored_x) const {
    Grads grads(3);
    if (needs[0] || needs[1]) {
      // A scaled half could overflow or vanish.
      const auto prepared = [&](const Array& a) { return alpha.defined() ? prim::widen(a) : a; };
      const Array scaled = finished(prepared(dy), {alpha});
      if (needs[0]) {
        const Array x = prepared(stored_x);
        grads[0] = prim::cast(prim::two_of_four_sddmm(pattern, scaled, x), dy.dtype());
      }
      if (needs[1]) {
        grads[1] = prim::cast(prim::two_of_four_mm(pattern.transposed(), prepared(values), scaled),
                              dy.dtype());
      }
    }
    if (needs[2]) grads[2] = prim::sum_to(prim::transpose(dy), pattern.rows());
    return grads;
  }
  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {{pattern}, alpha.defined() ? finished(prim::widen(dy), {alpha}) : dy, x};
  }
};

struct TwoOfFourSddmm {
  Pattern pattern;  ///< Not transposed.

  static std::string_view name() { return "sampled matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& u, const Array& v) const {
    if (pattern.stored() == 0 || u.size(1) == 0)
      return compute::zeros(pattern.stored(), u.dtype(), u.device());
    Array out = compute::empty(pattern.stored(), u.dtype(), u.device());
    if (backend(u.device()).two_of_four_sddmm(two_of_four(pattern), u.view(), v.view(), out.view()))
      return out;
    return compute::sddmm(without_groups(pattern), u, v);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& u, const Array& v) const {
    return {needs[0] ? prim::two_of_four_mm(pattern, dy, v) : Array(),
            needs[1] ? prim::two_of_four_mm(pattern.transposed(), dy, u) : Array()};
  }
};

}  // namespace

Array occupied(const Tensor& x) {
  if (!x.is_sparse()) return compute::compare(CompareOp::NotEqual, values_of(x), 0);
  const Array flags = compute::scatter(compute::full(value_count(x), true, boolean, x.device()),
                                       ravel(coordinates(pattern_of(x)), x.shape()), x.numel());
  return compute::reshape(flags, x.shape());
}

Array prim::two_of_four_mm(const Pattern& pattern, const Array& values, const Array& x,
                           const RowFinish& finish) {
  // A scale's gradient needs the sums as they were before it.
  if (is_differentiated(finish.alpha)) {
    const Array sums =
        two_of_four_mm(pattern, widen(values), widen(x), {.column_major = finish.column_major});
    const DType dtype = finish.alpha.dtype();
    return cast(finished(cast(sums, compute::accumulation_dtype(dtype)), finish), dtype);
  }
  // A copy, since the caller may write to it before backward.
  const bool is_saved = finish.alpha.defined() && is_differentiated(values, x);
  return apply(TwoOfFourMm{pattern, is_saved ? compute::clone(finish.alpha) : finish.alpha,
                           finish.column_major},
               values, x, finish.bias);
}

Array prim::two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  return pattern.by_column() ? apply(TwoOfFourSddmm{pattern.transposed()}, v, u)
                             : apply(TwoOfFourSddmm{pattern}, u, v);
}

}  // namespace sievegrad::detail
