#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/recomputation.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/compute_layer_norm.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/derivation.h>

#include <cmath>

namespace sievegrad {

using namespace detail;

namespace {

/// Layer or RMS norm of a matrix's rows, and batch norm where a row is a channel.
struct NormaliseRows {
  static constexpr std::size_t auxiliary_outputs = 1;  ///< Each row's mean and variance.
  LayerNormProblem norm;
  DType bias_dtype;

  std::string_view name() const {
    return !norm.is_centred ? "rms_norm" : norm.by_column ? "layer_norm" : "batch_norm";
  }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 2> run(const Array& x, const Array& weight, const Array& bias) const {
    return compute::layer_norm(norm, x, weight, bias);
  }
  static Saved<3> save(const Array& x, const Array& weight, const Array& /*bias*/,
                       const Array& /*y*/, const Array& statistics) {
    return {x, weight, statistics};
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& x, const Array& weight,
            const Array& statistics) const {
    if (is_differentiated(dy, x, weight))
      return composed_gradients(prim::widen(dy), needs, x, weight);
    const auto [dx, dweight, dbias] = compute::layer_norm_backward(
        norm, x, weight, statistics, dy, needs[1] ? std::optional(weight.dtype()) : std::nullopt,
        needs[2] ? std::optional(bias_dtype) : std::nullopt);
    return {dx, dweight, dbias};
  }

  Reads reads(std::span<const Array> inputs) const {
    const Array& x = inputs[0];
    const route::Reshape spread{norm.by_column ? Shape(x.size(1)) : Shape{x.size(0), 1}};
    return {{{0, {route::Sum{1}}}, {1, {spread}}, {2, {spread}}}};
  }

  /// The same gradients from primitives, so that they can be differentiated again.
  Grads composed_gradients(const Array& dy, const Needs& needs, const Array& x,
                           const Array& weight) const {
    const auto row_mean = [&](const Array& terms) { return prim::sum(terms, 1) / x.size(1); };
    const auto centred = [&](const Array& terms) {
      return norm.is_centred ? terms - row_mean(terms) : terms;
    };
    const auto total = [&](const Array& terms, DType dtype) {
      const Array sums = prim::sum(terms, norm.by_column ? 0 : 1);
      return prim::cast(prim::reshape(sums, sums.numel()), dtype);
    };
    const Array distance = centred(prim::widen(x));
    const Array scale = prim::unary(UnaryOp::Rsqrt, row_mean(distance * distance) + norm.eps);
    const Array normal = distance * scale;
    const Shape spread = norm.by_column ? Shape(x.size(1)) : Shape{x.size(0), 1};
    const Array slope = weight.defined() ? dy * prim::reshape(prim::widen(weight), spread) : dy;
    const Array dx = (centred(slope) - normal * row_mean(slope * normal)) * scale;
    return {prim::cast(dx, x.dtype()), needs[1] ? total(dy * normal, weight.dtype()) : Array(),
            needs[2] ? total(dy, bias_dtype) : Array()};
  }
};

struct Affine {
  Affine(const Tensor& given_weight, const Tensor& given_bias, const Shape& shape, DType dtype) {
    for (const auto& [given, own] : {std::pair(given_weight, &weight), {given_bias, &bias}}) {
      if (!given.defined()) continue;
      if (given.shape() != shape) {
        fail<ShapeError>("the weight and the bias must have the shape {}, not {}.", shape,
                         given.shape());
      }
      require_floating_strided(unmasked(given));
      *own = given.dtype() == dtype ? given : given.to(accumulation_dtype(dtype));
      is_masked |= given.is_masked();
    }
  }

  /// x * weight + bias, with both reshaped to `shape`. `x` has the accumulation dtype.
  Tensor of(Tensor x, const Shape& shape) const {
    if (weight.defined()) x = x * reshape(weight.to(x.dtype()), shape);
    return bias.defined() ? x + reshape(bias.to(x.dtype()), shape) : x;
  }

  Tensor weight, bias;
  bool is_masked = false;
};

struct Normalised {
  Tensor y, mean, variance;
};

bool can_fuse(const Tensor& x, const Affine& affine) {
  return !x.is_masked() && !affine.is_masked && x.numel() > 0;
}

Normalised fuse(const Array& rows, const Affine& affine, const LayerNormProblem& norm) {
  const auto vector = [&](const Tensor& given) {
    return given.defined() ? prim::reshape(values_of(given), given.numel()) : Array();
  };
  const Array bias = vector(affine.bias);
  const auto [y, statistics] = apply(NormaliseRows{norm, (bias.defined() ? bias : rows).dtype()},
                                     prim::contiguous(rows), vector(affine.weight), bias);
  return {wrap(y), wrap(statistics.sliced(1, 0, 1)), wrap(statistics.sliced(1, 1, 1))};
}

Normalised compose(const Tensor& input, const Dims& dims, double eps) {
  const Tensor x = input.to(accumulation_dtype(input.dtype()));
  const Tensor centre = mean(x, dims, true);
  const Tensor centred = x - centre;
  const Tensor variance = mean(square(centred), dims, true);
  return {centred * rsqrt(variance + eps), centre, variance};
}

void require_floating_masked_or_strided(const Tensor& x) {
  check_floating(x);
  if (!x.is_masked()) require_strided(x);
}

/// `x` as packed rows if its mask is the same for all channels, so that each step can skip the
/// rest.
Tensor by_pixels(const Tensor& x) {
  const std::optional rows = Rows::found_in(x, 1);
  return rows ? rows->packed(prim::view(rows->gathered(x))) : x;
}

Normalised over_the_batch(const Tensor& x, const Affine& affine, const Shape& channels,
                          double eps) {
  Dims others = dims_below(x.dim());
  others.erase(1);
  if (!can_fuse(x, affine)) {
    Normalised result = compose(by_pixels(x), others, eps);
    result.y = affine.of(result.y, channels);
    return result;
  }
  // The order in which a convolution leaves its result.
  const Dims order = joined(part_of(dims_below(x.dim()), 1, x.dim()), 0);
  const Tensor by_channel = permute(x, order);
  Normalised result = fuse(values_of(flatten(by_channel, 1)), affine, {eps, false});
  result.y =
      permute(reshape(result.y, by_channel.shape()), joined(x.dim() - 1, dims_below(x.dim() - 1)));
  return result;
}

/// A channel with too few present entries keeps its statistics.
void track(const BatchNormOptions& options, const Normalised& batch, const Tensor& x) {
  const NoGradGuard no_grad;
  const compute::HarmlessWrites guarded_below;
  Dims others = dims_below(x.dim());
  others.erase(1);
  const Tensor terms = count(x, others).to(accumulation_dtype(x.dtype()));
  const auto follow = [&](const Tensor& running, const Tensor& now, const Tensor& is_known) {
    const Tensor moves = wrap(compute::unless_failed(values_of(is_known.to_dense()), false));
    running.copy_(where(moves, running + options.momentum * (now - running), running));
  };
  const auto plain = [](const Tensor& statistic) {
    return flatten(statistic.get_data().to_dense());
  };
  follow(options.running_mean, plain(batch.mean), terms > 0);
  follow(options.running_var, plain(batch.variance) * terms / (terms - 1), terms > 1);
}

/// The last dimensions of `input`, which must have these sizes.
Dims normalized_dims(const Tensor& input, const Shape& normalized_shape) {
  const Int first = input.dim() - normalized_shape.size();
  if (normalized_shape.empty() || first < 0 ||
      part_of(input.shape(), first, input.dim()) != normalized_shape) {
    fail<ShapeError>("the input's shape {} must end with the normalized shape {}.", input.shape(),
                     normalized_shape);
  }
  return part_of(dims_below(input.dim()), first, input.dim());
}

}  // namespace

const Operation layer_norm_op(
    layer_norm, "layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5)",
    "(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions.",
    shapes::of_input, in::Functional);
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const LayerNormOptions& options) {
  return layer_norm_op.call(input, normalized_shape, options, [&] {
    require_floating_masked_or_strided(input);
    check_setting("eps", options.eps, 0, HUGE_VAL);
    const Dims dims = normalized_dims(input, normalized_shape);
    const Affine affine(options.weight, options.bias, normalized_shape, input.dtype());
    if (const std::optional rows = affine.is_masked ? std::nullopt : Rows::found_in(input, dims)) {
      return rows->mapped(
          input, [&](const Tensor& part) { return layer_norm(part, normalized_shape, options); });
    }
    if (!can_fuse(input, affine)) {
      return affine.of(compose(input, dims, options.eps).y, normalized_shape).to(input.dtype());
    }
    const Array rows = values_of(reshape(input, {-1, checked_numel(normalized_shape)}));
    return reshape(fuse(rows, affine, {options.eps, true}).y, input.shape());
  });
}

const Operation rms_norm_op(rms_norm, "rms_norm(input, normalized_shape, weight=None, eps=None)",
                            "x / sqrt(mean(x^2) + eps) * weight, over the last dimensions. A "
                            "sparse input keeps its pattern.",
                            shapes::on_pattern, Precision::Float32, in::Functional,
                            [](const Tensor& a) { return rms_norm(a, a.size(1), {.eps = 0.1}); });
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const RMSNormOptions& options) {
  return rms_norm_op.call(input, normalized_shape, options, [&] {
    check_floating(input);
    const DType wide = accumulation_dtype(input.dtype());
    const double eps = options.eps.value_or(epsilon_of(wide));
    check_setting("eps", eps, 0, HUGE_VAL);
    const Dims dims = normalized_dims(input, normalized_shape);
    const Affine affine(options.weight, {}, normalized_shape, input.dtype());
    if (const std::optional rows = affine.is_masked ? std::nullopt : Rows::found_in(input, dims)) {
      return rows->mapped(
          input, [&](const Tensor& part) { return rms_norm(part, normalized_shape, options); });
    }
    if (!input.is_sparse() && can_fuse(input, affine)) {
      const Array rows = values_of(reshape(input, {-1, checked_numel(normalized_shape)}));
      return reshape(fuse(rows, affine, {eps, true, false}).y, input.shape());
    }
    const Tensor x = input.to(wide);
    const Tensor squares = mean(square(x), dims, true);
    if (x.is_masked() || !x.is_sparse())
      return affine.of(x * rsqrt(squares + eps), normalized_shape).to(input.dtype());
    // Adding eps would fill sparse means, so it is added at the stored entries alone.
    const Tensor scales = rsqrt(wrap(values_on(pattern_of(x), squares)) + eps);
    return affine.of(x.with_values(wrap(values_of(x)) * scales), normalized_shape)
        .to(input.dtype());
  });
}

const Operation group_norm_op(
    group_norm, "group_norm(input, num_groups, weight=None, bias=None, eps=1e-5)",
    "(x - mean) / sqrt(variance + eps) * weight + bias, over each item's groups of channels.",
    shapes::of_input, Precision::Float32, in::Functional);
Tensor group_norm(const Tensor& input, std::int64_t num_groups, const LayerNormOptions& options) {
  return group_norm_op.call(input, num_groups, options, [&] {
    require_floating_masked_or_strided(input);
    if (input.dim() < 2) fail<ShapeError>("shape {} is not [batch, channels, ...].", input.shape());
    check_setting("eps", options.eps, 0, HUGE_VAL);
    const Int channels = input.size(1);
    if (num_groups < 1 || channels % num_groups != 0) {
      fail<ValueError>("{} groups do not divide {} channels.", num_groups, channels);
    }
    const Affine affine(options.weight, options.bias, channels, input.dtype());
    Shape grouped = input.shape();
    grouped[1] = channels / num_groups;
    grouped.insert(1, num_groups);
    // Halves must not round between the steps.
    const Tensor x = reshape(by_pixels(input).to(accumulation_dtype(input.dtype())), grouped);
    const Tensor normal = layer_norm(x, part_of(grouped, 2, grouped.size()), {.eps = options.eps});
    return affine.of(reshape(normal, input.shape()), joined(channels, padded({}, input.dim() - 2)))
        .to(input.dtype());
  });
}

const Operation batch_norm_op(
    batch_norm,
    "batch_norm(input, running_mean?, running_var?, weight=None, bias=None, training=False, "
    "momentum=0.1, eps=1e-5)",
    "(x - mean) / sqrt(variance + eps) * weight + bias, for each channel.", shapes::of_input,
    in::Functional);
Tensor batch_norm(const Tensor& input, const BatchNormOptions& options) {
  return batch_norm_op.call(input, options, [&] {
    require_floating_masked_or_strided(input);
    if (input.dim() < 2) fail<ShapeError>("shape {} is not [batch, channels, ...].", input.shape());
    check_setting("eps", options.eps, 0, HUGE_VAL);
    check_setting("momentum", options.momentum, 0, 1);
    const Affine affine(options.weight, options.bias, input.size(1), input.dtype());
    const bool tracks = options.running_mean.defined() || options.running_var.defined();
    for (const Tensor& running : {options.running_mean, options.running_var}) {
      if ((tracks || !options.training) &&
          !(running.defined() && running.shape() == input.size(1))) {
        fail<ShapeError>("needs a running mean and variance of [{}], or in training neither.",
                         input.size(1));
      }
      if (tracks) require_floating_strided(running);
    }
    const Shape channels = joined(input.size(1), padded({}, input.dim() - 2));
    if (!options.training) {
      const Tensor x = input.to(accumulation_dtype(input.dtype()));
      const auto statistic = [&](const Tensor& s) { return reshape(s.to(x.dtype()), channels); };
      const Tensor scale = rsqrt(statistic(options.running_var) + options.eps);
      return affine.of((x - statistic(options.running_mean)) * scale, channels).to(input.dtype());
    }
    if (input.numel() == input.size(1)) {
      fail<ValueError>("shape {} has one value for each channel. Use a larger batch, or eval().",
                       input.shape());
    }
    const Normalised result = over_the_batch(input, affine, channels, options.eps);
    if (tracks && !is_recomputing()) track(options, result, input);
    return result.y.to(input.dtype());
  });
}

const Operation normalize_op(normalize, "normalize(input, p=2.0, dim=1, eps=1e-12)",
                             "x / max(norm(x, p, dim), eps).", shapes::of_input, Precision::Widened,
                             in::Functional);
Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  return normalize_op.call(x, options, [&] {
    check_floating(x);
    check_setting("eps", options.eps, 0, HUGE_VAL);
    const Tensor norms = vector_norm(x, options.p, options.dims, true);
    if (x.is_masked() || !x.is_sparse()) return x / clamp(norms, options.eps);
    const Tensor divisors = clamp(wrap(values_on(pattern_of(x), norms)), options.eps);
    const auto divide = [&](const Tensor& y) {
      return y.with_values(wrap(values_of(y)) / divisors);
    };
    if (!is_followed(x)) return divide(x);
    // A row without entries has no direction, and its slope of 1 / eps would win all growth.
    const Tensor all = norms.detach().to_dense();
    const Tensor slopes = where(all == 0, 0, 1 / clamp(all, options.eps));
    const std::optional scaling = scaling_by(values_of(slopes), x.shape());
    return scaling ? derived(x, *scaling, divide) : divide(x);
  });
}

}  // namespace sievegrad
