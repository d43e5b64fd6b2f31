#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/pattern/detail/keys.h>

#include <cmath>

#include "new_leaves.h"
#include "promotion.h"

namespace sievegrad {
namespace {

using namespace detail;

Tensor constant(const Shape& shape, Scalar value, DType natural, const TensorOptions& options) {
  return create(options, natural, [&](DType dtype, Device device) {
    check_fits(value, dtype);
    return compute::full(shape, value, dtype, device);
  });
}

template <class T>
Array upload_as(const Literal& data, Device device) {
  std::vector<T> numbers;
  numbers.reserve(data.numbers().size());
  for (const Scalar number : data.numbers()) numbers.push_back(number.to<T>());
  return compute::from_host(numbers.data(), data.shape(), dtype_of<T>, device);
}

Int count_steps(Scalar start, Scalar end, Scalar step, bool whole) {
  // long double holds every int64 exactly; floating bounds round as users' own arithmetic does.
  const long double steps =
      whole ? (end.to<long double>() - start.to<long double>()) / step.to<long double>()
            : (end.to_double() - start.to_double()) / step.to_double();
  if (!(steps >= 0 && steps < 0x1p62L)) {
    fail<ValueError>("steps of {} do not lead from {} to {}.", step.to_double(), start.to_double(),
                     end.to_double());
  }
  return static_cast<Int>(std::ceil(steps));
}

/// Equally spaced numbers in float64. Each is a step from the nearer end, so both ends are exact.
Array spaced(double start, double end, Int steps, Device device) {
  if (steps < 0) fail<ValueError>("steps is {}, but must be at least 0.", steps);
  const Array counts = compute::cast(compute::iota(steps, device), float64);
  const auto last = static_cast<double>(steps - 1);
  const double step = steps > 1 ? (end - start) / last : 0;
  return compute::where(compute::compare(CompareOp::Less, counts, std::max<Int>(steps / 2, 1)),
                        start + counts * step, end - (last - counts) * step);
}

Prediction steps_shape(ShapeQuery& query) { return known(query.step.sizes("steps")); }

Prediction range_shape(ShapeQuery& query) {
  const program::Step& step = query.step;
  const bool counts_from_zero = step.sizes("start").empty() && step.number("start") == 0 &&
                                step.sizes("step").empty() && step.number("step") == 1;
  return counts_from_zero ? known(step.sizes("end")) : Prediction();
}

}  // namespace

Literal::Literal(std::initializer_list<Literal> items) {
  if (items.size() > 0) shape_ = items.begin()->shape_;
  for (const Literal& item : items) {
    if (item.shape_ != shape_) {
      fail<ShapeError>("tensor: the braces hold items of shapes {} and {}, which must be equal.",
                       shape_, item.shape_);
    }
    numbers_.insert(numbers_.end(), item.numbers_.begin(), item.numbers_.end());
  }
  shape_.insert(0, static_cast<Int>(items.size()));
}

Tensor tensor(const Literal& data, const TensorOptions& options) {
  if (active_tracer() != nullptr) return traced_constant([&] { return tensor(data, options); });
  DType natural = data.numbers().empty() ? get_default_dtype() : boolean;
  for (const Scalar number : data.numbers())
    natural = promote_types(natural, default_dtype(number));
  const ErrorScope scope("tensor");
  return create(options, natural, [&](DType dtype, Device device) {
    for (const Scalar number : data.numbers()) check_fits(number, dtype);
    const bool is_integer = dtype != boolean && !is_floating_point(dtype);
    return is_floating_point(natural) && !is_integer ? upload_as<double>(data, device)
                                                     : upload_as<Int>(data, device);
  });
}

Tensor from_host(const void* data, const Shape& shape, DType dtype, const TensorOptions& options) {
  if (active_tracer() != nullptr)
    return traced_constant([&] { return from_host(data, shape, dtype, options); });
  const ErrorScope scope("from_host");
  return create(options, dtype, [&](DType wanted, Device device) {
    if (data == nullptr && checked_numel(shape) > 0) {
      fail<ValueError>("the data is a null pointer, but the shape is {}.", shape);
    }
    Array values = compute::from_host(data, shape, dtype, device);
    check_fits(values, wanted);
    return values;
  });
}

const Operation empty_op(empty, "empty(size, *, dtype=None, device=None, requires_grad=False)",
                         "An uninitialised tensor.", shapes::given, in::Top);
Tensor empty(const Shape& shape, const TensorOptions& options) {
  return empty_op.call(shape, options, [&] {
    return create(options, get_default_dtype(),
                  [&](DType dtype, Device device) { return compute::empty(shape, dtype, device); });
  });
}

const Operation zeros_op(zeros, "zeros(size, *, dtype=None, device=None, requires_grad=False)",
                         "A tensor of zeros.", shapes::given, in::Top);
Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return zeros_op.call(shape, options,
                       [&] { return constant(shape, 0, get_default_dtype(), options); });
}

const Operation ones_op(ones, "ones(*size, dtype=None, device=None, requires_grad=False)",
                        "A tensor of ones.", shapes::given, in::Top);
Tensor ones(const Shape& shape, const TensorOptions& options) {
  return ones_op.call(shape, options,
                      [&] { return constant(shape, 1, get_default_dtype(), options); });
}

const Operation full_op(full,
                        "full(size, fill_value, *, dtype=None, device=None, requires_grad=False)",
                        "A tensor of one value.", shapes::given, in::Top);
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return full_op.call(shape, value, options,
                      [&] { return constant(shape, value, default_dtype(value), options); });
}

const Operation eye_op(eye, "eye(n, *, dtype=None, device=None, requires_grad=False)",
                       "The identity matrix.", in::Top);
Tensor eye(std::int64_t size, const TensorOptions& options) {
  return eye_op.call(size, options, [&] {
    return create(options, get_default_dtype(), [&](DType dtype, Device device) {
      Array out = compute::zeros({size, size}, dtype, device);
      compute::fill_into(1, out.restrided(size, size + 1));
      return out;
    });
  });
}

const Operation arange_op(
    static_cast<Tensor (*)(Scalar, Scalar, Scalar, const TensorOptions&)>(arange),
    "arange(start, end, step=1, *, dtype=None, device=None, requires_grad=False)",
    "start, start + step, ... short of end.", range_shape, in::Top);
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  return arange_op.call(start, end, step, options, [&] {
    const bool whole =
        start.dtype() != float64 && end.dtype() != float64 && step.dtype() != float64;
    return create(options, whole ? int64 : get_default_dtype(), [&](DType dtype, Device device) {
      const bool is_integer = !is_floating_point(dtype);
      if (is_integer && !(fits(start, int64) && fits(step, int64))) {
        fail<ValueError>("{} needs a whole start and step, not {} and {}. Use a floating dtype.",
                         dtype, start.to_double(), step.to_double());
      }
      const Int count = count_steps(start, end, step, whole || is_integer);
      if (count > 0) {
        const long double last = start.to<long double>() + (count - 1) * step.to<long double>();
        for (const long double number : {start.to<long double>(), last}) {
          if (is_integer && std::abs(number) < 0x1p63L) {
            check_holds_exactly(static_cast<Int>(number), dtype);
          } else {
            check_fits(number, dtype);
          }
        }
      }
      const Array counts =
          compute::cast(compute::iota(count, device), whole || is_integer ? int64 : float64);
      return compute::binary(BinaryOp::Add, compute::binary(BinaryOp::Mul, counts, step), start);
    });
  });
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }

const Operation linspace_op(
    linspace, "linspace(start, end, steps, *, dtype=None, device=None, requires_grad=False)",
    "steps equally spaced numbers from start to end. An integer dtype truncates them.", steps_shape,
    in::Top);
Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options) {
  return linspace_op.call(start, end, steps, options, [&] {
    return create(options, get_default_dtype(), [&](DType dtype, Device device) {
      check_fits(start, dtype);
      check_fits(end, dtype);
      return spaced(start, end, steps, device);
    });
  });
}

const Operation logspace_op(
    logspace,
    "logspace(start, end, steps, base=10.0, *, dtype=None, device=None, requires_grad=False)",
    "base^linspace(start, end, steps).", steps_shape, in::Top);
Tensor logspace(double start, double end, std::int64_t steps, double base,
                const TensorOptions& options) {
  return logspace_op.call(start, end, steps, base, options, [&] {
    return create(options, get_default_dtype(), [&](DType /*dtype*/, Device device) {
      return compute::binary(BinaryOp::Pow, base, spaced(start, end, steps, device));
    });
  });
}

const Operation empty_like_op(empty_like,
                              "empty_like(input, *, dtype=None, device=None, requires_grad=False)",
                              "Uninitialised values on the pattern of input.", shapes::on_pattern,
                              in::Top);
Tensor empty_like(const Tensor& like, const TensorOptions& options) {
  return empty_like_op.call(like, options, [&] { return create_like(like, options, empty); });
}

const Operation zeros_like_op(zeros_like,
                              "zeros_like(input, *, dtype=None, device=None, requires_grad=False)",
                              "Zeros on the pattern of input.", shapes::on_pattern, in::Top);
Tensor zeros_like(const Tensor& like, const TensorOptions& options) {
  return zeros_like_op.call(like, options, [&] { return create_like(like, options, zeros); });
}

const Operation ones_like_op(ones_like,
                             "ones_like(input, *, dtype=None, device=None, requires_grad=False)",
                             "Ones on the pattern of input.", shapes::on_pattern, in::Top);
Tensor ones_like(const Tensor& like, const TensorOptions& options) {
  return ones_like_op.call(like, options, [&] { return create_like(like, options, ones); });
}

const Operation full_like_op(
    full_like, "full_like(input, fill_value, *, dtype=None, device=None, requires_grad=False)",
    "One value on the pattern of input.", shapes::on_pattern, in::Top);
Tensor full_like(const Tensor& like, Scalar value, const TensorOptions& options) {
  return full_like_op.call(like, value, options, [&] {
    return create_like(like, options, [&](const Shape& shape, const TensorOptions& set) {
      return full(shape, value, set);
    });
  });
}

}  // namespace sievegrad
