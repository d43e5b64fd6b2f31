#pragma once

// Which numbers a dtype can hold. An integer dtype holds the whole numbers of its range. A floating
// one holds whatever it does not round to infinity, and bool takes the truth of any number.

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/scalar.h>

namespace sievegrad::detail {

bool fits(Scalar number, DType dtype);
void check_fits(Scalar number, DType dtype);
/// The same for each element. It reads them only if `dtype` is too narrow for some of their dtype.
void check_fits(const Array& values, DType dtype);

/// Whether `number` fits a floating dtype, and is not so small that it rounds to zero there.
bool keeps_magnitude(Scalar number, DType dtype);

/// Whether `dtype` tells `number` from its neighbours, as a count or a position needs.
bool holds_exactly(Int number, DType dtype);

/// Refuses a setting that is NaN or outside the closed range.
void check_setting(std::string_view name, double value, double lowest, double highest);

}  // namespace sievegrad::detail
