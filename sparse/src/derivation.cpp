#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/sparse/detail/derivation.h>
#include <sievegrad/sparse/detail/product_observer.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

/// Changes nothing. It has no `entry` if it is one.
struct DerivationMark {
  DerivedValues held{};

  static std::string_view name() { return "derived weight"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  static Array run(const Array& x) { return x.alias(); }
  static Array vjp(const Array& dy) { return dy; }
  /// A tangent is no derived weight, and so gets no mark.
  static Arrays jvp(const Application& /*call*/, const Arrays& tangents, const Shape& /*batch*/) {
    return tangents;
  }
};

}  // namespace

bool is_followed(const Tensor& x) {
  return ProductObserver::any_alive() && x.is_sparse() && !x.is_masked() && x.dim() >= 2 &&
         is_recorded(values_of(x));
}

Tensor derived(const Tensor& x, Derivation derivation,
               const std::function<Tensor(const Tensor&)>& operation) {
  const Array entered = apply(DerivationMark{}, values_of(x));
  const Tensor result = operation(wrap(entered, pattern_of(x)));
  const DerivationMark exit{
      {std::move(derivation), pattern_of(x), pattern_of(result), edge_of(entered).node.get()}};
  return wrap(apply(exit, values_of(result)), pattern_of(result));
}

std::optional<Derivation> scaling_by(const Array& factors, const Shape& shape) {
  if (factors.rank() > shape.size()) return {};
  const Shape sizes = padded(factors.shape(), shape.size());
  const Int count = factors.numel();
  const Int dim = std::ranges::find(sizes, count) - sizes.begin();
  if (dim == sizes.size() || (count != 1 && count != shape[dim])) return {};
  const Array scales = compute::clone(compute::reshape(factors, count));
  // Where a row without entries was divided by its norm, the gradient is undefined and counts as 0.
  const Array is_finite =
      compute::compare(CompareOp::Less, compute::unary(UnaryOp::Abs, scales), HUGE_VAL);
  return Derivation{dim, compute::where(is_finite, scales, 0)};
}

const DerivedValues* derived_values(const Node& node) {
  const auto* mark = dynamic_cast<const PrimitiveNode<DerivationMark>*>(&node);
  if (mark == nullptr || mark->primitive().held.entry == nullptr) return nullptr;
  return &mark->primitive().held;
}

}  // namespace sievegrad::detail
