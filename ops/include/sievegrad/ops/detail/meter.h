#pragma once

// How products report their arithmetic, for `summary`.

#include <sievegrad/core/tensor.h>

#include <span>

namespace sievegrad::detail {

struct ProductWork {
  /// If every factor were dense. Unset if a size may stand for an unknown count.
  std::optional<double> multiply_adds;
  /// Those that are sparse scale the work by their density.
  std::span<const Tensor> factors;
};

/// Hears of each product that this thread runs while it lives.
class Meter {
 public:
  explicit Meter(std::function<void(const ProductWork&)> listener);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  /// For operations whose result has the stored count of `x` as a size.
  static void note_count_shown(const Tensor& x);

 private:
  friend class MeteredProduct;
  std::function<void(const ProductWork&)> listener_;
  Meter* outer_;
  bool are_sizes_known_ = true;
};

/// Hides the meter while it lives, so that the products inside this one do not count again.
class MeteredProduct {
 public:
  MeteredProduct();
  MeteredProduct(const MeteredProduct&) = delete;
  MeteredProduct& operator=(const MeteredProduct&) = delete;
  ~MeteredProduct();

  /// Whether anything listens.
  explicit operator bool() const { return meter_ != nullptr; }
  /// For a product that sums `terms` for each element of `result`.
  void report(const Tensor& result, double terms, std::initializer_list<Tensor> factors) const;

 private:
  Meter* meter_;
};

}  // namespace sievegrad::detail
