#include <sievegrad/core/detail/fail.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/number_range.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

/// The size is given as arguments, as one sequence, or by name.
Shape size_from(const Sizes& sizes, MaybeShape named) {
  if (named && !sizes.empty()) refuse_sizes();
  return named ? *named : shape_from(sizes);
}

Tensor zeros_in(const Sizes& sizes, MaybeShape size, Layout layout, MaybeShape blocksize,
                MaybeDType dtype, MaybeDevice device, bool requires_grad) {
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
                                      .dtype = dtype.value_or(get_default_dtype()),
                                      .device = device.value_or(cpu),
                                      .blocksize = blocksize,
                                      .nnz = stores_half ? std::nullopt : std::optional(0)});
  return zeros_like(made, {.requires_grad = requires_grad});
}

Tensor empty_in(const Sizes& sizes, MaybeShape size, MaybeDType dtype, MaybeDevice device,
                bool requires_grad, Layout layout, MaybeShape blocksize, Int dense_dim,
                MaybeDType index_dtype, MaybeInt nnz, bool masked) {
  const Shape shape = size_from(sizes, size);
  const Unlocked unlocked;
  if (layout == strided && !blocksize && dense_dim == 0 && !nnz && !masked)
    return empty(shape, {dtype, device, requires_grad});
  const detail::ErrorScope scope("empty");
  return sparse::empty(
      shape, {layout, dtype.value_or(get_default_dtype()), device.value_or(cpu), requires_grad,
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
  b.internal("_check_fits", check_numbers, "caller"_a, "numbers"_a, "dtype"_a);
  b.internal("_finfo", finfo, "type"_a);
  b.internal("_iinfo", iinfo, "type"_a);
  b.function("get_default_dtype", get_default_dtype,
             "The dtype of Python's floats, and of new floating tensors. At first float32.");
  b.function("set_default_dtype", set_default_dtype,
             "Sets the floating dtype of Python's floats, new tensors and layers, and of what "
             "integers give when they are divided. An exported program keeps the one that it was "
             "exported under.",
             "d"_a);
  b.function("promote_types", promote_types, "The smallest dtype that holds both.", "type1"_a,
             "type2"_a);
  b.function("result_type", result_type, "The dtype of tensor + other.", "tensor"_a, "other"_a);
  b.function("can_cast", can_cast,
             "Whether `to` is of the same kind (bool, integer, floating) or a higher one.",
             "from_"_a, "to"_a);
  b.function(
      "empty", empty_in,
      "An uninitialised tensor of any type. On the meta device, `nnz` is its count of stored "
      "scalars, or None for unknown. Elsewhere it stores as few as its layout allows. It also "
      "takes `memory_format`.",
      "size"_a = py::none(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false, layout_argument(strided), "blocksize"_a = py::none(),
      "dense_dim"_a = 0, "index_dtype"_a = py::none(), "nnz"_a = py::none(), "masked"_a = false);
  b.function("zeros", zeros_in, "A tensor of zeros, which a sparse layout does not store.",
             "size"_a = py::none(), layout_argument(strided), "blocksize"_a = py::none(),
             "dtype"_a = py::none(), "device"_a = py::none(), "requires_grad"_a = false);
  b.function("eye", identity, "Ones on the diagonal of an n x m matrix.", "n"_a, "m"_a = py::none(),
             py::kw_only(), layout_argument(strided), "dtype"_a = py::none(),
             "device"_a = py::none(), "requires_grad"_a = false);
  b.function(
      "arange",
      [](Scalar start, std::optional<Scalar> end, Scalar step, MaybeDType dtype, MaybeDevice device,
         bool requires_grad) {
        const Unlocked unlocked;
        return arange(end ? start : 0, end.value_or(start), step, {dtype, device, requires_grad});
      },
      "start, start + step, ... short of end. One argument is the end.", "start"_a,
      "end"_a = py::none(), "step"_a = 1, py::kw_only(), "dtype"_a = py::none(),
      "device"_a = py::none(), "requires_grad"_a = false);
}

}  // namespace sievegrad::python
