#include <sievegrad/ops/activations.h>
#include <sievegrad/ops/shaping.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

constexpr Traits activation(shapes::on_pattern, in::Functional, Domain::All);

}  // namespace

const Operation logsigmoid_op(logsigmoid, "logsigmoid(input)", "ln(sigmoid(x)), without overflow.",
                              activation, tags::Fills);
Tensor logsigmoid(const Tensor& x) { return call_unary(logsigmoid_op, UnaryOp::LogSigmoid, x); }

const Operation softsign_op(softsign, "softsign(input)", "x / (1 + |x|).", activation, tags::Kinks);
Tensor softsign(const Tensor& x) { return call_unary(softsign_op, UnaryOp::Softsign, x); }

const Operation mish_op(mish, "mish(input)", "x * tanh(softplus(x)).", activation,
                        tags::TakesInplace);
Tensor mish(const Tensor& x) { return call_unary(mish_op, UnaryOp::Mish, x); }

const Operation hardsigmoid_op(hardsigmoid, "hardsigmoid(input)", "clamp(x / 6 + 1 / 2, 0, 1).",
                               activation, tags::TakesInplace, tags::Fills);
Tensor hardsigmoid(const Tensor& x) { return call_unary(hardsigmoid_op, UnaryOp::Hardsigmoid, x); }

const Operation hardswish_op(hardswish, "hardswish(input)", "x * hardsigmoid(x).", activation,
                             tags::TakesInplace);
Tensor hardswish(const Tensor& x) { return call_unary(hardswish_op, UnaryOp::Hardswish, x); }

const Operation hardtanh_op(hardtanh, "hardtanh(input, min_val=-1.0, max_val=1.0)",
                            "clamp(x, min_val, max_val), with gradient 0 at the bounds.",
                            activation, tags::TakesInplace);
Tensor hardtanh(const Tensor& x, double low, double high) {
  return hardtanh_op.call(x, low, high, [&] {
    if (!(low <= high))
      fail<ValueError>("min_val is {}, but must be at most max_val, {}.", low, high);
    if (is_floating_point(x.dtype())) return unary_result({UnaryOp::Hardtanh, low, high}, x);
    check_fits(low, int64);
    check_fits(high, int64);
    return clamp(x, static_cast<Int>(low), static_cast<Int>(high));
  });
}

const Operation relu6_op(relu6, "relu6(input)", "hardtanh(x, 0, 6).", activation,
                         tags::TakesInplace, tags::Kinks);
Tensor relu6(const Tensor& x) {
  return relu6_op.call(x, [&] { return hardtanh(x, 0, 6); });
}

const Operation elu_op(elu, "elu(input, alpha=1.0)",
                       "x where it is positive, else alpha * (e^x - 1).", activation,
                       tags::TakesInplace, tags::Kinks);
Tensor elu(const Tensor& x, double alpha) {
  return elu_op.call(x, alpha, [&] { return unary_result({UnaryOp::Elu, alpha, 1}, x); });
}

const Operation celu_op(celu, "celu(input, alpha=1.0)",
                        "x where it is positive, else alpha * (e^(x / alpha) - 1).", activation,
                        tags::TakesInplace, tags::Kinks);
Tensor celu(const Tensor& x, double alpha) {
  return celu_op.call(x, alpha, [&] {
    if (alpha == 0) fail<ValueError>("alpha is 0, by which x cannot be divided.");
    return unary_result({UnaryOp::Elu, alpha, 1 / alpha}, x);
  });
}

const Operation selu_op(selu, "selu(input)",
                        "1.0507 * elu(x, 1.6733), which keeps mean 0 and variance 1.", activation,
                        tags::TakesInplace, tags::Kinks, Precision::Widened);
Tensor selu(const Tensor& x) {
  return selu_op.call(x, [&] { return elu(x, 1.6732632423543772848) * 1.0507009873554804934; });
}

const Operation glu_op(glu, "glu(input, dim=-1)",
                       "a * sigmoid(b), for the halves a and b along dim.", shapes::cut,
                       Precision::Widened, in::Functional);
Tensor glu(const Tensor& x, std::int64_t dim) {
  return glu_op.call(x, dim, [&] {
    check_floating(x);
    if (x.dim() == 0 || x.size(dim) % 2 != 0) {
      fail<ShapeError>("cannot halve dimension {} of shape {}. Its size must be even.", dim,
                       x.shape());
    }
    const Int half = x.size(dim) / 2;
    const Tensor a = narrow(x, dim, 0, half);
    const Tensor b = narrow(x, dim, half, half);
    if (!x.is_sparse() || x.is_masked()) return a * sigmoid(b);
    // The gates are nonzero everywhere, but are needed only where `a` stores an entry.
    return a.with_values(a.flat_values() * sigmoid(b.sparse_mask(a).flat_values()));
  });
}

}  // namespace sievegrad
