#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/layers.h>

namespace sievegrad {

using namespace detail;

Tensor dropout(const Tensor& input, double p, bool training) {
  return enter("dropout", {input}, [&] {
    if (!(p >= 0 && p <= 1)) fail<ValueError>("p is {}, but must be from 0 to 1.", p);
    if (!training || p == 0) return input;
    check_floating(input);
    const Array x = prim::widen(values_of(input));
    const Array draws = compute::random(Distribution::Uniform, x.shape(), float32, x.device());
    const Array kept = prim::where(compute::compare(CompareOp::Less, draws, p), prim::number(0, x),
                                   p == 1 ? x : x * (1 / (1 - p)));
    return wrap(prim::cast(kept, input.dtype()), pattern_of(input));
  });
}

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const LayerNormOptions& options) {
  const Tensor& weight = options.weight.defined() ? options.weight : input;
  const Tensor& bias = options.bias.defined() ? options.bias : input;
  return enter("layer_norm", {input, weight, bias}, [&] {
    const Array x = prim::widen(floating_values(input));
    const Int first = x.rank() - normalized_shape.size();
    if (normalized_shape.empty() || first < 0 ||
        Shape(x.shape().begin() + first, x.shape().end()) != normalized_shape) {
      fail<ShapeError>("the input's shape {} must end with the normalized shape {}.", x.shape(),
                       normalized_shape);
    }
    const auto parameter = [&](const Tensor& given) {
      if (given.shape() != normalized_shape) {
        fail<ShapeError>("the weight and the bias must have the normalized shape {}, not {}.",
                         normalized_shape, given.shape());
      }
      return prim::cast(floating_values(given), x.dtype());
    };
    Dims dims;
    for (Int d = first; d < x.rank(); ++d) dims.push_back(d);
    const Int count = product(x.shape(), first, x.rank());
    const Array centred = x - prim::sum(x, dims) / count;
    const Array variance = prim::sum(centred * centred, dims) / count;
    Array y = centred * prim::unary(UnaryOp::Rsqrt, variance + options.eps);
    if (options.weight.defined()) y = y * parameter(weight);
    if (options.bias.defined()) y = y + parameter(bias);
    return wrap(prim::cast(y, input.dtype()));
  });
}

}  // namespace sievegrad
