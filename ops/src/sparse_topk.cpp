// The selection comes out in canonical order, with k entries in each row. So its pattern, which is
// new at every step of training, needs no check and no sort.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/products.h>

#include "linear_shapes.h"

namespace sievegrad {

using namespace detail;

namespace {

void check_kept_count(Int k, const Shape& shape) {
  if (shape.empty()) fail<ShapeError>("a tensor without dimensions has no rows. Flatten it.");
  if (k < 0 || k > shape.back()) {
    fail<ValueError>("cannot keep {} of the {} elements of a row.", k, shape.back());
  }
}

Form kept_form(const Shape& shape) { return {shape.size() == 1 ? sparse_coo : sparse_csr, shape}; }

/// `columns` is [rows, k].
Pattern kept_pattern(const Array& columns, const Shape& shape) {
  const Form form = kept_form(shape);
  const Device device = columns.device();
  return pattern_on(device, form, columns.numel(), [&] {
    const Array offsets = compute::iota(columns.size(0) + 1, device) * columns.size(1);
    return pattern_from_rows(offsets, compute::reshape(columns, columns.numel()), form);
  });
}

Tensor largest_stored(const Tensor& x, Int k) {
  const Entries entries = entries_of(x);
  Coordinates leading = entries.at;
  leading.along.pop_back();
  const Array rows = ravel(leading, part_of(x.shape(), 0, x.dim() - 1));
  // In every layout the entries of a row come by ascending column, which settles ties.
  const Array order = order_by(rows, -1 - order_keys(entries.values.alias()));
  const Array sorted = compute::gather(rows, order);
  const Array places =
      compute::iota(sorted.size(0), x.device()) - compute::lower_bound(sorted, sorted);
  const Array kept =
      compute::gather(order, compute::nonzero(compute::compare(CompareOp::Less, places, k)));
  return assemble(entries.picked(kept, IndexMap::Sources::Distinct), kept_form(x.shape()));
}

}  // namespace

constexpr const char* sparse_topk_doc =
    R"doc(Keeps the `k` largest elements of each row, as a sparse tensor.

Args:
    input: A tensor without a mask, in any layout. Rows run along its last dimension.
    k: How many elements each row keeps.

Returns:
    A differentiable tensor of the same shape, in CSR, or in COO for a vector.

Raises:
    ValueError: `k` is negative, or above the length of a row.

Note:
    - Ties go to the earlier position, and NaN counts as the largest. A zero that is chosen
      is stored.
    - A masked tensor is refused, since the zeros of the result would count as absent.
      Select the present rows first.
    - Only the stored entries of a sparse input compete. A row with fewer keeps them all.

Example:
    >>> sg.sparse.topk(sg.tensor([[1, 5, 3], [4, 2, 6]]), 2).to_dense().tolist()
    [[0, 5, 3], [4, 0, 6]])doc";
const Operation sparse_topk_op(sparse::topk, "sparse.topk(input, k)", sparse_topk_doc,
                               shapes::of_input, in::Sparse);
Tensor sparse::topk(const Tensor& input, std::int64_t k) {
  return sparse_topk_op.call(input, k, [&] {
    const Array& values = values_of(input);
    const Shape shape = input.shape();
    check_kept_count(k, shape);
    if (input.is_sparse()) return largest_stored(input, k);
    const Int rows = product(shape, 0, shape.size() - 1);
    const Array columns = compute::reshape(compute::top_k(values, k), {rows, k});
    const Array starts = compute::iota(rows, input.device()) * shape.back();
    const Array positions = columns + compute::reshape(starts, {rows, 1});
    const IndexMap kept(compute::reshape(positions, rows * k), input.numel(),
                        IndexMap::Sources::Distinct);
    return wrap(prim::gather_reshaped(values, input.numel(), kept), kept_pattern(columns, shape));
  });
}

constexpr const char* sparse_linear_topk_doc =
    R"doc(Applies a linear layer, and keeps the `k` largest outputs of each row.

It equals `sparse.topk(linear(input, weight, bias), k)`, but never holds the whole product.
The cost of backward follows the kept entries.

Args:
    input: A strided tensor of [..., in_features].
    weight: A strided, floating matrix of [out_features, in_features].
    bias: A vector of [out_features], or None.
    k: How many outputs each row keeps.

Returns:
    A differentiable tensor of [..., out_features], in CSR, or in COO for a vector.

Raises:
    LayoutError: `input` or `weight` is sparse.
    ValueError: `k` is negative, or above `out_features`.

Note:
    Ties, NaN, zeros and masks are treated as in `sparse.topk`.

Example:
    >>> weight = sg.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    >>> sg.sparse.linear_topk(sg.tensor([[1.0, 2.0]]), weight, None, 2).to_dense().tolist()
    [[0.0, 2.0, 3.0]])doc";
const Operation sparse_linear_topk_op(sparse::linear_topk,
                                      "sparse.linear_topk(input, weight, bias?, k)",
                                      sparse_linear_topk_doc, linear_shape, Precision::Lowered,
                                      product_cost<0>, in::Sparse);
Tensor sparse::linear_topk(const Tensor& input, const Tensor& weight, const Tensor& bias,
                           std::int64_t k) {
  return sparse_linear_topk_op.call(input, weight, bias, k, [&] {
    if (input.is_sparse() || weight.is_sparse()) {
      fail<LayoutError>(
          "takes strided factors, but received {} and {}. Use sparse.topk of their linear.",
          input.layout(), weight.layout());
    }
    const Array& w = floating_values(weight);
    check_linear_shapes(input, weight, bias);
    check_same_dtype(input, weight);
    const Int features = w.size(0);
    const Array shifts = bias.defined() ? strided_values(bias) : Array();
    if (bias.defined()) check_same_dtype(bias, weight);
    const Shape leading = part_of(input.shape(), 0, input.dim() - 1);
    const Shape shape = joined(leading, features);
    check_kept_count(k, shape);
    const Array x = prim::reshape(values_of(input), {checked_numel(leading), w.size(1)});
    const Array columns = compute::product_top_k(x, w, shifts, k);
    const Pattern matrix = kept_pattern(columns, {x.size(0), features});
    Array values = prim::sddmm(matrix, x, w);
    if (bias.defined()) {
      values = values + prim::gather(shifts, {compute::reshape(columns, columns.numel()), features,
                                              IndexMap::Sources::MayRepeat});
    }
    return wrap(values, shape.size() == 2 ? matrix : kept_pattern(columns, shape));
  });
}

}  // namespace sievegrad
