#include "conformance.h"

#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/runtime.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "../../kernels/cpu/simd/targets.h"
#include "support/test_device.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
using Limits = std::numeric_limits<double>;

constexpr Int margin = 64;
/// True as a bool, and an ordinary number in every other dtype.
constexpr int poison = 101;

std::mt19937_64& generator() {
  static std::mt19937_64 engine;
  static const testing::TestInfo* owner = nullptr;
  const testing::TestInfo* current = testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(owner, current) != current) engine.seed(1);
  return engine;
}

double special_number() {
  static const std::vector<double> edges{0,
                                         1,
                                         2,
                                         0.5,
                                         1.5,
                                         2.5,
                                         3,
                                         127,
                                         128,
                                         255,
                                         256,
                                         65504,
                                         87.3,
                                         88.7,
                                         88.8,
                                         103.9,
                                         104,
                                         709.7,
                                         709.9,
                                         745.1,
                                         746,
                                         0x1p31,
                                         0x1p53,
                                         0x1p63,
                                         1e-40,
                                         1e-310,
                                         1.2e-38,
                                         3.4e38,
                                         1.7e308,
                                         Limits::infinity(),
                                         Limits::quiet_NaN()};
  const double sign = random_below(2) == 0 ? 1 : -1;
  if (random_below(2) == 0) return sign * edges[random_below(std::ssize(edges))];
  return sign * std::exp2(std::uniform_real_distribution<double>(-14, 8)(generator()));
}

double draw(Fill fill) {
  if (fill == Fill::Whole) return static_cast<double>(random_below(7) - 3);
  if (fill == Fill::Special) return special_number();
  return std::uniform_real_distribution<double>(-4, 4)(generator());
}

Shape strides_for(Shape shape, Order order) {
  const Int rank = shape.size();
  if (order == Order::ColumnMajor) std::reverse(shape.begin(), shape.end());
  if (order == Order::Gapped) shape.push_back(2);
  if (order == Order::Gapped && rank > 0) ++shape[rank - 1];
  Shape strides = detail::contiguous_strides(shape);
  if (order == Order::ColumnMajor) std::reverse(strides.begin(), strides.end());
  if (order == Order::Gapped) strides.erase(rank);
  for (Int d = 0; d < rank; ++d) {
    if (order == Order::RepeatAll || (order == Order::RepeatFirst && d == 0) ||
        (order == Order::RepeatLast && d == rank - 1)) {
      strides[d] = 0;
    }
  }
  return strides;
}

template <class T>
void write(const std::vector<T>& values, const Operand& operand) {
  if (values.empty()) return;
  const View source{const_cast<T*>(values.data()), dtype_of<T>, operand.shape,
                    detail::contiguous_strides(operand.shape)};
  detail::reference_backend().copy(source, operand.within(operand.memory));
}

struct Precision {
  double epsilon;
  double smallest_normal;
};

Precision precision_of(DType dtype) {
  if (dtype == float64) return {0x1p-52, 0x1p-1022};
  if (dtype == float16) return {0x1p-10, 0x1p-14};
  return {dtype == float32 ? 0x1p-23 : 0x1p-7, 0x1p-126};
}

bool close(double actual, double expected, DType dtype, Tolerance tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (actual == expected) {
    return !tolerance.signed_zeros || std::signbit(actual) == std::signbit(expected);
  }
  if (std::isinf(expected)) return false;
  const Precision precision = precision_of(dtype);
  // Half types are computed in float32, so only their last rounding may differ.
  const double ulps = element_size(dtype) == 2 ? std::min(tolerance.ulps, 1.0) : tolerance.ulps;
  const double size = std::max({std::fabs(expected), tolerance.floor, precision.smallest_normal});
  return std::fabs(actual - expected) <= ulps * precision.epsilon * size;
}

void expect_close(const Array& actual, const Array& expected, Int offset, Tolerance tolerance) {
  const DType dtype = actual.dtype();
  const Int bytes = actual.numel() * element_size(dtype);
  if (std::memcmp(actual.view().data, expected.view().data, bytes) == 0) return;
  const std::vector<double> got = values_of(actual.view());
  const std::vector<double> wanted = values_of(expected.view());
  for (Int i = 0; i < actual.numel(); ++i) {
    if (close(got[i], wanted[i], dtype, is_floating_point(dtype) ? tolerance : same_bits)) continue;
    FAIL() << "element " << i - offset << " in memory is " << got[i] << ", not " << wanted[i];
  }
  EXPECT_TRUE(is_floating_point(dtype)) << "integers differ in their low bits";
}

/// The operands' memory after the call, on the host.
std::vector<Array> run(const std::vector<Operand>& operands, const KernelCall& call,
                       Backend& kernels, Device device) {
  std::vector<Array> copies;
  Views views;
  for (const Operand& operand : operands) {
    const View& memory = operand.memory.view();
    copies.push_back(compute::from_host(memory.data, memory.shape, memory.dtype, device));
    views.push_back(operand.within(copies.back()));
  }
  call(kernels, views);
  for (Array& copy : copies) copy = compute::transfer(copy, cpu);
  return copies;
}

}  // namespace

Int random_below(Int limit) { return static_cast<Int>(generator()() % limit); }

View Operand::within(const Array& copy) const {
  return {copy.view().as<char>() + offset * element_size(copy.dtype()), copy.dtype(), shape,
          strides};
}

Operand output(DType dtype, const Shape& shape, Order order) {
  const Shape strides = strides_for(shape, order);
  const Int offset = margin + (random_below(2) == 0 ? 0 : 1 + random_below(3));
  const Int size = offset + detail::extent({nullptr, dtype, shape, strides}) + margin;
  const Array memory = compute::empty(size, dtype, cpu);
  detail::reference_backend().fill(poison, memory.view());
  return {memory, offset, shape, strides};
}

Operand input(DType dtype, const Shape& shape, Fill fill, Order order) {
  Operand operand = output(dtype, shape, order);
  std::vector<double> values(detail::checked_numel(shape));
  for (double& value : values) value = draw(fill);
  write(values, operand);
  return operand;
}

Operand numbers(DType dtype, const Shape& shape, const std::vector<double>& values) {
  Operand operand = output(dtype, shape);
  write(values, operand);
  return operand;
}

Operand integers(const std::vector<Int>& values, DType dtype) {
  Operand operand = output(dtype, std::ssize(values));
  write(values, operand);
  return operand;
}

Operand coin_flips(const Shape& shape) {
  std::vector<double> flips(detail::checked_numel(shape));
  for (double& flip : flips) flip = static_cast<double>(random_below(2));
  return numbers(boolean, shape, flips);
}

Array as_array(const View& view) { return compute::borrow(view, test_device(), nullptr); }

std::vector<double> values_of(const View& view) {
  std::vector<double> values(view.numel());
  if (values.empty()) return values;
  detail::reference_backend().copy(
      view, {values.data(), float64, view.shape, detail::contiguous_strides(view.shape)});
  return values;
}

void expect_conforms(const std::vector<Operand>& operands, const KernelCall& call,
                     Tolerance tolerance) {
  const auto compare = [&](const std::vector<Array>& actual, const std::vector<Array>& expected,
                           Tolerance allowed) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      SCOPED_TRACE("operand " + std::to_string(i));
      expect_close(actual[i], expected[i], operands[i].offset, allowed);
    }
  };
  const std::vector<Array> expected = run(operands, call, detail::reference_backend(), cpu);
  const Device device = test_device();
  const auto results = [&] { return run(operands, call, detail::backend(device), device); };
  if (!device.is_cpu()) return compare(results(), expected, tolerance);

  const int usual_threads = get_num_threads();
  for_each_target([&] {
    set_num_threads(1);
    const std::vector<Array> serial = results();
    compare(serial, expected, tolerance);
    SCOPED_TRACE("three threads against one");
    set_num_threads(3);
    compare(results(), serial, same_bits);
  });
  set_num_threads(usual_threads);
}

void for_each_target(const std::function<void()>& check) {
  if (!test_device().is_cpu()) return check();
  const std::string usual = simd_target();
  for (const std::string& target : detail::tuned::supported_targets()) {
    SCOPED_TRACE(target);
    detail::tuned::cap_target(target);
    check();
  }
  detail::tuned::cap_target(usual);
}

}  // namespace sievegrad::test
