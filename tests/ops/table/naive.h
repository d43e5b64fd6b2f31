#pragma once

// A second implementation of the operations, on plain vectors, that shares no code with the
// library.

#include <cstdint>
#include <functional>
#include <vector>

namespace sievegrad::test::naive {

using Sizes = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

struct Plain {
  Sizes shape;
  Numbers numbers;
  /// Which elements a sparse input stores.
  std::vector<bool> stored{};

  /// The element at the last coordinates of `index`, broadcasting sizes of 1.
  double operator()(const Sizes& index) const;
};

Plain generate(const Sizes& shape, const std::function<double(const Sizes&)>& element);
Sizes broadcast(Sizes a, Sizes b);
Plain map(const Plain& x, const std::function<double(double)>& formula);
Plain zip(const Plain& a, const Plain& b, const std::function<double(double, double)>& formula);
/// Over `dims`, which must not be negative.
Plain reduce(const Plain& x, const Sizes& dims, bool keepdim,
             const std::function<double(const Numbers&)>& formula);
Plain permute(const Plain& x, const Sizes& order);
Plain matmul(Plain a, Plain b);
/// `x` with zeros where `mask` stores nothing.
Plain on_pattern(const Plain& x, const Plain& mask);

double sum(const Numbers& terms);
double mean(const Numbers& terms);
double squared_spread(const Numbers& terms);
double logsumexp(const Numbers& terms);
Plain log_softmax(const Plain& x, std::int64_t dim);

}  // namespace sievegrad::test::naive
