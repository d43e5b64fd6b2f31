#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail::prim {
namespace {

struct Spmm {
  Pattern pattern;
  SparseSource blocks;

  static std::string_view name() { return "sparse matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& values, const Array& x, const Array& bias) const {
    return compute::spmm(pattern, values, x, bias);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& values, const Array& x) const {
    Grads grads(3);
    if (needs[0] && needs[1] && !is_differentiated(dy, values, x)) {
      auto both = compute::spmm_backward(pattern, values, x, dy);
      grads[0] = std::move(both.values);
      grads[1] = std::move(both.x);
    } else {
      // Only stored entries are variables, so dy x^T is sampled and never formed whole.
      if (needs[0]) grads[0] = sddmm(pattern, dy, x);
      if (needs[1])
        grads[1] =
            spmm(pattern.transposed(), values, dy, {}, {blocks.pattern.transposed(), blocks.node});
    }
    if (needs[2]) grads[2] = sum_to(transpose(dy), pattern.rows());
    return grads;
  }
  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {blocks.node != nullptr ? blocks : SparseSource{pattern}, dy, x};
  }
};

struct Sddmm {
  Pattern pattern;

  static std::string_view name() { return "sampled matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& u, const Array& v) const { return compute::sddmm(pattern, u, v); }
  Grads vjp(const Array& dy, const Needs& needs, const Array& u, const Array& v) const {
    Grads grads(2);
    if (needs[0]) grads[0] = spmm(pattern, dy, v);
    if (needs[1]) grads[1] = spmm(pattern.transposed(), dy, u);
    return grads;
  }
};

}  // namespace

Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias,
           const SparseSource& blocks) {
  return apply(Spmm{pattern, blocks}, values, x, bias);
}

Array sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  return apply(Sddmm{pattern}, u, v);
}

}  // namespace sievegrad::detail::prim
