#include "promotion.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/sparse/detail/conversions.h>

namespace sievegrad::detail {
namespace {

int kind_of(DType dtype) { return dtype == boolean ? 0 : is_floating_point(dtype) ? 2 : 1; }

int weight_of(const Operand& x) { return x.is_number() ? 0 : x.tensor().dim() == 0 ? 1 : 2; }

DType own_dtype(const Operand& x) {
  return x.is_number() ? default_dtype(x.number()) : x.tensor().dtype();
}

}  // namespace

DType default_dtype(Scalar number) {
  return number.dtype() == float64 ? get_default_dtype() : number.dtype();
}

DType comparison_type(DType a, DType b) {
  const auto is_wide_integer = [](DType dtype) { return dtype == int32 || dtype == int64; };
  const DType both = promote_types(a, b);
  return is_floating_point(both) && (is_wide_integer(a) || is_wide_integer(b)) ? float64 : both;
}

Operand promoted(const Operand& x, DType dtype) {
  if (x.is_number()) return x;
  if (kind_of(dtype) == 1 && promote_types(x.tensor().dtype(), dtype) != dtype) {
    check_fits(filled(x.tensor()), dtype);
  }
  return x.tensor().to(dtype);
}

ElementwiseOperand::ElementwiseOperand(const Operand& x, const Pattern& pattern, DType dtype) {
  if (x.is_number()) {
    check_fits(x.number(), dtype);
    number = compute::rounded_to(x.number(), dtype);
    return;
  }
  array = values_on(pattern, x.tensor());
  if (kind_of(dtype) == 1) check_fits(array, dtype);
  if (accumulation_dtype(array.dtype()) != dtype) array = prim::cast(array, dtype);
}

Array operand_values(const Operand& x, const Pattern& pattern, DType dtype, Device device) {
  const ElementwiseOperand given(x, pattern, dtype);
  return x.is_number() ? compute::full({}, given.number, dtype, device)
                       : prim::cast(given.array, dtype);
}

Tensor widened(const Tensor& x, DType dtype) {
  return promoted(x, accumulation_dtype(dtype)).tensor();
}

}  // namespace sievegrad::detail

namespace sievegrad {

using namespace detail;

DType result_type(const Operand& a, const Operand& b) {
  const int lead = weight_of(a) - weight_of(b);
  if (lead == 0) return promote_types(own_dtype(a), own_dtype(b));
  const DType strong = own_dtype(lead > 0 ? a : b);
  const DType weak = own_dtype(lead > 0 ? b : a);
  return can_cast(weak, strong) ? strong : weak;
}

bool can_cast(DType source, DType dtype) { return kind_of(source) <= kind_of(dtype); }

FloatInfo finfo(DType dtype) {
  if (kind_of(dtype) != 2) fail<DTypeError>("finfo: {} is not floating. Use iinfo.", dtype);
  const double largest = largest_finite(dtype);
  return {8 * element_size(dtype), epsilon_of(dtype), -largest, largest, smallest_normal(dtype)};
}

IntegerInfo iinfo(DType dtype) {
  if (kind_of(dtype) != 1) fail<DTypeError>("iinfo: {} is not an integer dtype.", dtype);
  const Int largest = INT64_MAX >> (63 - info_of(dtype).digits);
  return {8 * element_size(dtype), dtype == uint8 ? 0 : -largest - 1, largest};
}

}  // namespace sievegrad
