#pragma once

#include <sievegrad/masked/detail/masks.h>

namespace sievegrad::detail {

using Operands = std::vector<Operand>;

/// An elementwise function of operands of which some are masked, present where they all are.
/// `plain` gets numbers, and strided tensors of one shape that hold 1 wherever the result is
/// absent. The result has the layout of a masked sparse operand, if there is one.
Tensor map_present(const Operands& operands, const std::function<Tensor(const Operands&)>& plain);
Tensor map_present(const Tensor& x, const std::function<Tensor(const Tensor&)>& plain);

/// `where`, present where the condition and the side that it picks are.
Tensor pick_present(const Tensor& condition, const Operand& a, const Operand& b, DType dtype);

}  // namespace sievegrad::detail
