#pragma once

#include <sievegrad/core/detail/fail.h>

namespace sievegrad::detail {

/// The row of a table that `padding_idx` names, from either end.
inline Int padding_row(Int padding_idx, Int rows) {
  if (padding_idx < -rows || padding_idx >= rows)
    fail<IndexError>("padding_idx {} is out of range for {} rows.", padding_idx, rows);
  return padding_idx < 0 ? padding_idx + rows : padding_idx;
}

}  // namespace sievegrad::detail
