#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/sparse/detail/conversions.h>

namespace sievegrad {

using namespace detail;

Tensor dropout(const Tensor& input, double p, bool training) {
  return enter("dropout", {input}, [&] {
    if (!(p >= 0 && p <= 1)) fail<ValueError>("p is {}, but must be from 0 to 1.", p);
    if (!training || p == 0) return input;
    check_floating(input);
    const Array x = prim::widen(filled(input));
    const Array draws = compute::random(Distribution::Uniform, x.shape(), float32, x.device());
    const Array kept = prim::where(compute::compare(CompareOp::Less, draws, p), prim::number(0, x),
                                   p == 1 ? x : x * (1 / (1 - p)));
    return wrap_like(prim::cast(kept, input.dtype()), input);
  });
}

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  return enter("embedding", {input, weight}, [&] {
    const Array& table = strided_values(weight);
    if (table.rank() != 2)
      fail<ShapeError>("the weight has shape {}, not [rows, width].", table.shape());
    const Int height = table.size(0);
    const Array given = copy_indices(strided_values(input), "input");
    check_index_range(given, height, "input");
    const auto look_up = [&](const Array& rows) {
      return options.sparse ? prim::look_up(table, rows)
                            : prim::gather(table, {rows, height, IndexMap::Sources::MayRepeat});
    };
    const Array rows = compute::reshape(given, given.numel());
    const Shape shape = joined(given.shape(), table.size(1));
    if (!options.padding_idx) return wrap(prim::reshape(look_up(rows), shape));

    const Int padding = *options.padding_idx + (*options.padding_idx < 0 ? height : 0);
    if (padding < 0 || padding >= height) {
      fail<IndexError>("padding_idx {} is out of range for {} rows.", *options.padding_idx, height);
    }
    const Array is_real = compute::compare(CompareOp::NotEqual, rows, padding);
    const IndexMap real(compute::nonzero(is_real), rows.size(0), IndexMap::Sources::Distinct);
    const Array found = prim::segment_sum(look_up(compute::gather(rows, real.sources())), real);
    return wrap(prim::reshape(prim::where(compute::reshape(is_real, {rows.size(0), 1}), found,
                                          table.sliced(0, padding, 1)),
                              shape));
  });
}

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const LayerNormOptions& options) {
  const Tensor& weight = options.weight.defined() ? options.weight : input;
  const Tensor& bias = options.bias.defined() ? options.bias : input;
  return enter("layer_norm", {input, weight, bias}, [&] {
    check_floating(input);
    if (!input.is_masked()) strided_values(input);
    const Int first = input.dim() - normalized_shape.size();
    if (normalized_shape.empty() || first < 0 ||
        part_of(input.shape(), first, input.dim()) != normalized_shape) {
      fail<ShapeError>("the input's shape {} must end with the normalized shape {}.", input.shape(),
                       normalized_shape);
    }
    const Tensor x = input.to(compute::accumulation_dtype(input.dtype()));
    const auto parameter = [&](const Tensor& given) {
      if (given.shape() != normalized_shape) {
        fail<ShapeError>("the weight and the bias must have the normalized shape {}, not {}.",
                         normalized_shape, given.shape());
      }
      floating_values(unmasked(given));
      return given.to(x.dtype());
    };
    const Dims dims = part_of(dims_below(x.dim()), first, x.dim());
    const Tensor centred = x - mean(x, dims, true);
    Tensor y = centred * rsqrt(mean(square(centred), dims, true) + options.eps);
    if (options.weight.defined()) y = y * parameter(weight);
    if (options.bias.defined()) y = y + parameter(bias);
    return y.to(input.dtype());
  });
}

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  return enter("normalize", {input}, [&] {
    check_floating(input);
    const Tensor x = input.to(compute::accumulation_dtype(input.dtype()));
    const Tensor norms = vector_norm(x, options.p, options.dims, true);
    if (x.is_masked() || !x.is_sparse()) return (x / clamp(norms, options.eps)).to(input.dtype());
    const Tensor divisors = clamp(wrap(values_on(pattern_of(x), norms)), options.eps);
    return x.with_values(wrap(values_of(x)) / divisors).to(input.dtype());
  });
}

}  // namespace sievegrad
