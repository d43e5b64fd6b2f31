#pragma once

// New strided tensors, from numbers, from memory or at random.
//
// A number that the dtype cannot hold is refused: a fraction for an integer dtype, or one outside
// the range of any. `Tensor::to` is the conversion that truncates and wraps.

#include <sievegrad/core/tensor.h>
#include <sievegrad/ops/dtypes.h>

#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The options of the functions that make a tensor.
struct TensorOptions {
  /// Unset: the default dtype, or what the given data or tensor suggests.
  std::optional<DType> dtype{};
  /// Unset: the CPU, or the given tensor's device.
  std::optional<Device> device{};
  bool requires_grad = false;
};

/// A number, or nested braces of numbers: `{{1, 2}, {3, 4}}`.
class Literal {
 public:
  /// Numbers and braced lists convert implicitly.
  Literal(Scalar number) : numbers_{number} {}
  Literal(std::integral auto number) : Literal(Scalar(number)) {}
  Literal(std::floating_point auto number) : Literal(Scalar(number)) {}
  Literal(std::initializer_list<Literal> items);

  /// The shape of the nesting, and the numbers in row-major order.
  const Shape& shape() const { return shape_; }
  const std::vector<Scalar>& numbers() const { return numbers_; }

 private:
  Shape shape_;
  std::vector<Scalar> numbers_;
};

/// A tensor of these numbers. It has the default dtype if any is floating, else int64, or bool.
Tensor tensor(const Literal& data, const TensorOptions& options = {});

/// A copy of the row-major elements of `dtype` at `data`, in the host's memory.
Tensor from_host(const void* data, const Shape& shape, DType dtype,
                 const TensorOptions& options = {});

/// A copy of a vector, in its own dtype unless the options name another.
template <class T>
Tensor tensor(const std::vector<T>& data, const TensorOptions& options = {}) {
  return from_host(data.data(), static_cast<std::int64_t>(data.size()), dtype_of<T>, options);
}

/// The options of `from_blob`.
struct BlobOptions {
  /// In elements, and not negative. Unset: row-major.
  std::optional<Shape> strides{};
  /// Released when the last view of the memory is gone. Without it the memory must outlive them.
  std::shared_ptr<void> owner{};
  Device device{};
};

/// A tensor on the caller's own memory, which is shared and not copied.
Tensor from_blob(void* data, const Shape& shape, DType dtype, const BlobOptions& options = {});

/// A tensor with uninitialised values.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
/// A tensor that is filled with 0, 1 or `value`.
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
/// The identity matrix.
Tensor eye(std::int64_t size, const TensorOptions& options = {});
/// start, start + step, ... short of `end`. int64 if all three are integers. An integer dtype needs
/// a whole start and step.
Tensor arange(Scalar start, Scalar end, Scalar step = 1, const TensorOptions& options = {});
Tensor arange(Scalar end, const TensorOptions& options = {});
/// `steps` equally spaced numbers from `start` to `end`. An integer dtype truncates them.
Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options = {});
/// `base` to the power of each of those.
Tensor logspace(double start, double end, std::int64_t steps, double base = 10,
                const TensorOptions& options = {});

/// Uniform on [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform integers on [low, high); int64 by default.
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options = {});
/// The numbers below `count` in random order; int64 by default.
Tensor randperm(std::int64_t count, const TensorOptions& options = {});

/// These have the shape, dtype, device and pattern of `like`. Only stored entries are set.
Tensor empty_like(const Tensor& like, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& like, const TensorOptions& options = {});
Tensor ones_like(const Tensor& like, const TensorOptions& options = {});
Tensor full_like(const Tensor& like, Scalar value, const TensorOptions& options = {});
Tensor rand_like(const Tensor& like, const TensorOptions& options = {});
Tensor randn_like(const Tensor& like, const TensorOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
