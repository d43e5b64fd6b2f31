// A tensor from a description of its type alone.

#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/semi_structured.h>

namespace sievegrad {

using namespace detail;

namespace {

Form described_form(const Shape& size, const sparse::EmptyOptions& options) {
  if (options.index_dtype != int32 && options.index_dtype != int64)
    fail<DTypeError>("indices must be int32 or int64, not {}.", options.index_dtype);
  if (options.layout != strided && options.layout != sparse_semi_structured) {
    Form form = requested_form(options.layout, size, options.blocksize, options.dense_dim);
    form.index_dtype = options.index_dtype;
    return form;
  }
  if (options.blocksize || options.dense_dim != 0)
    fail<ValueError>("{} takes no blocksize or dense_dim. Leave them out.", options.layout);
  if (options.layout != strided) check_semi_structured_shape(size);
  return {options.layout, size};
}

Pattern described_pattern(const Form& form, std::optional<Int> nnz, Device device) {
  const Int whole = checked_numel(form.shape);
  if (form.layout == strided || form.is_semi_structured()) {
    const Int stored = form.layout == strided ? whole : whole / 2;
    if (nnz && *nnz != stored) {
      fail<ValueError>("a {} tensor of shape {} stores {} entries, not {}. Leave out nnz.",
                       form.layout, form.shape, stored, *nnz);
    }
    if (form.layout == strided) return {};
    return largest_in_groups(compute::zeros(form.shape, int8, device));
  }
  const Int cell = std::max<Int>(form.cell_size(), 1);
  if (nnz && (*nnz < 0 || *nnz > whole || *nnz % cell != 0)) {
    fail<ValueError>("nnz is {}, but counts scalars, so it must be a multiple of {} from 0 to {}.",
                     *nnz, cell, whole);
  }
  return pattern_on(device, form, nnz ? std::optional(*nnz / cell) : std::nullopt, [&] {
    if (nnz && *nnz != 0) {
      fail<ValueError>("on {}, {} entries need positions. Use sparse.random, or the meta device.",
                       device, *nnz);
    }
    return pattern_from_keys(compute::empty(0, int64, device), form);
  });
}

}  // namespace

const Operation sparse_empty_op(
    sparse::empty,
    "sparse.empty(size, *, layout=sparse_csr, dtype=None, device=None, requires_grad=False, "
    "blocksize=None, dense_dim=0, index_dtype=None, nnz=None, masked=False)",
    "An uninitialised tensor of any type.", shapes::given, in::Nowhere);
Tensor sparse::empty(const Shape& size, const EmptyOptions& options) {
  return sparse_empty_op.call(size, options, [&] {
    const Pattern pattern =
        described_pattern(described_form(size, options), options.nnz, options.device);
    const Shape shape = pattern.is_sparse() ? pattern.values_shape() : size;
    const Tensor values =
        sievegrad::empty(shape, {options.dtype, options.device, options.requires_grad});
    return wrap(values_of(values), pattern,
                options.masked ? compute::zeros(shape, boolean, options.device) : Array());
  });
}

}  // namespace sievegrad
