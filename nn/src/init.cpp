#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/nn/init.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/selection.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sorting.h>
#include <sievegrad/ops/special.h>

#include <numbers>

namespace sievegrad::nn::init {
namespace {

using namespace detail;

/// Overwrites the stored values with `draw(like)`, where `like` has their shape in a wide dtype.
template <class Draw>
Tensor overwrite(std::string_view name, const Tensor& tensor, const Draw& draw) {
  return enter(name, {tensor}, [&] {
    check_floating(tensor);
    const NoGradGuard no_grad;
    const Tensor values = wrap(raw_values(tensor), {}, mask_of(tensor));
    const DType wide = promote_types(tensor.dtype(), float32);
    values.copy_(draw(empty_like(values, {.dtype = wide})));
    return tensor;
  });
}

Tensor unit_variance_uniform(const Tensor& like) {
  return (rand_like(like) - 0.5) * (2 * std::numbers::sqrt3);
}

Tensor unit_variance_normal(const Tensor& like) { return randn_like(like); }

/// The count of entries along `dim`: one number, or one for each entry of a sparse or masked
/// weight.
Tensor fan(const Tensor& weight, Int dim) {
  if (weight.dim() < 2) {
    fail<ShapeError>("shape {} has no fan-in or fan-out. Use uniform_ or normal_.", weight.shape());
  }
  const TensorOptions options{promote_types(weight.dtype(), float32), weight.device()};
  if (!weight.is_sparse() && !weight.is_masked()) {
    return full({}, weight.size(dim) * product(weight.shape(), 2, weight.dim()), options);
  }
  Dims others = dims_below(weight.dim());
  others.erase(1 - dim);
  const Tensor stored = ones_like(weight, options).get_data();
  return wrap(values_of(stored * sum(stored, others, true).to_dense()));
}

Tensor kaiming(std::string_view name, const Tensor& tensor, const KaimingOptions& options,
               Tensor (*unit)(const Tensor&)) {
  return overwrite(name, tensor, [&](const Tensor& like) {
    if (options.mode != "fan_in" && options.mode != "fan_out") {
      fail<ValueError>("the mode is '{}', but must be fan_in or fan_out.", options.mode);
    }
    const Tensor deviation = rsqrt(fan(tensor, options.mode == "fan_in" ? 1 : 0)) *
                             calculate_gain(options.nonlinearity, options.a);
    return unit(like) * deviation;
  });
}

Tensor xavier(std::string_view name, const Tensor& tensor, double gain,
              Tensor (*unit)(const Tensor&)) {
  return overwrite(name, tensor, [&](const Tensor& like) {
    const Tensor deviation = sqrt(2 / (fan(tensor, 0) + fan(tensor, 1))) * gain;
    return unit(like) * deviation;
  });
}

/// Gram-Schmidt in place. It halves the rows, so that nearly all the work is in matrix products.
void orthonormalise(const Tensor& rows) {
  const Int half = rows.size(0) / 2;
  if (half == 0) {
    rows /= norm(rows);
    return;
  }
  const Tensor done = slice(rows, 0, {.stop = half});
  const Tensor rest = slice(rows, 0, {.start = half});
  orthonormalise(done);
  // The second pass removes what rounding has left of the first.
  for (int pass = 0; pass < 2; ++pass) rest -= matmul(matmul(rest, done.t()), done);
  orthonormalise(rest);
}

}  // namespace

Tensor constant_(const Tensor& tensor, Scalar value) {
  const NoGradGuard no_grad;
  return tensor.fill_(value);
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }

Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor uniform_(const Tensor& tensor, double a, double b) {
  return overwrite("uniform_", tensor, [&](const Tensor& like) {
    check_at_least("b", b, a);
    check_fits(a, tensor.dtype());
    check_fits(b, tensor.dtype());
    check_fits(b - a, like.dtype());
    return rand_like(like) * (b - a) + a;
  });
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  return overwrite("normal_", tensor, [&](const Tensor& like) {
    check_at_least("std", std, 0);
    check_fits(mean, tensor.dtype());
    check_fits(std, tensor.dtype());
    return randn_like(like) * std + mean;
  });
}

Tensor trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b) {
  return overwrite("trunc_normal_", tensor, [&](const Tensor& like) {
    check_at_least("std", std, 0);
    check_fits(mean, tensor.dtype());
    if (!(a <= b)) fail<ValueError>("a is {}, but must be at most b, which is {}.", a, b);
    if (std == 0) return full_like(like, std::clamp(mean, a, b));
    const double scale = std * std::numbers::sqrt2;
    const double low = std::erf((a - mean) / scale);
    const double high = std::erf((b - mean) / scale);
    const double below_one = std::nextafter(1.0, 0.0);
    // Inverting the distribution is slow, so it only replaces the normal draws that fall outside.
    Tensor drawn = wrap(raw_values(randn_like(like))) * std + mean;
    if (drawn.device().is_meta()) return drawn;
    const Tensor is_outside = logical_or(drawn<a, drawn> b);
    const Int count = count_nonzero(is_outside).item<Int>();
    const Tensor share = rand(count, {float64, like.device()}) * (high - low) + low;
    const Tensor inside = clamp(erfinv(clamp(share, -below_one, below_one)) * scale + mean, a, b);
    return masked_scatter(drawn, is_outside, inside.to(drawn.dtype()));
  });
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  return overwrite("orthogonal_", tensor, [&](const Tensor& like) {
    if (tensor.is_sparse() || tensor.is_masked()) {
      fail<LayoutError>(
          "orthogonal rows need every entry, but the tensor is sparse or masked. Initialise a "
          "strided one and prune it, or use kaiming_normal_.");
    }
    if (like.dim() < 2) fail<ShapeError>("shape {} has no rows and columns.", like.shape());
    if (like.numel() == 0) return like;
    const Int rows = like.size(0);
    const Int columns = like.numel() / rows;
    const Tensor basis =
        randn({std::min(rows, columns), std::max(rows, columns)}, {float64, like.device()});
    orthonormalise(basis);
    return reshape(rows > columns ? basis.t() : basis, like.shape()) * gain;
  });
}

double calculate_gain(const std::string& nonlinearity, double negative_slope) {
  if (nonlinearity == "linear" || nonlinearity == "sigmoid") return 1;
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "relu") return std::numbers::sqrt2;
  if (nonlinearity == "leaky_relu") return std::sqrt(2 / (1 + negative_slope * negative_slope));
  const ErrorScope scope("calculate_gain");
  fail<ValueError>("unknown nonlinearity '{}'. Use linear, sigmoid, tanh, relu or leaky_relu.",
                   nonlinearity);
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return kaiming("kaiming_uniform_", tensor, options, unit_variance_uniform);
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return kaiming("kaiming_normal_", tensor, options, unit_variance_normal);
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return xavier("xavier_uniform_", tensor, gain, unit_variance_uniform);
}

Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return xavier("xavier_normal_", tensor, gain, unit_variance_normal);
}

}  // namespace sievegrad::nn::init
