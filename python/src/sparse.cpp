#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparse/detail/products.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeShape = const std::optional<Shape>&;
using MaybeInt = std::optional<Int>;

template <Tensor (Tensor::*member)() const>
void accessor(Binder& b, const char* name, const char* doc) {
  b.method(name, unlocking(+[](X x) { return (x.*member)(); }), doc);
}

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

Tensor reducing_mm(X a, X b, const std::string& reduce) {
  using enum sparse::Reduce;
  if (reduce == "sum" || reduce == "mean") return sparse::mm(a, b, reduce == "sum" ? Sum : Mean);
  if (reduce == "amax" || reduce == "max") return sparse::mm(a, b, Amax);
  if (reduce == "amin" || reduce == "min") return sparse::mm(a, b, Amin);
  throw ValueError("sparse.mm: reduce is '" + reduce + "', but must be sum, mean, amax or amin.");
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

void bind_conversions(Binder& b) {
  accessor<&Tensor::to_dense>(b, "to_dense",
                              "The strided form, with zeros at unstored entries. A mask is kept.");
  accessor<&Tensor::to_sparse_coo>(b, "to_sparse_coo", "The nonzeros, or stored entries, in COO.");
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
  b.method("sparse_mask", unlocking(+[](X x, X mask) { return x.sparse_mask(mask); }),
           "This tensor's entries where the sparse mask stores one, on mask's pattern.", "mask"_a);
}

void bind_parts(Binder& b) {
  accessor<&Tensor::values>(b, "values",
                            "The stored values in canonical order: a differentiable view.");
  accessor<&Tensor::flat_values>(b, "flat_values", "The stored values in any layout, as a vector.");
  accessor<&Tensor::indices>(
      b, "indices",
      "A copy of the [sparse_dim, count] coordinates of COO, or of the packed positions of 2:4.");
  accessor<&Tensor::crow_indices>(b, "crow_indices",
                                  "A copy of where each row of CSR or BSR starts.");
  accessor<&Tensor::col_indices>(b, "col_indices", "A copy of each column index of CSR or BSR.");
  accessor<&Tensor::ccol_indices>(b, "ccol_indices",
                                  "A copy of where each column of CSC or BSC starts.");
  accessor<&Tensor::row_indices>(b, "row_indices", "A copy of each row index of CSC or BSC.");
  b.method("with_values", unlocking(+[](X x, X values) { return x.with_values(values); }),
           "The same pattern, shared, with other values. Differentiable.", "values"_a);
  b.function(
      "_to_parts", [](X x) { return to_parts(x).tensors; }, "", "x"_a);
  b.function("_from_parts",
             unlocking(+[](Layout layout, const Shape& shape, const Tensors& parts, bool masked) {
               return from_parts({layout, shape, masked}, parts);
             }),
             "", "layout"_a, "shape"_a, "parts"_a, "masked"_a = false);
}

void bind_addmm(Binder& b) {
  const auto body = [](X input, X mat1, X mat2, double beta, double alpha,
                       const std::optional<Self>& out) {
    const Tensor result =
        unlocking(addmm)(input, mat1, mat2, {beta, alpha, out ? out->tensor : Tensor()});
    return out ? *out : Self{to_python(result), result};
  };
  const char* doc = "beta * input + alpha * (mat1 @ mat2). It is sparse if all three are.";
  b.function("addmm", body, doc, "input"_a, "mat1"_a, "mat2"_a, py::kw_only(), "beta"_a = 1.0,
             "alpha"_a = 1.0, "out"_a = py::none());
  b.method("addmm", body, doc, "mat1"_a, "mat2"_a, py::kw_only(), "beta"_a = 1.0, "alpha"_a = 1.0,
           "out"_a = py::none());
}

void bind_products(Binder& b) {
  b.operation("matmul", matmul,
              "The matrix product, in any layouts. It is sparse if both factors are.", "other"_a);
  b.operation(
      "mm", +[](X x, X other) { return sparse::mm(x, other); }, "matmul of two matrices.",
      "mat2"_a);
  b.operation("bmm", bmm, "matmul of two equally long batches of matrices.", "mat2"_a);
  b.method("__matmul__", unlocking(matmul), "", py::is_operator(), "other"_a);
  bind_addmm(b);
  b.function("_reducing_mm", unlocking(reducing_mm), "");
  b.function("sampled_addmm", unlocking(+[](X input, X mat1, X mat2, double beta, double alpha) {
               return sparse::sampled_addmm(input, mat1, mat2, {beta, alpha});
             }),
             "beta * input + alpha * (mat1 @ mat2) at the entries that the sparse input stores.",
             "input"_a, "mat1"_a, "mat2"_a, py::kw_only(), "beta"_a = 1.0, "alpha"_a = 1.0);
  b.function("_linear_gradients", unlocking(linear_gradients), "", "input"_a, "weight"_a,
             "output_grad"_a);
}

void bind_semi_structured(Binder& b) {
  using Maybe = const std::optional<Tensor>&;
  b.function("to_sparse_semi_structured", unlocking(+[](X x, Maybe mask) {
               return sparse::to_sparse_semi_structured(x, mask.value_or(Tensor()));
             }),
             "A matrix as 2:4: its nonzeros or stored entries, or those where the mask is true. A "
             "group of four with more than two is refused, and one with fewer gets stored zeros.",
             "x"_a, "mask"_a = py::none());
  b.function("semi_structured_mm",
             unlocking(+[](X a, X x, Maybe alpha, Maybe bias, bool transposes) {
               return sparse::semi_structured_mm(
                   a, x, {alpha.value_or(Tensor()), bias.value_or(Tensor()), transposes});
             }),
             "alpha[:, None] * (mat1 @ mat2) + bias[:, None] in one pass, for a 2:4 mat1. int8 is "
             "summed in int32, and the result takes the dtype of alpha and bias: int32 or float32.",
             "mat1"_a, "mat2"_a, py::kw_only(), "alpha"_a = py::none(), "bias"_a = py::none(),
             "transpose_result"_a = false);
}

void bind_builders(Binder& b) {
  b.function(
      "random",
      [](const Shape& size, double density, Layout layout, MaybeShape blocksize,
         std::optional<DType> dtype, std::optional<Device> device, bool requires_grad) {
        const Unlocked unlocked;
        return sparse::random(
            size, density,
            {layout, dtype.value_or(float32), device.value_or(cpu), requires_grad, blocksize});
      },
      "Standard normal values at round(density * positions) uniformly random positions, or blocks.",
      "size"_a, "density"_a, py::kw_only(), layout_argument(sparse_csr), "blocksize"_a = py::none(),
      "dtype"_a = py::none(), "device"_a = py::none(), "requires_grad"_a = false);
  b.function("_diags",
             unlocking(+[](const Tensors& diagonals, const std::vector<Int>& offsets,
                           MaybeShape shape, Layout layout, MaybeShape blocksize) {
               return sparse::diags(diagonals, offsets, {shape, layout, blocksize});
             }),
             "");
  b.function(
      "_assembler",
      [](X indices, const Shape& size, Layout layout, MaybeShape blocksize) {
        return py::cpp_function(
            [build = sparse::Assembler(indices, size, {layout, blocksize})](X values) {
              const Unlocked unlocked(is_long(values));
              return build(values);
            });
      },
      "");
  b.function("_invariant_checks_enabled", sparse::invariant_checks_enabled, "");
  b.function("_set_invariant_checks", sparse::set_invariant_checks, "");
}

}  // namespace

void bind_sparse(Binder& b) {
  bind_conversions(b);
  bind_parts(b);
  bind_products(b);
  bind_semi_structured(b);
  bind_builders(b);
  b.function("_stored_softmax", unlocking(sparse::softmax), "");
  b.function("_stored_log_softmax", unlocking(sparse::log_softmax), "");
}

}  // namespace sievegrad::python
