#pragma once

#include <sievegrad/ops/dtypes.h>

#include <optional>

namespace sievegrad::detail {

/// Fixes this thread's default dtype while it lives, whatever the program or other threads set.
class FixedDefaultDType {
 public:
  explicit FixedDefaultDType(DType dtype);
  FixedDefaultDType(const FixedDefaultDType&) = delete;
  FixedDefaultDType& operator=(const FixedDefaultDType&) = delete;
  ~FixedDefaultDType();

 private:
  std::optional<DType> outer_;
};

/// The dtype of a real function of numbers of `dtype`.
inline DType floating_result(DType dtype) {
  return is_floating_point(dtype) ? dtype : get_default_dtype();
}

}  // namespace sievegrad::detail
