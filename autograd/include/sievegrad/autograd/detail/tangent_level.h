#pragma once

#include <sievegrad/autograd/detail/tangents.h>

namespace sievegrad::detail {

/// Carries derivatives along one direction, or along a batch of them. A tangent has its array's
/// dtype and shape, followed by the dimensions `batch`, of which there is one at most.
class TangentLevel final : public Level {
 public:
  explicit TangentLevel(const LevelOptions& options, const Shape& batch = {})
      : Level(options), batch_(batch) {}

  Arrays push(const Application& call, Arrays tangents) override;

 private:
  Shape batch_;
};

}  // namespace sievegrad::detail
