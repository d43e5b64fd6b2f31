#pragma once

// The tensors that a sample stands for.

#include <gtest/gtest.h>

#include "op_case.h"

namespace sievegrad::test {

using InputCheck = std::function<void(const Tensors&, PlainIn)>;

Tensor strided_tensor(const naive::Plain& x, DType dtype);

/// Calls `check` with the sparse inputs in each layout, with and without dense dimensions: all
/// alike, and mixed. Another `seed` gives other values and patterns of the same types.
void for_each_layout(const Sample& sample, DType dtype, const InputCheck& check, unsigned seed = 7);

/// Hides every `period`th stored entry.
Tensors with_gaps(Tensors inputs, std::int64_t period);

/// The result, and the gradients that reach the inputs.
Tensors result_and_gradients(const std::function<Tensors(In)>& function, const Tensors& inputs);

OpCases all_cases();
OpCases differentiable_cases();
std::string case_name(const testing::TestParamInfo<OpCase>& info);
std::ostream& operator<<(std::ostream& stream, const OpCase& op);

}  // namespace sievegrad::test
