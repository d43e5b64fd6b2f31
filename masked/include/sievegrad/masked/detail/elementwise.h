#pragma once

#include <sievegrad/masked/detail/masks.h>

namespace sievegrad::detail {

using Operands = std::vector<Operand>;

/// Applies an elementwise function to operands of which some are masked. The result is present
/// where all operands are, and has the layout of a masked sparse operand, if there is one. `plain`
/// gets numbers, and strided tensors that broadcast: the present rows, or all the values with 1
/// wherever the result is absent.
Tensor map_present(const Operands& operands, const std::function<Tensor(const Operands&)>& plain);

/// `where` under masks. The result is present where the condition and the side that it picks are.
Tensor pick_present(const Tensor& condition, const Operand& a, const Operand& b, DType dtype);

}  // namespace sievegrad::detail
