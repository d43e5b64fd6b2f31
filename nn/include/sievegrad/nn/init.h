#pragma once

// Initialisers. Each overwrites the stored entries in no-grad mode and returns its tensor.
// For a sparse weight, an entry's fan-in is the count stored in its row, and its fan-out the count
// stored in its column, so signals keep their scale at any sparsity.

#include <sievegrad/core/tensor.h>

#include <string>

#pragma GCC visibility push(default)
namespace sievegrad::nn::init {

/// Sets every stored entry to one value.
Tensor constant_(const Tensor& tensor, Scalar value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
/// Draws uniformly between `a` and `b`.
Tensor uniform_(const Tensor& tensor, double a = 0, double b = 1);
/// Draws from a normal distribution.
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);
/// The part of the normal distribution that lies between `a` and `b`.
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2,
                     double b = 2);
/// Uniformly random orthonormal rows, or columns if those are fewer, times `gain`. The tensor is
/// plain and strided, and its dimensions after the first count as one.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

/// The gain that keeps variance through "linear", "sigmoid", "tanh", "relu" or "leaky_relu".
double calculate_gain(const std::string& nonlinearity, double negative_slope = 0.01);

/// Options of `kaiming_uniform_` and `kaiming_normal_`.
struct KaimingOptions {
  double a = 0;                 ///< The negative slope of "leaky_relu".
  std::string mode = "fan_in";  ///< Or "fan_out".
  std::string nonlinearity = "leaky_relu";
};

/// Standard deviation gain / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

/// Standard deviation gain x sqrt(2 / (fan-in + fan-out)).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

}  // namespace sievegrad::nn::init
#pragma GCC visibility pop
