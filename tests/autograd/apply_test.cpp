// The protocol of primitives, tried on primitives of the test's own.

#include <gtest/gtest.h>
#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/error.h>
#include <sievegrad/kernels/detail/compute.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

Array constant(double value) { return compute::full({}, value, float64, cpu); }

Array variable(double value) {
  Array x = constant(value);
  set_requires_grad(x, true);
  return x;
}

double number_in(const Array& x) { return compute::item(x).to_double(); }

Array derivative(const Array& y, const Array& x) {
  const BackwardPass pass{{edge_of(y)}, {constant(1)}, true, true};
  return run_grad(pass, {edge_of(x)})[0].values;
}

/// Gives sin x, cos x and, without a gradient, -x. Each of the first two is the other's slope.
struct SineAndCosine {
  static constexpr std::size_t auxiliary_outputs = 1;

  static std::string_view name() { return "sincos"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Elementwise; }
  static std::array<Array, 3> run(const Array& x) {
    using enum UnaryOp;
    return {compute::unary(Sin, x), compute::unary(Cos, x), compute::unary(Neg, x)};
  }
  static Saved<2> save(const Array& /*x*/, const Array& sine, const Array& cosine, const Array&) {
    return {sine, cosine};
  }
  static Array vjp(const Array& dsine, const Array& dcosine, const Array& sine,
                   const Array& cosine) {
    if (!dsine.defined()) return -dcosine * sine;
    return dcosine.defined() ? dsine * cosine - dcosine * sine : dsine * cosine;
  }
};

/// a b + c.
struct MultiplyAdd {
  static std::string_view name() { return "fma"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  static Array run(const Array& a, const Array& b, const Array& c) {
    return compute::binary(BinaryOp::Add, compute::binary(BinaryOp::Mul, a, b), c);
  }
  static Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b) {
    return {needs[0] ? dy * b : Array(), needs[1] ? dy * a : Array(), dy};
  }
};

TEST(Apply, DifferentiatesSeveralOutputsToSecondOrder) {
  const Array x = variable(0.3);
  const auto [sine, cosine, auxiliary] = apply(SineAndCosine{}, x);
  EXPECT_FALSE(requires_grad(auxiliary));
  EXPECT_NEAR(number_in(derivative(cosine, x)), -std::sin(0.3), 1e-14);
  EXPECT_NEAR(number_in(derivative(derivative(sine, x), x)), -std::sin(0.3), 1e-14);
  const Array slope = derivative(sine * cosine, x);
  EXPECT_NEAR(number_in(slope), std::cos(0.6), 1e-14);
  EXPECT_NEAR(number_in(derivative(slope, x)), -2 * std::sin(0.6), 1e-14);
}

TEST(Apply, ASavedOutputDoesNotKeepItsOwnNodeAlive) {
  std::weak_ptr<Node> node;
  {
    const auto outputs = apply(SineAndCosine{}, variable(0.3));
    node = edge_of(outputs[1]).node;
    EXPECT_FALSE(node.expired());
  }
  EXPECT_TRUE(node.expired());
}

TEST(Apply, ABilinearPrimitiveSavesAFactorOnlyForTheGradientOfTheOther) {
  const Array a = variable(2);
  const Array b = constant(3);
  const Array c = variable(5);
  const Array y = apply(MultiplyAdd{}, a, b, c);
  EXPECT_EQ(a.storage().saved_count, 0);
  EXPECT_EQ(b.storage().saved_count, 1);
  EXPECT_EQ(c.storage().saved_count, 0);
  EXPECT_EQ(number_in(derivative(y, a)), 3);
  ++b.storage().version;
  EXPECT_THROW(derivative(y, a), AutogradError);
}

TEST(Apply, RecordsNothingWhereNothingIsDifferentiated) {
  const Array x = variable(1);
  EXPECT_TRUE(is_differentiated(Array(), x));
  EXPECT_FALSE(is_differentiated(Array(), constant(1)));
  const NoGradGuard no_grad;
  EXPECT_FALSE(requires_grad(apply(MultiplyAdd{}, x, x, x)));
  EXPECT_EQ(x.storage().saved_count, 0);
}

}  // namespace
}  // namespace sievegrad::detail
