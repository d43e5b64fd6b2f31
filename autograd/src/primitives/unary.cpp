#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/unary_math.h>

namespace sievegrad::detail {

// The words of the gradient formulas in unary_functions.def, for Arrays.

Array unary_of(UnaryFunction f, const Array& x) { return prim::unary(f, x); }
Array zero_like(const Array& x) { return compute::constant_like(x, 0); }
Array choose(const Array& condition, ArrayOrNumber a, ArrayOrNumber b) {
  return prim::where(condition, a, b);
}
Array operator<(const Array& a, Scalar b) { return compute::compare(CompareOp::Less, a, b); }
Array operator>(const Array& a, Scalar b) { return compute::compare(CompareOp::Less, b, a); }
Array operator<=(const Array& a, Scalar b) { return compute::compare(CompareOp::LessEqual, a, b); }
Array operator>=(const Array& a, Scalar b) { return compute::compare(CompareOp::LessEqual, b, a); }

namespace prim {
namespace {

struct Unary {
  UnaryFunction f;

  std::string_view name() const { return info_of(f.op).name; }
  PrimitiveKind kind() const {
    return PrimitiveKind::Elementwise |
           (f.op == UnaryOp::Neg ? PrimitiveKind::Linear : PrimitiveKind::General);
  }
  Array run(const Array& x) const { return compute::unary(f, x); }
  Saved<1> save(const Array& x, const Array& y) const {
    const GradientReads reads = info_of(f.op).reads;
    return {reads == GradientReads::x ? x : reads == GradientReads::y ? y : Array()};
  }
  Array vjp(const Array& dy, const Array& read) const {
    if (!read.defined()) return math::unary_gradient(f.op, dy, dy, f.p, f.q);
    if (!is_differentiated(dy, read))
      return compute::unary_gradient(f, dy, read, may_overwrite(dy));
    // The same formula in primitives can be differentiated again. Its intermediates may overflow a
    // half, or cancel, where its result does not.
    return cast(math::unary_gradient(f.op, widen(dy), widen(read), f.p, f.q), dy.dtype());
  }
};

}  // namespace

Array unary(UnaryFunction f, const Array& x) { return apply(Unary{f}, x); }

}  // namespace prim
}  // namespace sievegrad::detail
