#pragma once

#include <sievegrad/core/detail/index_map.h>

#include <memory>
#include <vector>

#include "inverse.h"

namespace sievegrad::detail {

/// A sparse block-diagonal matrix, with the factors of each block. A singular one has none. Without
/// rows, or on the meta device, the list is empty.
struct FactorisedBatch {
  Pattern matrix;
  Int side = 0;
  std::vector<std::shared_ptr<const Factors>> items{};
};

/// For each entry of the block-diagonal matrix, its item.
IndexMap items_of_entries(const FactorisedBatch& batch);

/// The entries of the inverse on the batch's pattern, or with `transposed` those of its transpose.
/// It has derivatives of every order in `values`, which the factors were made from.
Array selected_inverse_values(const std::shared_ptr<const FactorisedBatch>& batch,
                              const Array& values, bool transposed);

}  // namespace sievegrad::detail
