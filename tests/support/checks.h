#pragma once

// Builders and assertions for tests of the public API. Tensors are made on the device under test.

#include <gtest/gtest.h>
#include <sievegrad/sievegrad.h>

#include <cmath>
#include <functional>
#include <string>

#include "support/test_device.h"

namespace sievegrad::test {

using In = const Tensors&;

TensorOptions on_device(DType dtype = float64);

/// While it lives, the builders use the meta device.
struct BuildingOnMeta {
  BuildingOnMeta();
  BuildingOnMeta(const BuildingOnMeta&) = delete;
  BuildingOnMeta& operator=(const BuildingOnMeta&) = delete;
  ~BuildingOnMeta();
};

/// float64.
Tensor real(const Literal& data);
/// float64, requiring grad.
Tensor leaf(const Literal& data);
/// int64.
Tensor whole(const Literal& data);
/// The nonzeros of `data` in CSR, as a float64 leaf that requires grad.
Tensor sparse_leaf(const Literal& data);

/// `x`, made dense, has the shape and values of `expected`.
testing::AssertionResult holds(const Tensor& x, const Literal& expected, double tolerance = 1e-12);
testing::AssertionResult is_close(const Tensor& x, const Tensor& expected,
                                  double tolerance = 1e-12);
/// The same layout and indices.
testing::AssertionResult same_pattern(const Tensor& a, const Tensor& b);

/// `call` throws a `Kind` whose message holds `text`.
template <class Kind>
testing::AssertionResult throws(const std::string& text, const std::function<void()>& call) {
  try {
    call();
    // A GPU raises the error of a bad index at its next wait.
    if (test_device().is_cuda()) cuda::synchronize(test_device());
  } catch (const Kind& error) {
    if (std::string(error.what()).find(text) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

#define EXPECT_REFUSES(Kind, text, ...) \
  EXPECT_TRUE(::sievegrad::test::throws<Kind>(text, [&] { __VA_ARGS__; }))

}  // namespace sievegrad::test
