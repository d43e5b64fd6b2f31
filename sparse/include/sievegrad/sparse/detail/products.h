#pragma once

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/sparse/detail/product_observer.h>

#include <optional>

namespace sievegrad::detail {

/// How a product's sparse factor lies in the graph, so that backward can find the leaf behind it.
/// The product's own node keeps both nodes alive.
struct Observed {
  Observed() = default;
  Observed(Pattern on, const Array& values);

  /// For a product that takes these `values`, which it has gathered from the factor's.
  Observed through(const Array& values) const;
  Observed transposed() const;

  Pattern pattern;
  const Node* source = nullptr;  ///< It made the values on `pattern`.
  const Node* input = nullptr;   ///< It made those that the product's node takes.
};

namespace prim {

/// A x + bias, where A is `values` on `pattern`. `bias`, one value per row, may be undefined.
/// `blocks` is the matrix of blocks that A spells out in scalars, if it does.
Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias = {},
           const std::optional<Observed>& blocks = {});

/// The entries of u v^T on `pattern`.
Array sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace prim
}  // namespace sievegrad::detail
