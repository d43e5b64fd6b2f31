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

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::UInt8: return "uint8";
    case DType::Int8: return "int8";
    case DType::Int32: return "int32";
    case DType::Int64: return "int64";
    case DType::Float16: return "float16";
    case DType::BFloat16: return "bfloat16";
    case DType::Float32: return "float32";
    case DType::Float64: return "float64";
  }
  return "unknown";
}

}  // namespace sievegrad
