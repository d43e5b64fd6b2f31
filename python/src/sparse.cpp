#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparse/detail/products.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

Tensor to_sparse(X x, MaybeInt sparse_dim, Layout layout, MaybeShape blocksize,
                 MaybeInt dense_dim) {
  if (sparse_dim && (dense_dim || layout != sparse_coo || *sparse_dim < 0)) {
    throw ValueError("to_sparse: sparse_dim is a count, for sparse_coo without dense_dim.");
  }
  return x.to_sparse(layout, {blocksize, sparse_dim ? x.dim() - *sparse_dim : dense_dim});
}

template <Layout layout>
Tensor to_scalars(X x, MaybeInt dense_dim) {
  return x.to_sparse(layout, {{}, dense_dim});
}

template <Layout layout>
Tensor to_blocks(X x, const Shape& blocksize, MaybeInt dense_dim) {
  return x.to_sparse(layout, {blocksize, dense_dim});
}

/// The fused backward of `linear` on matrices, for an autograd other than ours.
std::pair<Tensor, Tensor> linear_gradients(X input, X weight, X output_grad) {
  using namespace detail;
  const ErrorScope scope("linear");
  check_inputs(std::array<Input, 3>{input, weight, output_grad});
  check_same_dtype(input, weight);
  check_same_dtype(output_grad, weight);
  const Pattern& pattern = sparse_pattern(weight);
  const bool is_grouped = pattern.form().is_semi_structured();
  if (!(pattern.form().is_plain_matrix() || is_grouped) ||
      input.shape() != Shape{input.size(0), pattern.columns()} ||
      output_grad.shape() != Shape{input.size(0), pattern.rows()}) {
    fail<ShapeError>("shapes {} and {} do not fit a weight of {}.", input.shape(),
                     output_grad.shape(), weight.shape());
  }
  const Array x = floating_values(input).transposed();
  const Array dy = strided_values(output_grad).transposed();
  if (is_grouped) {
    const Tensor dvalues = wrap(prim::sddmm(pattern, dy, x), pattern).values();
    return {wrap(prim::spmm(pattern.transposed(), values_of(weight), dy).transposed()), dvalues};
  }
  const auto grads = compute::spmm_backward(pattern, values_of(weight), x, dy);
  return {wrap(grads.x.transposed()), wrap(grads.values)};
}

}  // namespace

void bind_sparse(Binder& b) {
  b.method("to_sparse_coo", unlocking(+[](X x) { return x.to_sparse_coo(); }),
           "The nonzeros, or stored entries, in COO.");
  b.method("to_sparse", unlocking(to_sparse),
           "The nonzeros, or stored entries, in a sparse layout. Blocks and dense dimensions are "
           "filled up with stored zeros.",
           "sparse_dim"_a = py::none(), py::kw_only(), layout_argument(sparse_coo),
           "blocksize"_a = py::none(), "dense_dim"_a = py::none());
  b.method("to_sparse_csr", unlocking(to_scalars<sparse_csr>), "to_sparse, by rows.",
           "dense_dim"_a = py::none());
  b.method("to_sparse_csc", unlocking(to_scalars<sparse_csc>), "to_sparse, by columns.",
           "dense_dim"_a = py::none());
  b.method("to_sparse_bsr", unlocking(to_blocks<sparse_bsr>), "to_sparse, by rows of blocks.",
           "blocksize"_a, "dense_dim"_a = py::none());
  b.method("to_sparse_bsc", unlocking(to_blocks<sparse_bsc>), "to_sparse, by columns of blocks.",
           "blocksize"_a, "dense_dim"_a = py::none());

  b.operation(
      "mm", +[](X x, X other) { return sparse::mm(x, other); }, "matmul of two matrices.",
      "mat2"_a);
  b.method("__matmul__", unlocking(matmul), "", py::is_operator(), "other"_a);
  b.internal("_linear_gradients", unlocking(linear_gradients), "input"_a, "weight"_a,
             "output_grad"_a);

  b.internal("_assembler", [](X indices, const Shape& size, Layout layout, MaybeShape blocksize) {
    return py::cpp_function(
        [build = sparse::Assembler(indices, size, {layout, blocksize})](X values) {
          const Unlocked unlocked(is_long(values));
          return build(values);
        });
  });
  b.internal("_invariant_checks_enabled", sparse::invariant_checks_enabled);
  b.internal("_set_invariant_checks", sparse::set_invariant_checks);
}

}  // namespace sievegrad::python
