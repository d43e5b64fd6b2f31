#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

template <Tensor (Tensor::*member)() const>
void accessor(Binder& b, const char* name, const char* doc) {
  b.method(name, unlocking(+[](X x) { return (x.*member)(); }), doc);
}

Tensor to_sparse(X x, Layout layout, const std::optional<Shape>& blocksize) {
  if (blocksize) throw ValueError("to_sparse: " + to_string(layout) + " has no blocks.");
  return x.to_sparse(layout);
}

/// The fused backward of `linear` on matrices, for an autograd other than ours.
std::pair<Tensor, Tensor> linear_gradients(X input, X weight, X output_grad) {
  using namespace detail;
  const ErrorScope scope("linear");
  check_inputs(std::array<Input, 3>{input, weight, output_grad});
  check_same_dtype(input, weight);
  check_same_dtype(output_grad, weight);
  const Pattern& pattern = sparse_pattern(weight);
  if (input.shape() != Shape{input.size(0), pattern.columns()} ||
      output_grad.shape() != Shape{input.size(0), pattern.rows()}) {
    fail<ShapeError>("shapes {} and {} do not fit a weight of {}.", input.shape(),
                     output_grad.shape(), weight.shape());
  }
  const auto grads =
      compute::spmm_backward(pattern, values_of(weight), floating_values(input).transposed(),
                             strided_values(output_grad).transposed());
  return {wrap(grads.x.transposed()), wrap(grads.values)};
}

}  // namespace

void bind_sparse(Binder& b) {
  accessor<&Tensor::to_dense>(b, "to_dense", "The strided form, with zeros at unstored entries.");
  accessor<&Tensor::to_sparse_csr>(b, "to_sparse_csr", "The nonzeros, or stored entries, by rows.");
  accessor<&Tensor::to_sparse_csc>(b, "to_sparse_csc",
                                   "The nonzeros, or stored entries, by columns.");
  accessor<&Tensor::values>(b, "values",
                            "The stored values in canonical order: a differentiable view.");
  accessor<&Tensor::flat_values>(b, "flat_values", "The stored values in any layout, as a vector.");
  accessor<&Tensor::crow_indices>(b, "crow_indices", "A copy of where each row of CSR starts.");
  accessor<&Tensor::col_indices>(b, "col_indices", "A copy of the column of each entry of CSR.");
  accessor<&Tensor::ccol_indices>(b, "ccol_indices", "A copy of where each column of CSC starts.");
  accessor<&Tensor::row_indices>(b, "row_indices", "A copy of the row of each entry of CSC.");
  b.method("to_sparse", unlocking(to_sparse),
           "The nonzeros, or stored entries, in a sparse layout.", py::kw_only(), "layout"_a,
           "blocksize"_a = py::none());
  b.method("with_values", unlocking(+[](X x, X values) { return x.with_values(values); }),
           "The same pattern, shared, with other values. Differentiable.", "values"_a);
  b.method("sparse_mask", unlocking(+[](X x, X mask) { return x.sparse_mask(mask); }),
           "This tensor's entries where the sparse mask stores one, on mask's pattern.", "mask"_a);

  b.operation("matmul", matmul,
              "The matrix product. One operand may be sparse; the result is strided.", "other"_a);
  b.operation("mm", sparse::mm, "matmul of two matrices.", "mat2"_a);
  b.method("__matmul__", unlocking(matmul), "", py::is_operator(), "other"_a);
  b.function("sampled_addmm", unlocking(+[](X input, X mat1, X mat2, double beta, double alpha) {
               return sparse::sampled_addmm(input, mat1, mat2, {beta, alpha});
             }),
             "beta * input + alpha * (mat1 @ mat2) at the entries that the sparse input stores.",
             "input"_a, "mat1"_a, "mat2"_a, py::kw_only(), "beta"_a = 1.0, "alpha"_a = 1.0);
  b.function(
      "random",
      [](const Shape& size, double density, Layout layout, std::optional<DType> dtype,
         std::optional<Device> device, bool requires_grad) {
        const Unlocked unlocked;
        return sparse::random(
            size, density, {layout, dtype.value_or(float32), device.value_or(cpu), requires_grad});
      },
      "Standard normal values at round(density * rows * columns) uniformly random positions.",
      "size"_a, "density"_a, py::kw_only(),
      py::arg_v("layout", sparse_csr, "_types.layout.sparse_csr"), "dtype"_a = py::none(),
      "device"_a = py::none(), "requires_grad"_a = false);
  b.function(
      "_to_parts", [](X x) { return to_parts(x).tensors; }, "", "x"_a);
  b.function("_from_parts", unlocking(+[](Layout layout, const Shape& shape, const Tensors& parts) {
               return from_parts({layout, shape}, parts);
             }),
             "", "layout"_a, "shape"_a, "parts"_a);
  b.function("_linear_gradients", unlocking(linear_gradients), "", "input"_a, "weight"_a,
             "output_grad"_a);
}

}  // namespace sievegrad::python
