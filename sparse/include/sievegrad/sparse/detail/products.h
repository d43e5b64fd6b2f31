#pragma once

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/sparse/detail/filter_gradient.h>

#include <mutex>
#include <vector>

namespace sievegrad::detail {

/// Collects, from the backward of each product with one sparse leaf, the factors whose product is
/// the leaf's gradient at every position, stored or not.
class ProductObserver {
 public:
  /// The gradient is the sum of `rows` x `columns`^T over the terms, in the Structure's
  /// orientation.
  struct Term {
    Array rows;
    Array columns;
  };

  explicit ProductObserver(Pattern pattern) : pattern_(std::move(pattern)) {}

  const Pattern& pattern() const { return pattern_; }
  /// Notes y = A x, with A on `pattern`.
  void observe(const Pattern& pattern, const Array& x, const Array& dy);
  std::vector<Term> terms() const;

  /// Notes a convolution whose weight lies on `pattern`.
  void observe(const Pattern& pattern, const FilterGradient& gradient);
  std::vector<FilterGradient> convolutions() const;

  /// What the ranks of a data-parallel run have recorded between them.
  enum class Shared : std::uint8_t { Nothing, Products, Convolutions };
  /// Makes what was noted since the last call this rank's `share` of a sum over ranks.
  void share(double share, Shared shared);
  Shared shared() const { return shared_; }

 private:
  Pattern pattern_;
  mutable std::mutex mutex_;
  std::vector<Term> terms_;
  std::vector<FilterGradient> convolutions_;
  std::size_t shared_terms_ = 0;
  std::size_t shared_convolutions_ = 0;
  std::atomic<Shared> shared_ = Shared::Nothing;
};

std::vector<std::shared_ptr<ProductObserver>> observers_of(const std::weak_ptr<Leaf>& leaf);

/// The matrix that a product's observers know.
struct Observed {
  Pattern pattern;
  std::weak_ptr<Leaf> leaf;
};

namespace prim {

/// A x + bias, where A is `values` on `pattern`. `bias`, one value per row, may be undefined.
/// `blocks` is the matrix of blocks that A spells out in scalars, if it does.
Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias = {},
           const std::optional<Observed>& blocks = {});

/// The entries of u v^T on `pattern`.
Array sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace prim
}  // namespace sievegrad::detail
