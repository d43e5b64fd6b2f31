#pragma once

#include "conformance.h"

namespace sievegrad::test {

struct TwoOfFourCase {
  Int rows = 0;
  Int columns = 0;
  Int width = 0;
  DType dtype = float32;
  DType result_dtype = dtype;
  Order input_order = Order::RowMajor;
  Order output_order = Order::RowMajor;
  Fill fill = Fill::Whole;
  bool one_of_two = false;
};

/// Checks the product in both orientations, bare and with alpha and bias, and the sampled product,
/// on a random pattern. The reference stands in for a call that the backend declines.
void expect_two_of_four_conforms(const TwoOfFourCase& setup);

}  // namespace sievegrad::test
