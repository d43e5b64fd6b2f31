#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/products.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

/// Tests the sum, so it can return false for finite values whose sum overflows. That only costs the
/// slower path.
bool is_finite(const Tensor& x) {
  if (!is_floating_point(x.dtype()) || !has_values(values_of(x))) return true;
  const Array& numbers = values_of(x);
  const Array total = compute::reduce(ReduceOp::Sum, numbers, dims_below(numbers.rank()),
                                      accumulation_dtype(x.dtype()));
  return std::isfinite(compute::item(total).to_double());
}

/// A plain sparse tensor that stores just the present entries.
Tensor present_entries(const Tensor& x) {
  if (!x.is_sparse()) {
    const Pattern pattern = pattern_of(converted(flags_of(x), {sparse_csr, x.shape()}));
    return wrap(values_on(pattern, unmasked(x)), pattern);
  }
  const Selection selection = select_entries(pattern_of(x), mask_of(x));
  return wrap(selection.pick(raw_values(x)), selection.pattern);
}

/// Whether each line along `dim` has a present entry, as a strided array.
Array has_present(const Tensor& x, Int dim) {
  Shape kept = x.shape();
  kept[dim] = 1;
  return compute::compare(CompareOp::Less, 0, values_on({}, count_present(x, dim, kept)));
}

Tensor indicator(const Tensor& x) {
  return wrap(compute::cast(mask_of(x), float32), pattern_of(x));
}

/// Passes on a product whose absent factors were padded with zeros. A finite gradient goes on to
/// that product. Any other would turn those zeros into NaN, so the factors get their gradients from
/// the sparse kernels instead.
struct PaddingGuard {
  /// The product has saved padded copies, so the factors themselves may be written to.
  static constexpr std::size_t tolerated_writes = 2;
  Tensor (*multiply)(const Tensor&, const Tensor&);
  std::array<Pattern, 2> patterns;
  std::array<Array, 2> masks;

  static std::string_view name() { return "matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  static Array run(const Array& product, const Array& /*a*/, const Array& /*b*/) {
    return product.alias();
  }
  static Saved<2> save(const Array& /*product*/, const Array& a, const Array& b, const Array&) {
    return {a, b};
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b) const {
    if (!a.defined() || !b.defined() || is_differentiated(dy, a, b) || is_finite(wrap(dy))) {
      return {dy, {}, {}};
    }
    const GradModeGuard recording(true);
    std::vector<Edge> targets;
    const auto as_leaf = [&](const Array& factor, std::size_t i) {
      const Array values = factor.alias();
      set_requires_grad(values, true);
      targets.push_back(edge_of(values));
      const Tensor x = wrap(values, patterns[i], masks[i]);
      return x.is_masked() ? present_entries(x) : x;
    };
    const Tensor left = as_leaf(a, 0);
    const Array product = values_on({}, multiply(left, as_leaf(b, 1)));
    Grads grads = run_grad({.roots = {edge_of(product)}, .seeds = {dy}}, targets);
    return {{}, needs[1] ? grads[0] : Gradient(), needs[2] ? grads[1] : Gradient()};
  }
  static Reads reads() { return {{{0}}, true}; }
};

/// W x, where x has zeros for the entries that `mask` leaves out. The kernels mend the sums that
/// those zeros spoil, so the host need not look at any value. W is strided, or lies on `pattern`.
struct MendedProduct {
  Pattern pattern;
  Array mask;

  static std::string_view name() { return "matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }

  Array run(const Array& w, const Array& x) const {
    if (pattern.is_sparse()) {
      Array y = compute::spmm(pattern, w, x, {});
      compute::mend_spmm(pattern, w, x, mask, y);
      return y;
    }
    Array y = dense(x.transposed(), w.transposed()).transposed();
    compute::mend_dots({}, w, x.transposed(), mask.transposed(), y);
    return y;
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& w, const Array& x) const {
    Grads grads(2);
    if (needs[0]) {
      const Array dw =
          pattern.is_sparse() ? prim::sddmm(pattern, dy, x) : dense(dy, prim::transpose(x));
      compute::mend_dots(pattern, dy, x, mask, dw);
      grads[0] = dw;
    }
    if (needs[1]) {
      grads[1] = pattern.is_sparse() ? prim::spmm(pattern.transposed(), w, dy)
                                     : prim::transpose(dense(prim::transpose(dy), w));
    }
    return grads;
  }

  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {{pattern}, dy, x};
  }

  Reads reads() const {
    if (pattern.is_sparse()) return spmm_reads(pattern);
    return {{{0, {route::Sum{1}}}, {1, {route::Sum{0}}}}};
  }

  static Array dense(const Array& a, const Array& b) {
    const auto batched = [](const Array& x) { return prim::reshape(x, joined(1, x.shape())); };
    return prim::reshape(prim::gemm(batched(a), batched(b)), {a.size(0), b.size(1)});
  }
};

/// Whether a b is a linear layer on a masked input, on a device that mends it.
bool is_mended(const Tensor& a, const Tensor& b) {
  return compute::properties(a.device()).is_asynchronous && a.is_masked() && !a.is_sparse() &&
         is_floating_point(a.dtype()) && !b.is_masked() && b.dim() == 2 &&
         (!b.is_sparse() || pattern_of(b).form().is_plain_matrix() ||
          (b.layout() == sparse_coo && pattern_of(b).form().dense_dim == 0));
}

Array mended_product(const Tensor& a, const Tensor& b) {
  const Shape leading = part_of(a.shape(), 0, a.dim() - 1);
  const Shape matrix{checked_numel(leading), a.size(-1)};
  const MatrixPlan plan = b.is_sparse() ? matrix_plan(pattern_of(b), {}, true) : MatrixPlan();
  const Array y =
      apply(MendedProduct{plan.matrix, compute::reshape(mask_of(a), matrix).transposed()},
            b.is_sparse() ? matrix_values(plan, b) : prim::transpose(values_of(b)),
            prim::transpose(prim::reshape(filled(a), matrix)));
  return prim::reshape(prim::transpose(y), joined(leading, b.size(1)));
}

}  // namespace

Tensor masked_product(const Tensor& a, const Tensor& b,
                      Tensor (*multiply)(const Tensor&, const Tensor&)) {
  Pattern pattern;
  Array mask;
  if (a.is_masked() && b.is_masked()) {
    const Tensor terms = multiply(indicator(a), indicator(b));
    pattern = pattern_of(terms);
    mask = compute::compare(CompareOp::Less, 0, values_of(terms));
  } else if (a.is_sparse() && b.is_sparse()) {
    fail<LayoutError>(
        "the unstored zeros of the plain {} factor are present, so the product would be present "
        "nearly everywhere. Give it a mask with as_masked_tensor(), or call to_dense() on it.",
        (a.is_masked() ? b : a).layout());
  } else {
    mask = a.is_masked() ? has_present(a, a.dim() - 1) : has_present(b, b.dim() - 2);
  }
  if (is_mended(a, b)) {
    const Array values = mended_product(a, b);
    return wrap(values, {}, mask.broadcast(values.shape()));
  }
  const auto padded = [](const Tensor& x) {
    return x.is_masked() && x.is_sparse() ? present_entries(x) : zero_filled(x);
  };
  Tensor left = padded(a);
  Tensor right = padded(b);
  // Zeros can stand for absent entries only while they meet finite numbers.
  const bool left_is_exact = !a.is_masked() || a.is_sparse() || is_finite(right);
  const bool right_is_exact = !b.is_masked() || b.is_sparse() || is_finite(left);
  if (!left_is_exact) left = present_entries(a);
  if (!right_is_exact) right = present_entries(b);
  Array values = values_on(pattern, multiply(left, right));
  const bool is_padded =
      (a.is_masked() && !left.is_sparse()) || (b.is_masked() && !right.is_sparse());
  if (is_padded && is_differentiated(values)) {
    const PaddingGuard guard{multiply, {pattern_of(a), pattern_of(b)}, {mask_of(a), mask_of(b)}};
    values = apply(guard, values, raw_values(a), raw_values(b));
  }
  return wrap(values, pattern, mask.broadcast(values.shape()));
}

}  // namespace sievegrad::detail
