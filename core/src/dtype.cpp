#include <sievegrad/core/dtype.h>

#include <algorithm>

namespace sievegrad {

DType promote_types(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (low == uint8 && high == int8) return int32;  // There is no int16.
  if (low == float16 && high == bfloat16) return float32;
  return high;
}

std::string to_string(DType dtype) { return std::string(detail::info_of(dtype).name); }

}  // namespace sievegrad
