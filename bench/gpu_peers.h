#pragma once

// NVIDIA's libraries on the work of one float32 layer step: y = x W^T, and the gradients of x and
// W.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sievegrad::bench {

/// The operands, on the host. W is [features, features] in CSR; x and dy are [batch, features].
struct LayerData {
  std::int64_t features = 0;
  std::int64_t batch = 0;
  std::vector<std::int32_t> offsets{};
  std::vector<std::int32_t> indices{};
  std::vector<float> values{};
  std::vector<float> x{};
  std::vector<float> dy{};
};

struct LayerResults {
  std::vector<float> y;
  std::vector<float> dx;
  std::vector<float> dvalues;
};

struct PeerTiming {
  double milliseconds = 0;
  std::string choices{};
};

/// The median time of `step` on the default stream, after warming up.
double gpu_milliseconds(const std::function<void()>& step);

/// The sum of the three products, each at its best algorithm and layout. Preprocessing, the
/// transposed copy of W and every change of layout are left out of the time, in cuSPARSE's favour.
PeerTiming time_cusparse(const LayerData& data, LayerResults& results);

/// The dense step, in full float32 or with TF32.
double time_cublas(const LayerData& data, bool tf32);

}  // namespace sievegrad::bench
