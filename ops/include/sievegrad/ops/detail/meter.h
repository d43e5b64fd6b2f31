#pragma once

// How products report their arithmetic, for `summary`.

#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/ops/detail/value.h>

namespace sievegrad::detail {

struct ProductWork {
  /// The count if every factor were dense. Unset if an operand has an unknown size.
  std::optional<double> multiply_adds;
  /// Those that are sparse scale the work by their density.
  std::vector<Tensor> factors;
};

/// A call that has returned.
struct FinishedCall {
  /// The argument at that position of the signature, which is undefined if it was unset.
  Tensor operator[](std::size_t position) const;
  /// The work of summing `terms` products for each element of the result.
  ProductWork summing(double terms, std::vector<Tensor> factors) const;

  std::span<const Value> arguments;
  Tensor result;
};

using CostRule = ProductWork (*)(const FinishedCall&);

/// The cost of multiplying the matrices that are the arguments `first` and `first + 1`.
template <std::size_t first>
ProductWork product_cost(const FinishedCall& call) {
  return call.summing(call[first].size(-1), {call[first], call[first + 1]});
}

/// Hears of each operation with a cost rule that this thread runs while it lives.
class Meter {
 public:
  explicit Meter(std::function<void(const ProductWork&)> listener);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  static bool is_listening();
  /// Runs an operation and reports it. The products inside it do not count again.
  static std::vector<Tensor> run(const AnyOperation& operation, std::span<const Value> arguments);

 private:
  std::function<void(const ProductWork&)> listener_;
  Meter* outer_;
};

}  // namespace sievegrad::detail
