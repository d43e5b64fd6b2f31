#include "support/checks.h"

namespace sievegrad::test {

namespace {
bool builds_on_meta = false;
}  // namespace

BuildingOnMeta::BuildingOnMeta() { builds_on_meta = true; }
BuildingOnMeta::~BuildingOnMeta() { builds_on_meta = false; }

TensorOptions on_device(DType dtype) { return {dtype, builds_on_meta ? "meta" : test_device()}; }

Tensor real(const Literal& data) { return tensor(data, on_device()); }

Tensor leaf(const Literal& data) { return real(data).requires_grad_(); }

Tensor whole(const Literal& data) { return tensor(data, on_device(int64)); }

Tensor sparse_leaf(const Literal& data) { return real(data).to_sparse_csr().requires_grad_(); }

testing::AssertionResult holds(const Tensor& x, const Literal& expected, double tolerance) {
  return is_close(x, tensor(expected, {.dtype = float64}), tolerance);
}

testing::AssertionResult is_close(const Tensor& x, const Tensor& expected, double tolerance) {
  bool close = x.defined() && x.shape() == expected.shape();
  if (close) {
    const std::vector<double> got = x.detach().to_dense().to_vector();
    const std::vector<double> want = expected.detach().to_dense().to_vector();
    close = std::equal(got.begin(), got.end(), want.begin(), [&](double a, double b) {
      if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
      return std::abs(a - b) <= tolerance * (1 + std::abs(b));
    });
  }
  if (close) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\n" << x << "\nis not\n" << expected;
}

testing::AssertionResult same_pattern(const Tensor& a, const Tensor& b) {
  const auto indices = [](const Tensor& x) {
    const Parts parts = to_parts(x.detach());
    std::vector<std::vector<double>> arrays;
    arrays.reserve(parts.tensors.size());
    for (const Tensor& part : parts.tensors) arrays.push_back(part.to_vector());
    arrays.pop_back();
    return std::pair(arrays, parts.tensors.back().shape());
  };
  if (a.layout() == b.layout() && a.shape() == b.shape() && indices(a) == indices(b)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "\n" << a << "\nlacks the pattern of\n" << b;
}

}  // namespace sievegrad::test
