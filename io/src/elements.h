#pragma once

#include "byte_source.h"

namespace sievegrad::detail {

/// How a binary file holds its numbers.
struct StoredType {
  /// As in NumPy: 'b' for bool, 'i', 'u' or 'f'. 'h' is bfloat16.
  char kind = 'f';
  Int bytes = 4;
  bool is_big_endian = false;

  /// The dtype that holds them: their own, or a wider integer. Unset if there is none.
  std::optional<DType> dtype() const;
  bool operator==(const StoredType&) const = default;
};

StoredType stored_type_of(DType dtype);

/// A row-major array, which `what` names in errors. Nothing is allocated unless the source can hold
/// it.
Tensor read_elements(ByteSource& source, const StoredType& type, const Shape& shape,
                     std::string_view what);

/// The memory of a contiguous CPU tensor.
std::string_view bytes_of(const Tensor& x);

}  // namespace sievegrad::detail
