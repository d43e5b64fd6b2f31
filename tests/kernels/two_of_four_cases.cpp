#include "two_of_four_cases.h"

#include "support/test_device.h"

namespace sievegrad::test {
namespace {

using detail::TwoOfFourKernel;

Operand random_positions(Int rows, Int columns, bool one_of_two) {
  constexpr std::array<Int, 6> codes{0x8, 0xc, 0x9, 0xd, 0x4, 0xe};  // The first four are 1:2.
  const Int pitch = (columns + 7) / 8;
  std::vector<Int> bytes(rows * pitch);
  for (Int i = 0; i < rows; ++i) {
    for (Int g = 0; g < columns / 4; ++g)
      bytes[i * pitch + g / 2] |= codes[random_below(one_of_two ? 4 : 6)] << g % 2 * 4;
  }
  return integers(bytes, uint8);
}

/// `call` gets the pattern, whose positions are the first operand, if the backend supports it.
void expect_supported_call_conforms(
    const TwoOfFourCase& setup, TwoOfFourKernel which, const std::vector<Operand>& operands,
    const std::function<void(Backend&, const detail::TwoOfFour&, const Views&)>& call) {
  Array expected;  // Of the reference, which runs first.
  const auto kernel = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const detail::TwoOfFour pattern{setup.rows, setup.columns, v[0].as<std::uint8_t>(), &plans};
    if (kernels.supports(detail::TwoOfFourProblem{which, pattern, setup.dtype})) {
      call(kernels, pattern, v);
    } else {
      EXPECT_TRUE(setup.dtype == int8 || !test_device().is_cpu());
      kernels.copy(detail::compute::transfer(expected, test_device()).view(), v.back());
    }
    if (is_reference(kernels))
      expected = detail::compute::clone(detail::compute::borrow(v.back(), cpu, {}));
  };
  const bool rounds =
      setup.fill == Fill::Real || (setup.dtype == int8 && setup.result_dtype == float32);
  // Partial sums reach about 50, and a scale is at most 3.
  expect_conforms(operands, kernel, {.ulps = rounds ? 16.0 : 0.0, .floor = 150});
}

}  // namespace

void expect_two_of_four_conforms(const TwoOfFourCase& setup) {
  TRACE_CASE(Shape{setup.rows, setup.columns, setup.width}, setup.dtype, setup.result_dtype,
             setup.input_order, setup.output_order);
  const Operand positions = random_positions(setup.rows, setup.columns, setup.one_of_two);
  const Int stored = setup.rows * setup.columns / 2;
  const auto dense = [&](Int rows) {
    return input(setup.dtype, {rows, setup.width}, setup.fill, setup.input_order);
  };
  for (const bool transposed : {false, true}) {
    const Int height = transposed ? setup.columns : setup.rows;
    const bool scales = random_below(2) == 0;
    const bool shifts = random_below(2) == 0;
    TRACE_CASE(transposed, scales, shifts);
    expect_supported_call_conforms(
        setup, transposed ? TwoOfFourKernel::TransposedSpmm : TwoOfFourKernel::Spmm,
        {positions, input(setup.dtype, stored, setup.fill),
         dense(transposed ? setup.rows : setup.columns),
         input(setup.result_dtype, {2, height}, Fill::Whole),
         output(setup.result_dtype, {height, setup.width}, setup.output_order)},
        [&](Backend& kernels, const detail::TwoOfFour& pattern, const Views& v) {
          const char* bias = v[3].as<char>() + height * element_size(setup.result_dtype);
          kernels.two_of_four_spmm({pattern, v[1].data, transposed, v[2], v[4],
                                    scales ? v[3].data : nullptr, shifts ? bias : nullptr});
        });
  }
  if (setup.dtype == int8) return;
  expect_supported_call_conforms(
      setup, TwoOfFourKernel::Sddmm,
      {positions, dense(setup.rows), dense(setup.columns), output(setup.dtype, stored)},
      [](Backend& kernels, const detail::TwoOfFour& pattern, const Views& v) {
        kernels.two_of_four_sddmm(pattern, v[1], v[2], v[3]);
      });
}

}  // namespace sievegrad::test
