#pragma once

// Rewiring that leaves two entries in each group of a 2:4 pattern.

#include <sievegrad/core/detail/pattern.h>

#include <functional>

namespace sievegrad::detail {

/// For each of the distinct, ascending positions `dropped`, the key of an unstored entry in its
/// group: the one with the higher score, or both if the group drops both. `scores_at` takes
/// ascending keys.
Array keys_within_groups(const Pattern& pattern, const Array& dropped,
                         const std::function<Array(const Array&)>& scores_at);

/// The 2:4 pattern of ascending, distinct keys. It refuses a group that has not two of them.
Pattern grouped_pattern(const Array& keys, const Form& form);

}  // namespace sievegrad::detail
