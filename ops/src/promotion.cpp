#include "promotion.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

int kind_of(DType dtype) { return dtype == boolean ? 0 : is_floating_point(dtype) ? 2 : 1; }

int weight_of(const Operand& x) { return x.is_number() ? 0 : x.tensor().dim() == 0 ? 1 : 2; }

DType own_dtype(const Operand& x) {
  return x.is_number() ? default_dtype(x.number()) : x.tensor().dtype();
}

}  // namespace

DType default_dtype(Scalar number) { return number.dtype() == float64 ? float32 : number.dtype(); }

DType result_type(const Operand& a, const Operand& b) {
  const int lead = weight_of(a) - weight_of(b);
  if (lead == 0) return promote_types(own_dtype(a), own_dtype(b));
  const DType strong = own_dtype(lead > 0 ? a : b);
  const DType weak = own_dtype(lead > 0 ? b : a);
  return can_cast(weak, strong) ? strong : weak;
}

bool can_cast(DType source, DType dtype) { return kind_of(source) <= kind_of(dtype); }

bool fits(Scalar number, DType dtype) {
  if (kind_of(dtype) != 1 || (dtype == int64 && number.dtype() != float64)) return true;
  const double whole = std::trunc(number.to_double());
  if (dtype == uint8) return whole >= 0 && whole <= UINT8_MAX;
  const double limit = std::ldexp(1, static_cast<int>(8 * element_size(dtype) - 1));
  return whole >= -limit && whole < limit;
}

void check_fits(Scalar number, DType dtype) {
  if (!fits(number, dtype)) {
    fail<ValueError>("{} is outside the range of {}. Use a wider dtype.", number.to_double(),
                     dtype);
  }
}

Operand promoted(const Operand& x, DType dtype) { return x.is_number() ? x : x.tensor().to(dtype); }

Device device_of(const Operand& a, const Operand& b) {
  if (!a.is_number()) return a.tensor().device();
  return b.is_number() ? cpu : b.tensor().device();
}

Array operand_values(const Operand& x, const Pattern& pattern, DType dtype, Device device) {
  if (x.is_number()) return compute::full({}, x.number(), dtype, device);
  return prim::cast(values_on(pattern, x.tensor()), dtype);
}

}  // namespace sievegrad::detail
