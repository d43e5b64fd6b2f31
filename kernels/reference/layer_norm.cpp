#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

std::vector<double> norm_parameter(const View& given, const LayerNormProblem& norm, const View& x,
                                   double neutral) {
  if (given.data != nullptr) return as_doubles(given);
  std::vector<double> repeated(x.shape[norm.by_column ? 1 : 0], neutral);
  return repeated;
}

}  // namespace

void ReferenceBackend::layer_norm(const LayerNormProblem& norm, const View& x, const View& weight,
                                  const View& bias, void* statistics, const View& y) {
  const Int rows = x.shape[0];
  const Int width = x.shape[1];
  const DType wide = accumulation_dtype(x.dtype);
  const std::vector scales = norm_parameter(weight, norm, x, 1);
  const std::vector shifts = norm_parameter(bias, norm, x, 0);
  std::vector numbers = as_doubles(x);
  std::vector<double> moments;
  for (Int i = 0; i < rows; ++i) {
    double* row = &numbers[i * width];
    double mean = 0;
    for (Int j = 0; norm.is_centred && j < width; ++j) mean += row[j] / width;
    double variance = 0;
    for (Int j = 0; j < width; ++j) variance += (row[j] - mean) * (row[j] - mean) / width;
    for (Int j = 0; j < width; ++j) {
      const Int own = norm.by_column ? j : i;
      row[j] = (row[j] - mean) / std::sqrt(variance + norm.eps) * scales[own] + shifts[own];
    }
    moments.insert(moments.end(), {mean, variance});
  }
  store_doubles(numbers, y.data, y.dtype);
  store_doubles(moments, statistics, wide);
}

void ReferenceBackend::layer_norm_backward(const LayerNormProblem& norm, const View& x,
                                           const View& weight, const void* statistics,
                                           const View& dy, const View& dx, const View& dweight,
                                           const View& dbias) {
  const Int width = x.shape[1];
  const std::vector scales = norm_parameter(weight, norm, x, 1);
  const std::vector moments = as_doubles(statistics, accumulation_dtype(x.dtype), 2 * x.shape[0]);
  const std::vector numbers = as_doubles(x);
  const std::vector seed = as_doubles(dy);
  std::vector<double> of_x(x.numel()), of_weight(scales.size()), of_bias(scales.size());
  for (Int i = 0; i < x.shape[0]; ++i) {
    const double deviation = std::sqrt(moments[2 * i + 1] + norm.eps);
    const auto own = [&](Int j) { return norm.by_column ? j : i; };
    const auto normal = [&](Int j) {
      return (numbers[i * width + j] - moments[2 * i]) / deviation;
    };
    const auto slope = [&](Int j) { return seed[i * width + j] * scales[own(j)]; };
    double mean_slope = 0;
    double along_normal = 0;
    for (Int j = 0; j < width; ++j) {
      if (norm.is_centred) mean_slope += slope(j) / width;
      along_normal += slope(j) * normal(j) / width;
      of_weight[own(j)] += seed[i * width + j] * normal(j);
      of_bias[own(j)] += seed[i * width + j];
    }
    for (Int j = 0; j < width; ++j) {
      of_x[i * width + j] = (slope(j) - mean_slope - normal(j) * along_normal) / deviation;
    }
  }
  store_doubles(of_x, dx.data, dx.dtype);
  if (dweight.data != nullptr) store_doubles(of_weight, dweight.data, dweight.dtype);
  if (dbias.data != nullptr) store_doubles(of_bias, dbias.data, dbias.dtype);
}

}  // namespace sievegrad::detail
