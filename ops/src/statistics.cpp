#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/default_dtype.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/dimensions.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/statistics.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

#include "positions.h"

namespace sievegrad {

using namespace detail;

namespace {

/// Weighted sums over the observations that each two variables share. Without a mask they share
/// all, and a sum over one variable is a column.
class Observations {
 public:
  Observations(const Tensor& given, const Tensor& fweights, const Tensor& aweights)
      : dtype_(floating_result(given.dtype())) {
    if (given.dim() > 2) {
      fail<ShapeError>("takes a matrix of [variables, observations], not the shape {}.",
                       given.shape());
    }
    if (given.dtype() == boolean) check_floating(given);
    // Subtracting the mean would fill a sparse tensor, so its sums cancel, and need more digits.
    const bool is_centred = given.is_masked() || !given.is_sparse();
    const Tensor x = atleast_2d(given).to(is_centred ? accumulation_dtype(dtype_) : float64);
    add_weights(fweights, "fweights", x, false);
    add_weights(aweights, "aweights", x, true);
    present_ = x.is_masked() ? flags_of(x).to(x.dtype()) : Tensor();
    values_ = zero_filled(x);
    totals = total_of(weights_);
    if (is_centred) {
      const Tensor centre = x.is_masked() ? mean(x, 1, true) : summed(x) / totals;
      values_ = zero_filled(x - centre.detach());
    }
    divisors_ = x.is_masked() ? where(totals > 0, totals, 1) : totals;
    sums_ = summed(values_);
  }

  /// The sum of a vector with one number for each observation, or else their count.
  Tensor total_of(const Tensor& vector) const {
    if (present_.defined())
      return paired(vector.defined() ? present_ * vector : present_, present_);
    return vector.defined() ? sum(vector)
                            : full({}, values_.size(1), {values_.dtype(), values_.device()});
  }
  /// The mean of such a vector.
  Tensor mean_of(const Tensor& vector) const {
    return total_of(weights_ * vector.to(weights_.dtype())) / divisors_;
  }

  /// The sums of the products of two variables' distances from their means.
  Tensor products() const {
    return paired(weighted(values_), values_) - sums_ * sums_.t() / divisors_;
  }
  /// The sums of the squares of the first one's distances.
  Tensor squares() const { return summed(square(values_)) - square(sums_) / divisors_; }

  /// dividend / divisor in the result's dtype. With a mask, it is absent unless the divisor is
  /// positive.
  Tensor quotient(const Tensor& dividend, const Tensor& divisor) const {
    const Tensor by = present_.defined() ? attach_mask(divisor, divisor > 0) : clamp(divisor, 0);
    return dividend / by;
  }
  Tensor result(const Tensor& matrix) const {
    return (values_.size(0) == 1 && !uses_placeholders() ? reshape(matrix, {}) : matrix).to(dtype_);
  }

  Tensor totals;  ///< Of the weights.

 private:
  void add_weights(const Tensor& given, std::string_view name, const Tensor& x, bool is_floating) {
    if (!given.defined()) return;
    if (strided_values(given).shape() != Shape(x.size(1))) {
      fail<ShapeError>("{} has shape {}, but there are {} observations.", name, given.shape(),
                       x.size(1));
    }
    if (is_floating_point(given.dtype()) != is_floating) {
      fail<DTypeError>("{} is {}, but must be {}.", name, given.dtype(),
                       is_floating ? "floating" : "integers");
    }
    if (first_true(values_of(given < 0)) >= 0) fail<ValueError>("{} cannot be negative.", name);
    weights_ = weights_.defined() ? weights_ * given.to(x.dtype()) : given.to(x.dtype());
  }

  static Tensor paired(const Tensor& a, const Tensor& b) { return matmul(a, b.t()).to_dense(); }
  Tensor weighted(const Tensor& x) const { return weights_.defined() ? x * weights_ : x; }
  Tensor summed(const Tensor& x) const {
    return present_.defined() ? paired(weighted(x), present_)
                              : sum(weighted(x), 1, true).to_dense();
  }

  DType dtype_;
  Tensor weights_;  ///< Undefined if all are 1.
  Tensor present_;  ///< Ones and zeros, for a masked tensor.
  Tensor values_;
  Tensor sums_;
  Tensor divisors_;
};

Prediction covariance_shape(ShapeQuery& query) {
  return query.rank() == 2 ? Prediction(2, query.shape()[0]) : Prediction();
}

/// The bounds of a histogram of the present `values`, if the caller left them open.
std::pair<double, double> range_of_elements(const Tensor& x, double otherwise) {
  if (x.device().is_meta() || count(x).item<Int>() == 0) return {otherwise, otherwise};
  return {amin(x).item(), amax(x).item()};
}

}  // namespace

const Operation nansum_op(nansum, "nansum(input, dim=None, keepdim=False, *, dtype=None)",
                          "The sum of what is not NaN.", shapes::reduced, Domain::All);
Tensor nansum(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  return nansum_op.call(x, dims, keepdim, dtype, [&] {
    const Tensor terms = is_floating_point(x.dtype()) ? where(isnan(x), 0, x) : x;
    return dtype ? sum(terms.to(*dtype), dims, keepdim).to(*dtype) : sum(terms, dims, keepdim);
  });
}

const Operation nanmean_op(nanmean, "nanmean(input, dim=None, keepdim=False, *, dtype=None)",
                           "The mean of what is not NaN.", shapes::reduced, Domain::All);
Tensor nanmean(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  return nanmean_op.call(x, dims, keepdim, dtype, [&] {
    const Tensor given = x.to(dtype.value_or(x.dtype()));
    check_floating(given);
    const Tensor sums = nansum(given.to(accumulation_dtype(given.dtype())), dims, keepdim);
    if (x.is_masked()) return (sums / sum(x == x, dims, keepdim)).to(given.dtype());
    // The counts lie on the pattern of the sums, so they cost no more than those.
    const Int length = x.numel() / std::max<Int>(sums.numel(), 1);
    const Tensor counts = length - sum(isnan(x), dims, keepdim).flat_values();
    return sums.with_values(sums.flat_values() / counts).to(given.dtype());
  });
}

const Operation cov_op(cov, "cov(input, *, correction=1, fweights=None, aweights=None)",
                       "The covariances of the rows, whose columns are observations.",
                       covariance_shape);
Tensor cov(const Tensor& x, const CovOptions& options) {
  return cov_op.call(x, options, [&] {
    const Observations seen(x, options.fweights, options.aweights);
    const Tensor freedom = options.aweights.defined()
                               ? seen.totals - seen.mean_of(options.aweights) * options.correction
                               : seen.totals - options.correction;
    return seen.result(seen.quotient(seen.products(), freedom));
  });
}

const Operation corrcoef_op(corrcoef, "corrcoef(input)",
                            "The correlations of the rows, whose columns are observations.",
                            covariance_shape);
Tensor corrcoef(const Tensor& x) {
  return corrcoef_op.call(x, [&] {
    const Observations seen(x, {}, {});
    const Tensor squares = seen.squares();
    const Tensor spreads = sqrt(x.is_masked() ? attach_mask(squares, seen.totals > 1) : squares);
    return seen.result(clamp(seen.products() / spreads / spreads.t(), -1, 1));
  });
}

const Operation histc_op(histc, "histc(input, bins=100, min=0, max=0)",
                         "The counts in equal parts of [min, max], or of the elements' range.",
                         [](ShapeQuery& query) { return known(query.step.sizes("bins")); });
Tensor histc(const Tensor& x, std::int64_t bins, double min, double max) {
  return histc_op.call(x, bins, min, max, [&] {
    const NoGradGuard no_grad;
    if (bins < 1) fail<ValueError>("bins is {}, but must be at least 1.", bins);
    auto [low, high] = min == max ? range_of_elements(x, min) : std::pair(min, max);
    if (!std::isfinite(low) || !std::isfinite(high) || low > high) {
      fail<ValueError>("the range [{}, {}] must be finite and ascending. Give min and max.", low,
                       high);
    }
    if (low == high) {
      const double margin = std::max(1.0, std::abs(low) * 1e-6);
      low -= margin;
      high += margin;
    }
    const DType dtype = is_floating_point(x.dtype()) ? accumulation_dtype(x.dtype()) : float64;
    const Array first = compute::full({}, low, dtype, x.device());
    const Array last = compute::full({}, high, dtype, x.device());
    const auto counted = [&](const Array& values) {
      const Array is_inside = both(prim::compare(CompareOp::LessEqual, first, values),
                                   prim::compare(CompareOp::LessEqual, values, last));
      const Array places = selected(is_inside, (values - first) * bins / (last - first));
      const Array found = prim::binary(BinaryOp::Minimum, compute::cast(places, int64), bins - 1);
      return group_sizes({selected(is_inside, found, -1), bins, IndexMap::Sources::MayRepeat});
    };
    const Tensor numbers = x.to(dtype);
    Array counts = counted(compute::reshape(filled(numbers, NAN), value_count(x)));
    if (x.is_sparse() && !x.is_masked())
      counts =
          counts + counted(compute::zeros(1, dtype, x.device())) * (x.numel() - value_count(x));
    return wrap(compute::cast(counts, x.dtype()));
  });
}

}  // namespace sievegrad
