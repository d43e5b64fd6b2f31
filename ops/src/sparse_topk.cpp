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

const Operation sparse_topk_op(
    sparse::topk, "sparse.topk(input, k)",
    "The k largest of each row, as CSR. A sparse input offers its stored entries alone.",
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

const Operation sparse_linear_topk_op(
    sparse::linear_topk, "sparse.linear_topk(input, weight, bias?, k)",
    "sparse.topk(linear(input, weight, bias), k), which never holds the whole product.",
    linear_shape, Precision::Lowered, product_cost<0>, in::Sparse);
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
