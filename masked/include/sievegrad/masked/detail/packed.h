#pragma once

// Tensors that `Rows::packed` made. They hold their present rows, which the next operation takes as
// they are. Code that knows nothing of rows reads `raw_values`, which pads them once and for all;
// from then on the padded values count, since users may write to those. Rows are never written to.
//
// Layers that look along the length reorder the rows. Attention takes them as sequences with
// offsets, a recurrence goes step by step with the longest sequences first, and a convolution lays
// them side by side on one image with zeros between them.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/masked/detail/rows.h>

namespace sievegrad::detail {

/// The rows that `x` was made with, even if it has been padded since. Null for other tensors.
const Rows* rows_made_with(const Tensor& x);

// Views of a tensor that `holds_rows`. They hold rows too, and are padded together with it. The
// result is undefined where it would have no rows. Callers have checked the arguments.
Tensor reshape_packed(const Tensor& x, const Shape& shape);
Tensor permute_packed(const Tensor& x, const Dims& order);
Tensor slice_packed(const Tensor& x, const std::vector<Window>& windows);

// These two also take tensors that hold rows, and tell what their padded values would be like.
bool will_be_contiguous(const Tensor& x);
bool will_share_memory(const Tensor& a, const Tensor& b);

/// Where the whole gradient of a tensor arrives.
struct GradientSite {
  Edge edge;
  /// Set if that is the gradient of these rows, which the padded values pass theirs on to.
  std::optional<Rows> rows{};
};
GradientSite gradient_site(const Tensor& x);

}  // namespace sievegrad::detail
