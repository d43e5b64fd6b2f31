#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

void sized_method(Binder& b, const char* name, Tensor (*function)(X, const Shape&),
                  const char* doc) {
  b.method(
      name,
      [call = unlocking(function)](X x, const Sizes& sizes) { return call(x, shape_from(sizes)); },
      doc);
}

/// Stands for memory that we cannot share, for as long as Python keeps it.
py::object new_original() {
  return py::capsule{new detail::Array(detail::compute::empty(0, uint8, cpu)),
                     [](void* held) { delete static_cast<detail::Array*>(held); }};
}

void mark_as_copy_of(X copy, const py::object& original) {
  detail::mark_as_copy(detail::raw_values(copy),
                       *py::capsule(original).get_pointer<detail::Array>());
}

/// Whether this is a copy that refuses writes, since they would not reach its original.
bool stands_for_view(X x) {
  const detail::Array& values = detail::raw_values(x);
  if (values.storage().originals.empty()) return false;
  const GradModeGuard recording(false);
  try {
    detail::check_write(values, false);
    return false;
  } catch (const ValueError&) {
    return true;
  }
}

/// Makes a copy that stands for a view a tensor of its own.
void forget_originals(X x) {
  auto& originals = detail::raw_values(x).storage().originals;
  if (!originals.empty()) originals.clear();
}

}  // namespace

void bind_shaping(Binder& b) {
  const char* reshaped = "The same elements in another shape, in which -1 stands for the rest.";
  const char* permuted =
      "Dimension i is dimension dims[i] of the input. A view of a strided tensor.";
  b.function("reshape", unlocking(reshape), reshaped, "input"_a, "shape"_a);
  b.function("permute", unlocking(permute), permuted, "input"_a, "dims"_a);
  sized_method(b, "reshape", reshape, reshaped);
  sized_method(b, "permute", permute, permuted);
  sized_method(b, "view", view, "reshape, refusing to copy.");
  sized_method(b, "expand", expand, "Broadcasts to a shape, in which -1 keeps a size.");
  b.operation("flatten", flatten, "Merges the dimensions from start_dim to end_dim.",
              "start_dim"_a = 0, "end_dim"_a = -1);
  b.operation("squeeze", squeeze, "Drops dim, or every dimension, if its size is 1.",
              "dim"_a = py::none());
  b.operation("unsqueeze", unsqueeze, "Inserts a dimension of size 1.", "dim"_a);
  b.operation("transpose", transpose,
              "Swaps two dimensions. CSR becomes CSC and BSR becomes BSC. A view, but for COO.",
              "dim0"_a, "dim1"_a);
  b.operation(
      "t", +[](X x) { return x.t(); }, "The transpose of a matrix.");
  b.property(
      "T", +[](X x) { return x.t(); }, "The transpose of a matrix.");
  b.property(
      "mT", +[](X x) { return transpose(x, -2, -1); }, "The last two dimensions swapped.");
  b.operation(
      "narrow",
      +[](X x, Int dim, Count start, Count length) { return narrow(x, dim, start, length); },
      "length positions from start. A view of a strided tensor.", "dim"_a, "start"_a, "length"_a);
  b.operation(
      "select", +[](X x, Int dim, Count index) { return select(x, dim, index); },
      "One position, without its dimension. A view of a strided tensor.", "dim"_a, "index"_a);
  b.operation("index_select", index_select, "A copy of the positions along dim that index lists.",
              "dim"_a, "index"_a);
  b.operation(
      "diagonal", diagonal,
      "The elements at (i, i + offset), as the last dimension. A view, or COO for a sparse tensor.",
      "offset"_a = 0, "dim1"_a = 0, "dim2"_a = 1);
  b.operation("tril", tril, "The entries on and below a diagonal, in the same layout.",
              "diagonal"_a = 0);
  b.operation("triu", triu, "The entries on and above a diagonal, in the same layout.",
              "diagonal"_a = 0);
  b.function("_new_original", new_original, "");
  b.function("_mark_as_copy", mark_as_copy_of, "");
  b.function("_stands_for_view", stands_for_view, "");
  b.function("_forget_originals", forget_originals, "");
  b.function("_block_diag", unlocking(block_diag), "");
  b.function("cat", unlocking(cat), "The tensors joined along dim.", "tensors"_a, "dim"_a = 0);
  b.function("stack", unlocking(stack), "The tensors joined along a new dimension.", "tensors"_a,
             "dim"_a = 0);
}

}  // namespace sievegrad::python
