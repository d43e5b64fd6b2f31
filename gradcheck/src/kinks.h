#pragma once

#include "differences.h"

namespace sievegrad::detail {

/// Whether the analytical value lies between the slopes on the sides of a kink.
bool lies_on_a_kink(const FlatFunction& f, const Mismatch& entry);

}  // namespace sievegrad::detail
