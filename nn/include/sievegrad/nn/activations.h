#pragma once

// Activation functions as modules. <sievegrad/ops/elementwise.h> has their formulas.

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/elementwise.h>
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

}  // namespace sievegrad::detail

namespace sievegrad::nn {

using ReLU = detail::Activation<relu>;
using SiLU = detail::Activation<silu>;
using Tanh = detail::Activation<tanh>;
using Sigmoid = detail::Activation<sigmoid>;
using Softmax = detail::ActivationAlongDim<softmax>;
using LogSoftmax = detail::ActivationAlongDim<log_softmax>;

class GELU : public Module {
 public:
  explicit GELU(const GeluOptions& options = {}) : options_(options) {}
  Tensor forward(const Tensor& input) override { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

class LeakyReLU : public Module {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor forward(const Tensor& input) override { return leaky_relu(input, negative_slope_); }

 private:
  double negative_slope_;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
