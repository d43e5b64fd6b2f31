#include <sievegrad/core/detail/fail.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/number_range.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeDType = std::optional<DType>;
using MaybeDevice = std::optional<Device>;

/// Binds `make(arguments..., options)`, with the options as keywords.
template <class... Arguments, class Make, class... Extra>
void factory(Binder& b, const char* name, Make make, const char* doc, const Extra&... extra) {
  b.function(
      name,
      [make](Arguments... arguments, MaybeDType dtype, MaybeDevice device, bool requires_grad) {
        const Unlocked unlocked;
        return make(arguments..., {dtype, device, requires_grad});
      },
      doc, extra..., py::kw_only(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false);
}

/// The size is given as arguments, as one sequence, or by name.
Shape size_from(const Sizes& sizes, const std::optional<Shape>& named) {
  if (named && !sizes.empty()) refuse_sizes();
  return named ? *named : shape_from(sizes);
}

void sized_factory(Binder& b, const char* name, Tensor (*make)(const Shape&, const TensorOptions&),
                   const char* doc) {
  b.function(
      name,
      [make](const Sizes& sizes, const std::optional<Shape>& size, MaybeDType dtype,
             MaybeDevice device, bool requires_grad) {
        const Shape shape = size_from(sizes, size);
        const Unlocked unlocked;
        return make(shape, {dtype, device, requires_grad});
      },
      doc, "size"_a = py::none(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false);
}

Tensor zeros_in(const Sizes& sizes, const std::optional<Shape>& size, Layout layout,
                const std::optional<Shape>& blocksize, MaybeDType dtype, MaybeDevice device,
                bool requires_grad) {
  const Shape shape = size_from(sizes, size);
  const Unlocked unlocked;
  const detail::ErrorScope scope("zeros");
  if (layout == strided) {
    if (blocksize)
      detail::fail<ValueError>("a blocksize needs the layout sparse_bsr or sparse_bsc.");
    return zeros(shape, {dtype, device, requires_grad});
  }
  const bool stores_half = layout == sparse_semi_structured;
  Tensor made = sparse::empty(shape, {.layout = layout,
                                      .dtype = dtype.value_or(float32),
                                      .device = device.value_or(cpu),
                                      .blocksize = blocksize,
                                      .nnz = stores_half ? std::nullopt : std::optional(0)});
  return zeros_like(made, {.requires_grad = requires_grad});
}

Tensor empty_in(const Sizes& sizes, const std::optional<Shape>& size, MaybeDType dtype,
                MaybeDevice device, bool requires_grad, Layout layout,
                const std::optional<Shape>& blocksize, Int dense_dim, MaybeDType index_dtype,
                std::optional<Int> nnz, bool masked) {
  const Shape shape = size_from(sizes, size);
  const Unlocked unlocked;
  if (layout == strided && !blocksize && dense_dim == 0 && !nnz && !masked)
    return empty(shape, {dtype, device, requires_grad});
  const detail::ErrorScope scope("empty");
  return sparse::empty(shape, {layout, dtype.value_or(float32), device.value_or(cpu), requires_grad,
                               blocksize, dense_dim, index_dtype.value_or(int64), nnz, masked});
}

Tensor identity(Count n, std::optional<Count> m, Layout layout, MaybeDType dtype,
                MaybeDevice device, bool requires_grad) {
  const detail::ErrorScope scope("eye");
  const Unlocked unlocked;
  const Tensor matrix =
      sparse::diags({ones({}, {dtype, device})}, {0},
                    {Shape{n.code, m.value_or(n).code}, layout == strided ? sparse_coo : layout});
  return (layout == strided ? matrix.to_dense() : matrix).requires_grad_(requires_grad);
}

Tensor counted(Scalar start, std::optional<Scalar> end, Scalar step, const TensorOptions& options) {
  return end ? arange(start, *end, step, options) : arange(0, start, step, options);
}

/// Refuses a number, or a tensor's present entries, that `dtype` cannot hold.
void check_numbers(const std::string& caller, const Operand& x, DType dtype) {
  const detail::Untraced untraced;
  const detail::ErrorScope scope(caller);
  if (x.is_number()) return detail::check_fits(x.number(), dtype);
  const NoGradGuard no_grad;
  detail::check_fits(detail::filled(x.tensor().detach()), dtype);
}

}  // namespace

void bind_creation(Binder& b) {
  b.function("_check_fits", check_numbers, "", "caller"_a, "numbers"_a, "dtype"_a);
  b.function(
      "empty", empty_in,
      "An uninitialised tensor of any type. On the meta device, `nnz` is its count of stored "
      "scalars, or None for unknown. Elsewhere it stores as few as its layout allows.",
      "size"_a = py::none(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false, layout_argument(strided), "blocksize"_a = py::none(),
      "dense_dim"_a = 0, "index_dtype"_a = py::none(), "nnz"_a = py::none(), "masked"_a = false);
  b.function("zeros", zeros_in, "A tensor of zeros, which a sparse layout does not store.",
             "size"_a = py::none(), layout_argument(strided), "blocksize"_a = py::none(),
             "dtype"_a = py::none(), "device"_a = py::none(), "requires_grad"_a = false);
  sized_factory(b, "ones", ones, "A tensor of ones.");
  sized_factory(b, "rand", rand, "Uniform numbers on [0, 1).");
  sized_factory(b, "randn", randn, "Standard normal numbers.");
  factory<const Shape&, Scalar>(b, "full", full, "A tensor of one value.", "size"_a,
                                "fill_value"_a);
  b.function("_spdiags", unlocking(sparse::spdiags), "");
  b.function("eye", identity, "Ones on the diagonal of an n x m matrix.", "n"_a, "m"_a = py::none(),
             py::kw_only(), layout_argument(strided), "dtype"_a = py::none(),
             "device"_a = py::none(), "requires_grad"_a = false);
  factory<Count>(b, "randperm", randperm, "The numbers below n in random order.", "n"_a);
  factory<Int, Int, const Shape&>(b, "_randint", randint, "", "low"_a, "high"_a, "size"_a);
  factory<Scalar, std::optional<Scalar>, Scalar>(
      b, "arange", counted, "start, start + step, ... short of end. One argument is the end.",
      "start"_a, "end"_a = py::none(), "step"_a = 1);

  factory<X>(b, "empty_like", empty_like, "Uninitialised values on the pattern of input.",
             "input"_a);
  factory<X>(b, "zeros_like", zeros_like, "Zeros on the pattern of input.", "input"_a);
  factory<X>(b, "ones_like", ones_like, "Ones on the pattern of input.", "input"_a);
  factory<X>(b, "rand_like", rand_like, "Uniform numbers on the pattern of input.", "input"_a);
  factory<X>(b, "randn_like", randn_like, "Normal numbers on the pattern of input.", "input"_a);
  factory<X, Scalar>(b, "full_like", full_like, "One value on the pattern of input.", "input"_a,
                     "fill_value"_a);

  factory<X, X, const Shape&>(b, "_sparse_coo_tensor", sparse_coo_tensor, "", "indices"_a,
                              "values"_a, "size"_a);
  for (const auto& [name, build] : {std::pair("_sparse_csr_tensor", &sparse_csr_tensor),
                                    std::pair("_sparse_csc_tensor", &sparse_csc_tensor),
                                    std::pair("_sparse_bsr_tensor", &sparse_bsr_tensor),
                                    std::pair("_sparse_bsc_tensor", &sparse_bsc_tensor)}) {
    factory<X, X, X, const Shape&>(b, name, build, "", "offsets"_a, "indices"_a, "values"_a,
                                   "size"_a);
  }
}

}  // namespace sievegrad::python
