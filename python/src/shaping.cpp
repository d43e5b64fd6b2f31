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

Tensor view(X x, const Shape& shape) {
  Tensor shown = reshape(x, shape);
  if (shown.numel() > 0 && shown.data_ptr() != x.data_ptr()) {
    throw ShapeError("view: strides " + to_string(x.strides()) + " cannot show the shape " +
                     to_string(shape) + " without a copy. Use reshape.");
  }
  return shown;
}

}  // namespace

void bind_shaping(Binder& b) {
  const char* reshaped = "The same elements in another shape, in which -1 stands for the rest.";
  const char* permuted = "A view whose dimension i is dimension dims[i] of the input.";
  b.function("reshape", unlocking(reshape), reshaped, "input"_a, "shape"_a);
  b.function("permute", permute, permuted, "input"_a, "dims"_a);
  sized_method(b, "reshape", reshape, reshaped);
  sized_method(b, "permute", permute, permuted);
  sized_method(b, "view", view, "reshape, refusing to copy.");
  sized_method(b, "expand", expand, "A view broadcast to a shape, in which -1 keeps a size.");
  b.operation("flatten", flatten, "Merges the dimensions from start_dim to end_dim.",
              "start_dim"_a = 0, "end_dim"_a = -1);
  b.operation("squeeze", squeeze, "Drops dim, or every dimension, if its size is 1.",
              "dim"_a = py::none());
  b.operation("unsqueeze", unsqueeze, "Inserts a dimension of size 1.", "dim"_a);
  b.operation("transpose", transpose, "A view with two dimensions swapped. CSR becomes CSC.",
              "dim0"_a, "dim1"_a);
  b.operation(
      "t", +[](X x) { return x.t(); }, "The transpose of a matrix, as a view.");
  b.property(
      "T", +[](X x) { return x.t(); }, "The transpose of a matrix, as a view.");
  b.property(
      "mT", +[](X x) { return transpose(x, -2, -1); },
      "A view with the last two dimensions swapped.");
  b.operation("narrow", narrow, "A view of length positions from start.", "dim"_a, "start"_a,
              "length"_a);
  b.operation("select", sievegrad::select, "A view of one position, without its dimension.",
              "dim"_a, "index"_a);
  b.operation("index_select", index_select, "A copy of the positions along dim that index lists.",
              "dim"_a, "index"_a);
  b.function("cat", unlocking(cat), "The tensors joined along dim.", "tensors"_a, "dim"_a = 0);
  b.function("stack", unlocking(stack), "The tensors joined along a new dimension.", "tensors"_a,
             "dim"_a = 0);
}

}  // namespace sievegrad::python
