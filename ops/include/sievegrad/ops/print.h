#pragma once

// Printing tensors and their properties.

#include <sievegrad/core/tensor.h>

#include <iosfwd>
#include <string>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The values, shape, dtype and, for a sparse tensor, layout, stored count and indices.
/// Long dimensions show their two ends.
std::string to_string(const Tensor& x);

/// These write what `to_string` gives.
std::ostream& operator<<(std::ostream& stream, const Tensor& x);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);
std::ostream& operator<<(std::ostream& stream, DType dtype);
std::ostream& operator<<(std::ostream& stream, Layout layout);
std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace sievegrad
#pragma GCC visibility pop
