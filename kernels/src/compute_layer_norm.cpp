#include <sievegrad/kernels/detail/compute_layer_norm.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// The steps of layer norm as separate kernels, for devices without the fused ones.
struct LayerNormSteps {
  static Array apply(BinaryOp op, const Array& a, const Array& b) {
    return binary(op, a, b.broadcast(a.shape()));
  }
  static Array row_means(const Array& x) {
    return binary(BinaryOp::Div, reduce(ReduceOp::Sum, x, 1), x.size(1));
  }
  Array inverse_deviation(const Array& variance) const {
    return unary(UnaryOp::Rsqrt, binary(BinaryOp::Add, variance, norm.eps));
  }
  Array spread(const Array& parameter) const {
    return norm.by_column ? parameter : reshape(parameter, {parameter.size(0), 1});
  }
  Array parameter_sums(const Array& terms) const {
    const Array sums = reduce(ReduceOp::Sum, terms, norm.by_column ? 0 : 1);
    return reshape(sums, sums.numel());
  }

  std::array<Array, 2> forward(const Array& x, const Array& weight, const Array& bias) const {
    using enum BinaryOp;
    const Array wide = cast(x, weight.dtype());
    const Array mean = row_means(wide);
    const Array centred = apply(Sub, wide, mean);
    const Array variance = row_means(binary(Mul, centred, centred));
    const Array normal = apply(Mul, centred, inverse_deviation(variance));
    return {cast(apply(Add, apply(Mul, normal, spread(weight)), spread(bias)), x.dtype()),
            concat({mean, variance}, 1)};
  }

  std::array<Array, 3> backward(const Array& x, const Array& weight, const Array& statistics,
                                const Array& dy) const {
    using enum BinaryOp;
    const Array seed = cast(dy, weight.dtype());
    const Array scale = inverse_deviation(statistics.sliced(1, 1, 1));
    const Array normal =
        apply(Mul, apply(Sub, cast(x, weight.dtype()), statistics.sliced(1, 0, 1)), scale);
    const Array slope = apply(Mul, seed, spread(weight));
    const Array along_normal = apply(Mul, normal, row_means(binary(Mul, slope, normal)));
    const Array rest = binary(Sub, apply(Sub, slope, row_means(slope)), along_normal);
    return {cast(apply(Mul, rest, scale), x.dtype()), parameter_sums(binary(Mul, seed, normal)),
            parameter_sums(seed)};
  }

  LayerNormProblem norm;
};

}  // namespace

std::array<Array, 2> layer_norm(const LayerNormProblem& norm, const Array& x, const Array& weight,
                                const Array& bias) {
  if (!supports(x.device(), norm)) return LayerNormSteps{norm}.forward(x, weight, bias);
  const Array y = empty(x.shape(), x.dtype(), x.device());
  const Array statistics = empty({x.size(0), 2}, weight.dtype(), x.device());
  backend(x.device())
      .layer_norm(norm, contiguous(x).view(), data_of(contiguous(weight)),
                  data_of(contiguous(bias)), data_of(statistics), y.view());
  return {y, statistics};
}

std::array<Array, 3> layer_norm_backward(const LayerNormProblem& norm, const Array& x,
                                         const Array& weight, const Array& statistics,
                                         const Array& dy) {
  if (!supports(x.device(), norm)) return LayerNormSteps{norm}.backward(x, weight, statistics, dy);
  const Array dx = empty(x.shape(), x.dtype(), x.device());
  const Array dparameters = empty({2, weight.size(0)}, weight.dtype(), x.device());
  backend(x.device())
      .layer_norm_backward(norm, contiguous(x).view(), data_of(contiguous(weight)),
                           data_of(statistics), contiguous(dy).view(), dx.view(),
                           dparameters.view());
  // Each is copied, since two gradients that shared memory would count each other's writes.
  const auto row = [&](Int i) {
    return clone(reshape(dparameters.sliced(0, i, 1), weight.shape()));
  };
  return {dx, row(0), row(1)};
}

}  // namespace sievegrad::detail::compute
