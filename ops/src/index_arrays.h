#pragma once

#include <sievegrad/core/detail/pattern.h>

#include <string_view>
#include <vector>

namespace sievegrad::detail {

struct IndexArray {
  std::string_view name;
  Array values;  ///< May be the pattern's own memory, in its own dtype.
};

/// As the layout's constructor takes them, with the items of a batch one after another.
std::vector<IndexArray> index_arrays(const Pattern& pattern);

/// What users get: a copy, so that a pattern cannot be damaged from outside.
Array shown_copy(const Array& indices, const Pattern& pattern);

}  // namespace sievegrad::detail
