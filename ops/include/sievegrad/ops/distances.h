#pragma once

// Distances and norms, in any layout unless stated. Two masked vectors are compared at the features
// that both have. The gradient of a distance of 0 is 0.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Whether `cdist` finds Euclidean distances from |a|^2 + |b|^2 - 2 a.b. That is faster, but loses
/// half the digits of a distance that is small beside the norms.
enum class DistanceMode : std::uint8_t {
  ProductIfLarge,  ///< For more than 25 points on either side, and for sparse ones.
  Product,
  Differences,
};

/// The p-norm distances [..., n, m] between the rows of [..., n, d] and [..., m, d]. Neither they
/// nor their gradients hold n x m x d numbers. Without the product, each sparse point meets the
/// stored entries of all the others, which must then be sparse too, unless one side is sparse and
/// masked. The result is strided.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2,
             DistanceMode mode = DistanceMode::ProductIfLarge);

/// The options of `pairwise_distance`.
struct PairwiseDistanceOptions {
  double p = 2;
  double eps = 1e-6;
  bool keepdim = false;
};
/// The p-norm of a - b + eps along the last dimension.
Tensor pairwise_distance(const Tensor& a, const Tensor& b,
                         const PairwiseDistanceOptions& options = {});

/// a.b / (max(|a|, eps) max(|b|, eps)) along `dim`. The two broadcast.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t dim = 1, double eps = 1e-8);

namespace linalg {

/// The norm of vectors along one dimension, or of matrices along two. For a matrix, `ord` 1 and
/// infinity give the largest sum of magnitudes of a column and of a row, and their negatives the
/// smallest. Without `ord`, it is the root of the sum of squares.
Tensor norm(const Tensor& x, std::optional<double> ord = {}, const Dims& dims = {},
            bool keepdim = false);

}  // namespace linalg

}  // namespace sievegrad
#pragma GCC visibility pop
