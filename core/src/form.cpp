#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/form.h>
#include <sievegrad/core/detail/geometry.h>

namespace sievegrad::detail {

Int Form::block_along(Int dim) const {
  return has_blocks() && dim >= batch_dim() && dim < grid_rank() ? blocksize[dim - batch_dim()] : 1;
}

Shape Form::grid() const {
  Shape cells = part_of(shape, 0, grid_rank());
  for (Int d = batch_dim(); d < cells.size(); ++d) cells[d] /= block_along(d);
  return cells;
}

Shape Form::cell() const {
  return joined(has_blocks() ? blocksize : Shape(), part_of(shape, grid_rank(), shape.size()));
}

Int Form::cell_size() const {
  return blocksize[0] * blocksize[1] * product(shape, grid_rank(), shape.size());
}

Form Form::with_shape(const Shape& other) const {
  Form form = *this;
  form.shape = other;
  return form;
}

Form Form::transposed() const {
  Form form = *this;
  if (is_semi_structured()) {
    form.groups_by_column = !groups_by_column;
  } else {
    form.layout = by_column() ? (has_blocks() ? sparse_bsr : sparse_csr)
                              : (has_blocks() ? sparse_bsc : sparse_csc);
  }
  std::swap(form.shape[batch_dim()], form.shape[batch_dim() + 1]);
  std::swap(form.blocksize[0], form.blocksize[1]);
  return form;
}

Form Form::without_blocks() const {
  if (!has_blocks()) return *this;
  return {by_column() ? sparse_csc : sparse_csr, shape, dense_dim, {1, 1}, index_dtype};
}

Form Form::without_groups() const {
  if (!is_semi_structured()) return *this;
  return {by_column() ? sparse_csc : sparse_csr, shape, dense_dim, {1, 1}, index_dtype};
}

Form Form::as_coo() const { return {sparse_coo, shape, dense_dim, {1, 1}, index_dtype}; }

bool same_cells(const Form& a, const Form& b) {
  return a.shape == b.shape && a.dense_dim == b.dense_dim && a.blocksize == b.blocksize;
}

void check_form(const Form& form) {
  if (form.layout == strided) {
    fail<LayoutError>("the layout must be a sparse one. For strided, call to_dense().");
  }
  checked_numel(form.shape);
  if (form.dense_dim < 0 || form.grid_rank() < 0) {
    fail<ShapeError>("the shape {} cannot have {} dense dimensions.", form.shape, form.dense_dim);
  }
  if (form.is_compressed() && form.grid_rank() < 2) {
    fail<ShapeError>(
        "{} needs two dimensions before the dense ones, but the shape is {} with {} dense. Use "
        "sparse_coo, or reshape it first.",
        form.layout, form.shape, form.dense_dim);
  }
  if (!form.has_blocks()) return;
  if (form.blocksize.size() != 2 || std::min(form.blocksize[0], form.blocksize[1]) < 1) {
    fail<ValueError>("the blocksize is {}, but must be two sizes of at least 1.", form.blocksize);
  }
  checked_numel(form.cell());
  for (Int d = form.batch_dim(); d < form.grid_rank(); ++d) {
    if (form.shape[d] % form.block_along(d) != 0) {
      fail<ShapeError>("the shape {} is not a multiple of the blocksize {}. Pad it, or use {}.",
                       form.shape, form.blocksize, form.without_blocks().layout);
    }
  }
}

Form requested_form(Layout layout, const Shape& shape, const std::optional<Shape>& blocksize,
                    Int dense_dim) {
  const Form form{layout, shape, dense_dim, blocksize.value_or(Shape{1, 1})};
  if (form.is_semi_structured()) {
    fail<LayoutError>("cannot build {}. Use sparse_csr, and then to_sparse_semi_structured().",
                      layout);
  }
  if (form.has_blocks() && !blocksize) fail<ValueError>("{} needs a blocksize.", layout);
  if (blocksize && !form.has_blocks()) {
    fail<ValueError>("{} has no blocks. Leave out the blocksize, or use sparse_bsr.", layout);
  }
  check_form(form);
  return form;
}

}  // namespace sievegrad::detail
