#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/layout.h>

#include <optional>

namespace sievegrad::detail {

/// All of a sparse tensor's type but its dtype. The tensor is a *grid* of *cells*, each stored
/// whole or not at all. A cell is a block, if the layout has them, times the dense dimensions.
struct Form {
  Layout layout = strided;
  Shape shape{};
  Int dense_dim = 0;
  Shape blocksize{1, 1};
  DType index_dtype = int64;      ///< What the accessors hand to users.
  bool groups_by_column = false;  ///< Set for the transpose of a 2:4 matrix.

  bool is_semi_structured() const { return layout == sparse_semi_structured; }
  /// Stored row by row or column by column, as 2:4 is too.
  bool is_compressed() const { return layout != strided && layout != sparse_coo; }
  bool by_column() const {
    return layout == sparse_csc || layout == sparse_bsc || groups_by_column;
  }
  bool has_blocks() const { return layout == sparse_bsr || layout == sparse_bsc; }
  /// CSR or CSC of two dimensions: what the product kernels take.
  bool is_plain_matrix() const {
    return (layout == sparse_csr || layout == sparse_csc) && shape.size() == 2;
  }

  /// The count of batch and sparse dimensions.
  Int grid_rank() const { return shape.size() - dense_dim; }
  Int batch_dim() const { return is_compressed() ? grid_rank() - 2 : 0; }
  /// A block's size along a dimension, which is 1 outside the two compressed ones.
  Int block_along(Int dim) const;
  /// Cells along the batch and sparse dimensions.
  Shape grid() const;
  Shape cell() const;
  Int cell_size() const;

  Form with_shape(const Shape& other) const;
  /// With the two compressed dimensions swapped.
  Form transposed() const;
  /// CSR for BSR, and CSC for BSC.
  Form without_blocks() const;
  /// CSR for 2:4, and CSC for its transpose.
  Form without_groups() const;
  Form as_coo() const;

  bool operator==(const Form&) const = default;
};

/// Whether the two cut one shape into the same cells, in whatever order.
bool same_cells(const Form& a, const Form& b);

/// Refuses what is not the form of a sparse tensor.
void check_form(const Form& form);

/// The checked form for a user's choices. Just the layouts with blocks take a `blocksize`. It
/// refuses 2:4, which cannot hold whatever entries the caller goes on to place.
Form requested_form(Layout layout, const Shape& shape, const std::optional<Shape>& blocksize,
                    Int dense_dim = 0);

}  // namespace sievegrad::detail
