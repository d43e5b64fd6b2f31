#pragma once

// Activation functions besides the commonest, which are in elementwise.h with the rules for all.

#include <sievegrad/ops/elementwise.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// log(sigmoid(x)), without overflow.
Tensor logsigmoid(const Tensor& x);
/// x / (1 + |x|).
Tensor softsign(const Tensor& x);
/// x tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// clamp(x / 6 + 1 / 2, 0, 1).
Tensor hardsigmoid(const Tensor& x);
/// x hardsigmoid(x).
Tensor hardswish(const Tensor& x);
/// clamp(x, low, high), but with gradient 0 at the bounds.
Tensor hardtanh(const Tensor& x, double low = -1, double high = 1);
/// hardtanh(x, 0, 6).
Tensor relu6(const Tensor& x);
/// x where it is positive, else alpha (exp(x) - 1).
Tensor elu(const Tensor& x, double alpha = 1);
/// x where it is positive, else alpha (exp(x / alpha) - 1).
Tensor celu(const Tensor& x, double alpha = 1);
/// 1.0507 elu(x, 1.6733), which keeps mean 0 and variance 1.
Tensor selu(const Tensor& x);
/// a sigmoid(b), for the halves a and b along `dim`. A sparse result has the pattern of a.
Tensor glu(const Tensor& x, std::int64_t dim = -1);

}  // namespace sievegrad
#pragma GCC visibility pop
