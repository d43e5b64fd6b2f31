#pragma once

// Runs one kernel call on the reference backend and on the device under test, and compares all the
// memory that either could have touched.

#include <gtest/gtest.h>
#include <sievegrad/kernels/detail/compute.h>

#include <functional>
#include <vector>

namespace sievegrad::test {

using detail::Array;
using detail::Backend;
using detail::Int;
using detail::View;

inline constexpr std::array floating_dtypes{float32, float64, float16, bfloat16};
inline constexpr std::array all_dtypes{float32, float64, float16, bfloat16, int64,
                                       int32,   int8,    uint8,   boolean};
inline constexpr std::array index_dtypes{int32, int64};
/// Below, at and beside the sizes of vectors, warps and tiles.
inline constexpr std::array<Int, 8> awkward_sizes{1, 3, 16, 17, 40, 64, 100, 257};

/// How an operand lies in memory. The last three are for inputs only.
enum class Order { RowMajor, ColumnMajor, Gapped, RepeatFirst, RepeatLast, RepeatAll };
inline constexpr std::array output_orders{Order::RowMajor, Order::ColumnMajor, Order::Gapped};
inline constexpr std::array input_orders{Order::RowMajor,    Order::ColumnMajor, Order::Gapped,
                                         Order::RepeatFirst, Order::RepeatLast,  Order::RepeatAll};

/// Which numbers fill an input.
enum class Fill {
  Whole,    ///< Small integers, whose sums and products are exact in any order.
  Real,     ///< On (-4, 4), using every bit.
  Special,  ///< NaN, infinities, both zeros, range ends and numbers of every magnitude.
};

/// A view into host memory that has poisoned margins, and that starts off alignment half the time.
struct Operand {
  Array memory;
  Int offset = 0;
  Shape shape;
  Shape strides;

  /// The view, within `copy` of the memory.
  View within(const Array& copy) const;
};

/// Poisoned throughout.
Operand output(DType dtype, const Shape& shape, Order order = Order::RowMajor);
Operand input(DType dtype, const Shape& shape, Fill fill, Order order = Order::RowMajor);
Operand numbers(DType dtype, const Shape& shape, const std::vector<double>& values);
Operand integers(const std::vector<Int>& values, DType dtype = int64);
/// Bools, of which about half are true.
Operand coin_flips(const Shape& shape);

/// On [0, limit), from a sequence that restarts with each test.
Int random_below(Int limit);
/// The elements in row-major order.
std::vector<double> values_of(const View& view);
/// The same, of an array on any device.
inline std::vector<double> numbers_of(const Array& x) {
  return values_of(detail::compute::transfer(x, cpu).view());
}

struct Tolerance {
  double ulps = 0;   ///< In the result's dtype.
  double floor = 0;  ///< Smaller results are allowed the error of one of this size.
  bool signed_zeros = false;
};
inline constexpr Tolerance same_bits{.signed_zeros = true};

using Views = std::vector<View>;
using KernelCall = std::function<void(Backend&, const Views&)>;

/// NaNs count as equal. Integer operands must match exactly. The CPU is checked on every
/// target, and must give the same bits on one thread and on several.
void expect_conforms(const std::vector<Operand>& operands, const KernelCall& call,
                     Tolerance tolerance = {});

// A call for an optional kernel goes through `compute::` unless it is the reference's turn, so that
// a device without the kernel has its fallback checked.
inline bool is_reference(const Backend& kernels) {
  return &kernels == &detail::reference_backend();
}
/// An operand on the device under test.
Array as_array(const View& view);

/// Calls `check` with the CPU kernels held to each instruction set that the processor has,
/// or once if a GPU is under test.
void for_each_target(const std::function<void()>& check);

/// Names the case in any failure within the enclosing scope.
#define TRACE_CASE(...) SCOPED_TRACE(::sievegrad::test::describe(__VA_ARGS__))

template <class... Parts>
std::string describe(const Parts&... parts) {
  const auto word = []<class Part>(const Part& part) {
    if constexpr (requires { sievegrad::to_string(part); } && !std::is_integral_v<Part>) {
      return sievegrad::to_string(part);
    } else {
      return std::to_string(static_cast<Int>(part));
    }
  };
  return ((word(parts) + " ") + ...);
}

}  // namespace sievegrad::test
