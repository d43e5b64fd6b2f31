#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/shaping.h>

namespace sievegrad::detail {
namespace {

bool ends_with(const Shape& shape, const Shape& tail) {
  return shape.size() >= tail.size() &&
         part_of(shape, shape.size() - tail.size(), shape.size()) == tail;
}

/// The form in which each cell keeps its key and its values, if `shape` allows one.
std::optional<Form> form_with_same_keys(const Form& form, const Shape& shape) {
  const Int rank = form.shape.size();
  const Int grid_rank = form.grid_rank();
  Form result = form.with_shape(shape);
  if (ends_with(shape,
                part_of(form.shape, form.is_compressed() ? grid_rank - 2 : grid_rank, rank))) {
    return result;
  }
  result.dense_dim = shape.size() - grid_rank;
  if (result.dense_dim >= 0 && part_of(shape, 0, grid_rank) == part_of(form.shape, 0, grid_rank) &&
      result.cell_size() == form.cell_size()) {
    return result;
  }
  return {};
}

Tensor with_same_keys(const Tensor& x, const Form& form) {
  const Pattern pattern = pattern_from_keys(keys(pattern_of(x)), form);
  return wrap(prim::reshape(values_of(x), pattern.values_shape()), pattern);
}

Tensor renumbered(const Tensor& x, const Form& form) {
  Entries entries = entries_of(x);
  entries.at = unravel(ravel(entries.at, x.shape()), form.shape);
  return assemble(entries, form);
}

Form permuted_form(const Form& form, const Dims& order) {
  const auto role = [&](Int dim) {
    return dim < form.batch_dim() ? 0 : dim < form.grid_rank() ? 1 : 2;
  };
  const Shape shape = permuted(form.shape, order);
  bool keeps_roles = true;
  Int grid_rank = 0;
  for (Int d = 0; d < order.size(); ++d) {
    keeps_roles = keeps_roles && role(order[d]) == role(d);
    if (order[d] < form.grid_rank()) grid_rank = d + 1;
  }
  if (keeps_roles && form.is_compressed()) {
    const bool swaps = order[form.batch_dim()] != form.batch_dim();
    return (swaps ? form.transposed() : form).with_shape(shape);
  }
  return {sparse_coo, shape, order.size() - grid_rank, {1, 1}, form.index_dtype};
}

}  // namespace

Tensor sparse_reshape(const Tensor& x, const Shape& shape) {
  const Form& form = pattern_of(x).form();
  if (shape == form.shape) return wrap(values_of(x), pattern_of(x));
  if (const auto same = form_with_same_keys(form, shape)) return with_same_keys(x, *same);
  Form result = form.is_compressed() && shape.size() == 2 ? form.without_blocks() : form.as_coo();
  result.dense_dim = 0;
  return renumbered(x, result.with_shape(shape));
}

Tensor sparse_squeeze(const Tensor& x, Int dim) {
  const Form& form = pattern_of(x).form();
  const bool is_sparse_dim = dim >= form.batch_dim() && dim < form.grid_rank();
  Form result = is_sparse_dim ? form.as_coo() : form;
  result.shape.erase(dim);
  if (dim >= form.grid_rank()) --result.dense_dim;
  if (result.grid_rank() == 0) return wrap(prim::reshape(values_on({}, x), result.shape));
  return is_sparse_dim && form.is_compressed() ? renumbered(x, result) : with_same_keys(x, result);
}

Tensor sparse_permute(const Tensor& x, const Dims& order) {
  const Pattern& pattern = pattern_of(x);
  const Form& form = pattern.form();
  const Array& values = values_of(x);
  Dims plain = dims_below(order.size());
  if (order == plain) return wrap(values, pattern);
  if (form.is_compressed()) std::swap(plain[form.batch_dim()], plain[form.batch_dim() + 1]);
  if (order == plain) {
    return wrap(form.has_blocks() ? prim::swap_dims(values, 1, 2) : values, pattern.transposed());
  }
  // Kept, so that a COO matrix which is transposed at every step is sorted and planned once.
  Int variant = 0;
  for (const Int dim : order) variant = variant * Shape::max_rank + dim;
  const Placement& placement = pattern.plan(variant, [&] {
    return place(coordinates(pattern).permuted(order), permuted_form(form, order),
                 IndexMap::Sources::Distinct);
  });
  return placed(placement.destinations.defined() ? flat_values(x) : prim::clone(flat_values(x)),
                placement);
}

Form common_form(const std::vector<Tensor>& tensors, const Shape& shape) {
  const auto first = std::ranges::find_if(tensors, &Tensor::is_sparse);
  if (first == tensors.end()) return {strided, shape};
  const Form form = pattern_of(*first).form().with_shape(shape);
  for (Int d = 0; d < shape.size(); ++d) {
    if (shape[d] % form.block_along(d) != 0) return form.without_blocks();
  }
  return form;
}

Tensor sparse_cat(const std::vector<Tensor>& tensors, Int dim, const Shape& shape, DType dtype) {
  const Form form = common_form(tensors, shape);
  check_form(form);
  std::vector<Entries> lists;
  Int start = 0;
  for (const Tensor& x : tensors) {
    Array& axis = lists.emplace_back(entries_of(x)).at.along[dim];
    axis = compute::binary(BinaryOp::Add, axis, start);
    start += x.size(dim);
  }
  return assemble(concatenated(lists, dtype), form);
}

}  // namespace sievegrad::detail
