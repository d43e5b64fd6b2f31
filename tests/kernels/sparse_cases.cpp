#include "sparse_cases.h"

#include <cmath>

#include "support/test_device.h"

namespace sievegrad::test {
namespace {

enum Slot { Offsets, Indices, Values, Bias, X, Dy, FirstOutput };

void check_orientation(const TestPattern& pattern, const SparseCase& setup, bool transposed) {
  const Int stored = std::ssize(pattern.indices);
  const Shape x_shape{transposed ? pattern.rows : pattern.columns, setup.width};
  const Shape y_shape{transposed ? pattern.columns : pattern.rows, setup.width};
  const Fill fill = setup.fill == Fill::Special ? Fill::Whole : setup.fill;
  std::vector<Operand> operands{integers(pattern.offsets, setup.index_dtype),
                                integers(pattern.indices, setup.index_dtype),
                                input(setup.dtype, stored, fill),
                                input(setup.dtype, y_shape[0], fill),
                                dense_input(setup, x_shape),
                                dense_input(setup, y_shape)};
  for (int call = 0; call < setup.calls; ++call) {
    operands.insert(operands.end(), {output(setup.dtype, y_shape, setup.output_order),
                                     output(setup.dtype, stored), output(setup.dtype, stored),
                                     output(setup.dtype, x_shape, setup.output_order)});
  }
  const auto products = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const detail::CompressedRows rows = pattern.compressed(v[Offsets], v[Indices], plans);
    const detail::SparseMatrix matrix{rows, v[Values].data, transposed};
    for (int call = 0; call < setup.calls; ++call) {
      const View* out = &v[FirstOutput + 4 * call];
      // The CPU plans a narrow product only after a dozen.
      const bool repeats = call > 0 && !is_reference(kernels) && test_device() == cpu;
      const Int fewest_vectors = std::max<Int>(setup.width / 16, 1);
      for (Int done = 0; repeats && out[0].numel() > 0 && done < 12; done += fewest_vectors) {
        kernels.spmm(matrix, v[X], nullptr, out[0]);
      }
      if (out[0].numel() > 0)
        kernels.spmm(matrix, v[X], call == 0 ? nullptr : v[Bias].data, out[0]);
      if (stored == 0) continue;
      kernels.sddmm(rows, v[transposed ? X : Dy], v[transposed ? Dy : X], out[1]);
      if (setup.width > 0) kernels.spmm_backward(matrix, v[X], v[Dy], out[2], out[3]);
    }
  };
  expect_conforms(operands, products, {.ulps = fill == Fill::Real ? 16.0 : 0.0, .floor = 50});
}

}  // namespace

Operand dense_input(const SparseCase& setup, const Shape& shape) {
  if (setup.fill != Fill::Special) return input(setup.dtype, shape, setup.fill, setup.input_order);
  Operand operand = input(setup.dtype, shape, Fill::Whole, setup.input_order);
  const View whole = operand.within(operand.memory);
  for (Int row = 0; row < shape[0]; row += 1 + shape[0] / 3) {
    const Int at = row * whole.strides[0] + random_below(shape[1]) * whole.strides[1];
    detail::reference_backend().fill(
        row == 0 ? NAN : INFINITY,
        {whole.as<char>() + at * element_size(setup.dtype), setup.dtype});
  }
  return operand;
}

TestPattern pattern_of_lengths(const std::vector<Int>& lengths, Int columns) {
  TestPattern pattern{.rows = std::ssize(lengths), .columns = columns};
  for (const Int length : lengths) {
    const Int first = random_below(columns - length + 1);
    for (Int k = 0; k < length; ++k) pattern.indices.push_back(first + k);
    pattern.offsets.push_back(std::ssize(pattern.indices));
  }
  return pattern;
}

TestPattern random_pattern(Int rows, Int columns, const std::vector<Int>& per_mille) {
  TestPattern pattern{.rows = rows, .columns = columns};
  for (Int row = 0; row < rows; ++row) {
    const Int chance = per_mille[row % per_mille.size()];
    for (Int column = 0; chance > 0 && column < columns; ++column) {
      if (random_below(1000) < chance) pattern.indices.push_back(column);
    }
    pattern.offsets.push_back(std::ssize(pattern.indices));
  }
  return pattern;
}

void expect_products_conform(const TestPattern& pattern, const SparseCase& setup) {
  for (const bool transposed : {false, true}) {
    TRACE_CASE(Shape{pattern.rows, pattern.columns}, setup.dtype, setup.index_dtype, setup.width,
               setup.input_order, setup.output_order, transposed);
    check_orientation(pattern, setup, transposed);
  }
}

}  // namespace sievegrad::test
