#pragma once

#include "conformance.h"

namespace sievegrad::test {

struct TestPattern {
  Int rows = 0;
  Int columns = 0;
  std::vector<Int> offsets{0};
  std::vector<Int> indices{};

  /// The pattern as kernels see it, given where its two arrays lie on the device.
  detail::CompressedRows compressed(const View& its_offsets, const View& its_indices,
                                    const detail::PlanCache& plans) const {
    return {rows,  columns, offsets.back(), its_offsets.dtype, its_offsets.data, its_indices.data,
            &plans};
  }
};

/// Rows with these lengths, each on adjacent columns.
TestPattern pattern_of_lengths(const std::vector<Int>& lengths, Int columns);

/// Row i stores each column with a chance of `per_mille[i % per_mille.size()]` in a thousand.
TestPattern random_pattern(Int rows, Int columns, const std::vector<Int>& per_mille);

struct SparseCase {
  DType dtype = float32;
  DType index_dtype = int32;
  Int width = 1;
  Order input_order = Order::RowMajor;
  Order output_order = Order::RowMajor;
  Fill fill = Fill::Whole;
  /// Calls on one plan cache, so that a backend which plans for reused patterns does so.
  int calls = 2;
};

/// Special stands for whole numbers with a few NaNs and infinities, which no order of sums changes.
Operand dense_input(const SparseCase& setup, const Shape& shape);

/// Checks spmm, sddmm and spmm_backward, on the matrix and on its transpose.
void expect_products_conform(const TestPattern& pattern, const SparseCase& setup);

}  // namespace sievegrad::test
