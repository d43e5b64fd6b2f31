#pragma once

// Activation functions as modules. The headers of `ops` have their formulas.

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/activations.h>
#include <sievegrad/ops/reduction.h>

#pragma GCC visibility push(default)
namespace sievegrad::detail {

template <Tensor (*function)(const Tensor&)>
class Activation : public nn::Module {
 public:
  Tensor forward(const Tensor& input) override { return function(input); }
};

template <Tensor (*function)(const Tensor&, std::int64_t)>
class ActivationAlongDim : public nn::Module {
 public:
  explicit ActivationAlongDim(std::int64_t dim) : dim_(dim) {}
  Tensor forward(const Tensor& input) override { return function(input, dim_); }

 private:
  std::int64_t dim_;
};

template <Tensor (*function)(const Tensor&, double)>
class ActivationWithAlpha : public nn::Module {
 public:
  explicit ActivationWithAlpha(double alpha = 1) : alpha_(alpha) {}
  Tensor forward(const Tensor& input) override { return function(input, alpha_); }

 private:
  double alpha_;
};

}  // namespace sievegrad::detail

namespace sievegrad::nn {

/// Each applies the function of the same name to every element, and takes no arguments.
using ReLU = detail::Activation<relu>;
using SiLU = detail::Activation<silu>;
using Tanh = detail::Activation<tanh>;
using Sigmoid = detail::Activation<sigmoid>;
using ReLU6 = detail::Activation<relu6>;
using SELU = detail::Activation<selu>;
using Mish = detail::Activation<mish>;
using Softsign = detail::Activation<softsign>;
using LogSigmoid = detail::Activation<logsigmoid>;
using Hardsigmoid = detail::Activation<hardsigmoid>;
using Hardswish = detail::Activation<hardswish>;
/// `elu` and `celu`. The constructor takes `alpha`, which is 1 by default.
using ELU = detail::ActivationWithAlpha<elu>;
using CELU = detail::ActivationWithAlpha<celu>;
/// `softmax` and `log_softmax`. The constructor takes the dimension.
using Softmax = detail::ActivationAlongDim<softmax>;
using LogSoftmax = detail::ActivationAlongDim<log_softmax>;

/// `gelu`, exact or by its tanh estimate.
class GELU : public Module {
 public:
  explicit GELU(const GeluOptions& options = {}) : options_(options) {}
  Tensor forward(const Tensor& input) override { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

/// x where it is positive, and else `negative_slope` times x.
class LeakyReLU : public Module {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor forward(const Tensor& input) override { return leaky_relu(input, negative_slope_); }

 private:
  double negative_slope_;
};

/// log(1 + exp(beta x)) / beta, or x itself where beta x exceeds `threshold`.
class Softplus : public Module {
 public:
  explicit Softplus(double beta = 1, double threshold = 20) : beta_(beta), threshold_(threshold) {}
  Tensor forward(const Tensor& input) override { return softplus(input, beta_, threshold_); }

 private:
  double beta_;
  double threshold_;
};

/// Clamps to the range from `low` to `high`.
class Hardtanh : public Module {
 public:
  explicit Hardtanh(double low = -1, double high = 1) : low_(low), high_(high) {}
  Tensor forward(const Tensor& input) override { return hardtanh(input, low_, high_); }

 private:
  double low_;
  double high_;
};

/// Splits the input along `dim` into halves a and b, and gives a sigmoid(b).
class GLU : public detail::ActivationAlongDim<glu> {
 public:
  explicit GLU(std::int64_t dim = -1) : ActivationAlongDim(dim) {}
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
