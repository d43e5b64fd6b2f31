#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

/// Distinct keys in ascending order, and where each came from unless they were so already.
std::pair<Array, IndexMap> ordered(const Array& keys) {
  if (ascends(keys)) return {keys, {}};
  const Sorted sorted = sort(keys);
  return {sorted.keys, {sorted.order, keys.size(0), IndexMap::Sources::Distinct}};
}

MatrixPlan stack_items(const Pattern& pattern, const Shape& other_batch, bool swapped) {
  const Int batch_rank = other_batch.size();
  const Coordinates at = coordinates(pattern);
  // The row or column of the stacked matrix, and their count.
  const auto side = [&](const Shape& batch, Int dim) {
    Dims dims = dims_below(batch_rank);
    dims.push_back(dim);
    const Shape sizes = joined(batch, pattern.shape()[dim]);
    return std::pair(ravel(at.permuted(dims), sizes), checked_numel(sizes));
  };
  const auto [rows, height] =
      side(part_of(pattern.shape(), 0, batch_rank), batch_rank + (swapped ? 1 : 0));
  const auto [columns, width] = side(other_batch, batch_rank + (swapped ? 0 : 1));
  // The layout that is likeliest to leave the values in their order.
  const Form form{pattern.by_column() != swapped ? sparse_csc : sparse_csr, {height, width}};
  check_form(form);
  const auto [keys, order] = ordered(keys_of({{rows, columns}, at.count, at.device}, form));
  return {pattern_from_keys(keys, form), order};
}

MatrixPlan gather_lines(const Pattern& pattern, Int dim) {
  Dims order = dims_below(pattern.shape().size());
  order.erase(dim);
  order.push_back(dim);
  const Int length = pattern.shape()[dim];
  const auto [keys, sources] =
      ordered(ravel(coordinates(pattern).permuted(order), permuted(pattern.shape(), order)));
  const Coordinates split = unravel(keys, {0, length});
  const Array firsts = nonzero(run_starts(split.along[0]));
  const Form form{sparse_csr, {firsts.size(0), length}};
  return {pattern_from_rows(appended(firsts, split.count), split.along[1], form), sources};
}

}  // namespace

MatrixPlan matrix_plan(const Pattern& pattern, const Shape& other_batch, bool swapped) {
  if (pattern.form().is_semi_structured()) return matrix_plan(without_groups(pattern), {}, swapped);
  if (swapped && pattern.shape().size() == 2) {
    const MatrixPlan upright = matrix_plan(pattern);
    return {upright.matrix.transposed(), upright.order};
  }
  if (pattern.form().is_plain_matrix()) return {pattern, {}};
  return pattern.plan(2 * broadcast_variant(other_batch) + (swapped ? 1 : 0),
                      [&] { return stack_items(pattern, other_batch, swapped); });
}

MatrixPlan lines_along(const Pattern& pattern, Int dim) {
  if (pattern.form().is_semi_structured()) return lines_along(without_groups(pattern), dim);
  if (pattern.form().is_plain_matrix() && dim == (pattern.by_column() ? 0 : 1)) {
    return {pattern.by_column() ? pattern.transposed() : pattern, {}};
  }
  return pattern.plan(dim, [&] { return gather_lines(pattern, dim); });
}

}  // namespace sievegrad::detail
