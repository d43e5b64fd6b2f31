#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/unknown_sizes.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

Scalar item(X x) {
  if (is_floating_point(x.dtype())) return x.item<double>();
  return x.dtype() == boolean ? Scalar(x.item<bool>()) : Scalar(x.item<Int>());
}

SizeTuple shape_with_symbols(X x) {
  detail::Tracer* tracer = detail::active_tracer();
  Shape codes = tracer == nullptr ? detail::placeholder_shape(x) : tracer->shape_codes(x);
  const detail::DimSet unknown = detail::unknown_dims(x);
  for (Int d = 0; d < codes.size(); ++d) {
    if (unknown[d]) codes[d] = Count::unknown;
  }
  return size_tuple(codes);
}

Count nnz_with_symbols(X x) {
  if (!x.is_nnz_known()) return {Count::unknown};
  detail::Tracer* tracer = detail::active_tracer();
  return {tracer == nullptr ? x.nnz() : tracer->nnz_code(x)};
}

Count byte_count(X x) { return {x.is_nnz_known() ? x.nbytes() : Count::unknown}; }

Count numel_with_symbols(X x) {
  if (detail::unknown_dims(x).any()) return {Count::unknown};
  detail::Tracer* tracer = detail::active_tracer();
  if (tracer == nullptr) return {x.numel()};
  Int product = 1;
  for (const Int code : tracer->shape_codes(x)) product = tracer->combine('*', product, code);
  return {product};
}

py::object strides_of(X x, MaybeInt dim) {
  const detail::ErrorScope scope("stride");
  if (!dim) return to_python(x.strides());
  if (x.dim() == 0) detail::fail<IndexError>("a tensor without dimensions has no stride.");
  return py::int_(x.strides()[detail::wrap_dim(*dim, x.dim())]);
}

bool is_in_format(X x, const py::object& format) {
  if (format.is_none()) return x.is_contiguous();
  return package_object("_formats", "has_format")(x, format).cast<bool>();
}

/// Returns the very same Python object where nothing changes.
Self converted(const Self& self, Device device, DType dtype) {
  Tensor result;
  {
    const Unlocked unlocked(is_long(self.tensor));
    result = self.tensor.to(device).to(dtype);
  }
  return result.is_same(self.tensor) ? self : Self{to_python(result), result};
}

constexpr const char* nnz_doc = R"doc(The count of stored scalars.

Stored zeros count, and so does every element of a block or of a strided tensor. It is None
for a tensor on the meta device whose count would depend on values.

Example:
    >>> sg.eye(4).to_sparse_csr().nnz
    4
    >>> sg.eye(4).to_sparse_bsr((2, 2)).nnz
    8)doc";

constexpr const char* is_masked_doc =
    R"doc(Whether the tensor has a mask, so that entries may be absent.

Example:
    >>> x = sg.ones(2)
    >>> x.is_masked, sg.masked.masked_tensor(x, sg.tensor([True, False])).is_masked
    (False, True))doc";

constexpr const char* blocksize_doc =
    R"doc(The height and width of a block, or None outside BSR and BSC.

Example:
    >>> sg.ones(4, 6).to_sparse_bsr((2, 3)).blocksize
    (2, 3))doc";

constexpr const char* batch_dim_doc = R"doc(Returns the count of batch dimensions.

Returns:
    The count of dimensions before the rows and columns of CSR, CSC, BSR or BSC. It is 0
    in the other layouts.

Example:
    >>> sg.ones(5, 2, 3).to_sparse_csr().batch_dim()
    1)doc";

}  // namespace

void bind_tensor(Binder& b) {
  b.module.attr("Size") = make_size_type();
  b.publish("Size");
  b.property("shape", shape_with_symbols,
             "The size of each dimension; None for one that the meta device cannot know.");
  b.property("T", as_function<&Tensor::t>, "The transpose of a matrix.");
  b.property(
      "mT", +[](X x) { return transpose(x, -2, -1); }, "The last two dimensions swapped.");
  b.property("ndim", as_function<&Tensor::dim>, "The count of dimensions.");
  b.property("dtype", as_function<&Tensor::dtype>, "The type of the elements.");
  b.property("device", as_function<&Tensor::device>, "Where the memory lives.");
  b.property("layout", as_function<&Tensor::layout>, "How the entries are stored.");
  b.property("nnz", nnz_with_symbols, nnz_doc);
  b.property("nbytes", byte_count,
             "Bytes of the stored values, indices and mask; None where `nnz` is.");
  b.property("is_sparse", as_function<&Tensor::is_sparse>, "True in every layout but strided.");
  b.property(
      "is_cuda", +[](X x) { return x.device().is_cuda(); }, "Whether it lives on a GPU.");
  b.property(
      "is_meta", +[](X x) { return x.device().is_meta(); }, "Whether it has a type and no values.");
  b.property("is_masked", as_function<&Tensor::is_masked>, is_masked_doc);
  b.property("blocksize", as_function<&Tensor::blocksize>, blocksize_doc);

  b.method("dim", as_function<&Tensor::dim>, "The count of dimensions.");
  b.method("batch_dim", as_function<&Tensor::batch_dim>, batch_dim_doc);
  b.method("sparse_dim", as_function<&Tensor::sparse_dim>, "The count of sparse dimensions.");
  b.method("dense_dim", as_function<&Tensor::dense_dim>,
           "The count of trailing dimensions that are stored whole.");
  b.method(
      "is_coalesced", +[](X) { return true; },
      "True: patterns are always sorted and free of duplicates.");
  b.method("numel", numel_with_symbols, "The product of the shape; None where a size is.");
  b.function("numel", numel_with_symbols, "The product of the shape; None where a size is.",
             "input"_a);
  b.method(
      "element_size", +[](X x) { return element_size(x.dtype()); }, "Bytes in one element.");
  b.method(
      "data_ptr", +[](X x) { return reinterpret_cast<Int>(x.data_ptr()); },
      "The address of the first element.");
  b.method("stride", strides_of, "The steps between elements, in elements, or the one along `dim`.",
           "dim"_a = py::none());
  b.method("is_contiguous", is_in_format,
           "Whether it is strided, without gaps, and row-major or in that format.",
           "memory_format"_a = py::none());
  const auto is_floating = +[](X x) { return is_floating_point(x.dtype()); };
  b.method("is_floating_point", is_floating, "Whether the dtype is a floating one.");
  b.function("is_floating_point", is_floating, "Whether the dtype is a floating one.", "input"_a);
  b.method("item", item, "The only element, as a Python number.");
  b.method(
      "__repr__", +[](X x) { return to_string(x); }, "");
  b.method("_convert", converted, "", "device"_a, "dtype"_a);
  b.method(
      "coalesce", [](const Self& self) { return self; },
      "This tensor: patterns are always sorted and free of duplicates.");
}

}  // namespace sievegrad::python
