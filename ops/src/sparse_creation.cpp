#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/sampling.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/entries.h>

#include <cmath>

namespace sievegrad {

using namespace detail;

namespace {

Tensor as_asked(const Array& values, const Placement& placement, const TensorOptions& options) {
  if (options.dtype) check_fits(values, *options.dtype);
  const Array given = prim::cast(values, options.dtype.value_or(values.dtype()));
  const Tensor built =
      placed(prim::view(given), placement).to(options.device.value_or(values.device()));
  return options.requires_grad && !built.requires_grad() ? built.detach().requires_grad_() : built;
}

DType shown_dtype(const Tensor& indices) { return indices.dtype() == int32 ? int32 : int64; }

void check_values_shape(const Tensor& values, const Shape& expected, Int count) {
  if (values.shape() != expected) {
    fail<ShapeError>("there are {} indices, which need values of shape {}, not {}.", count,
                     expected, values.shape());
  }
}

/// The form whose grid the [dimensions, count] `indices` address.
Form addressed_form(const Tensor& indices, const Shape& size, Layout layout,
                    const std::optional<Shape>& blocksize) {
  if (indices.dim() != 2 || indices.size(0) > size.size()) {
    fail<ShapeError>(
        "indices has shape {}, but must be [dimensions, count], with at most the {} dimensions of "
        "the size {}. A list of points must be transposed.",
        indices.shape(), size.size(), size);
  }
  Form form = requested_form(layout, size, blocksize, size.size() - indices.size(0));
  form.index_dtype = shown_dtype(indices);
  return form;
}

Shape listed_values_shape(const Form& form, Int count) {
  return joined(count, part_of(form.shape, form.grid_rank(), form.shape.size()));
}

Tensor compressed_tensor(Layout layout, const Tensor& offsets, const Tensor& indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  Form form{layout, size, size.size() - offsets.dim() - 1};
  if (!form.is_compressed() || form.is_semi_structured())
    fail<LayoutError>("{} is not a compressed layout.", layout);
  const Int batch_rank = offsets.dim() - 1;
  if (batch_rank < 0 || form.dense_dim < 0 ||
      (indices.dim() != 1 &&
       (indices.dim() != offsets.dim() ||
        part_of(indices.shape(), 0, batch_rank) != part_of(offsets.shape(), 0, batch_rank)))) {
    fail<ShapeError>(
        "{} and {} must be vectors, or batches of them for a batch of matrices, but have shapes "
        "{} and {} for the size {}.",
        offsets_name(form), indices_name(form), offsets.shape(), indices.shape(), size);
  }
  if (form.has_blocks()) {
    if (values.dim() < indices.dim() + 2) {
      fail<ShapeError>("the values have shape {}, but each of the {} indices needs a block.",
                       values.shape(), indices.numel());
    }
    form.blocksize = part_of(values.shape(), indices.dim(), indices.dim() + 2);
  }
  form.index_dtype = promote_types(shown_dtype(offsets), shown_dtype(indices));
  check_form(form);
  const Placement placement =
      place_compressed(strided_values(offsets), strided_values(indices), form);
  check_values_shape(values, joined(indices.shape(), form.cell()), indices.numel());
  return as_asked(prim::reshape(strided_values(values), joined(indices.numel(), form.cell())),
                  placement, options);
}

Tensor assemble_on(const Tensor& like, const Tensor& slots, const Tensor& values);

const Operation assemble_op(assemble_on, "Assembler(like, slots, values)",
                            "Adds each of the values to its slot of like's pattern.",
                            shapes::on_pattern, in::Nowhere);
Tensor assemble_on(const Tensor& like, const Tensor& slots, const Tensor& values) {
  return assemble_op.call(like, slots, values, [&] {
    const Array listed = copy_indices(strided_values(slots), "slots");
    const Int slot_size = values.dim() == 0 ? 0 : product(values.shape(), 1, values.dim());
    const Int count = value_count(like) / std::max<Int>(slot_size, 1);
    if (values.dim() == 0 || listed.shape() != Shape(values.size(0)) ||
        count * slot_size != value_count(like)) {
      fail<ShapeError>("values of shape {} do not suit {} indices.", values.shape(),
                       listed.numel());
    }
    if (slot_size == 0) return like.with_values(flatten(values));
    check_index_range(listed, count, "slots");
    return placed(strided_values(values),
                  {sparse_pattern(like), {listed, count, IndexMap::Sources::MayRepeat}});
  });
}

}  // namespace

const Operation sparse_coo_tensor_op(
    sparse_coo_tensor,
    "sparse_coo_tensor(indices, values, size, *, dtype=None, device=None, requires_grad=False)",
    "Entry k has the coordinates indices[:, k] and the value values[k].", shapes::given,
    in::Private);
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Shape& size,
                         const TensorOptions& options) {
  return sparse_coo_tensor_op.call(indices, values, size, options, [&] {
    const Form form = addressed_form(indices, size, sparse_coo, {});
    check_values_shape(values, listed_values_shape(form, indices.size(1)), indices.size(1));
    return as_asked(strided_values(values), place_coordinates(strided_values(indices), form),
                    options);
  });
}

const Operation sparse_csr_tensor_op(sparse_csr_tensor,
                                     "sparse_csr_tensor(crow_indices, col_indices, values, size, "
                                     "*, dtype=None, device=None, requires_grad=False)",
                                     "A tensor from its compressed rows.", shapes::given,
                                     in::Private);
Tensor sparse_csr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  return sparse_csr_tensor_op.call(crow_indices, col_indices, values, size, options, [&] {
    return compressed_tensor(sparse_csr, crow_indices, col_indices, values, size, options);
  });
}

const Operation sparse_csc_tensor_op(sparse_csc_tensor,
                                     "sparse_csc_tensor(ccol_indices, row_indices, values, size, "
                                     "*, dtype=None, device=None, requires_grad=False)",
                                     "A tensor from its compressed columns.", shapes::given,
                                     in::Private);
Tensor sparse_csc_tensor(const Tensor& ccol_indices, const Tensor& row_indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  return sparse_csc_tensor_op.call(ccol_indices, row_indices, values, size, options, [&] {
    return compressed_tensor(sparse_csc, ccol_indices, row_indices, values, size, options);
  });
}

const Operation sparse_bsr_tensor_op(sparse_bsr_tensor,
                                     "sparse_bsr_tensor(crow_indices, col_indices, values, size, "
                                     "*, dtype=None, device=None, requires_grad=False)",
                                     "A tensor from its compressed rows of blocks.", shapes::given,
                                     in::Private);
Tensor sparse_bsr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  return sparse_bsr_tensor_op.call(crow_indices, col_indices, values, size, options, [&] {
    return compressed_tensor(sparse_bsr, crow_indices, col_indices, values, size, options);
  });
}

const Operation sparse_bsc_tensor_op(sparse_bsc_tensor,
                                     "sparse_bsc_tensor(ccol_indices, row_indices, values, size, "
                                     "*, dtype=None, device=None, requires_grad=False)",
                                     "A tensor from its compressed columns of blocks.",
                                     shapes::given, in::Private);
Tensor sparse_bsc_tensor(const Tensor& ccol_indices, const Tensor& row_indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  return sparse_bsc_tensor_op.call(ccol_indices, row_indices, values, size, options, [&] {
    return compressed_tensor(sparse_bsc, ccol_indices, row_indices, values, size, options);
  });
}

const Operation sparse_compressed_tensor_op(
    sparse_compressed_tensor,
    "sparse_compressed_tensor(compressed_indices, plain_indices, values, size, layout, *, "
    "dtype=None, device=None, requires_grad=False)",
    "A tensor in any of the four compressed layouts.", shapes::given, in::Nowhere);
Tensor sparse_compressed_tensor(const Tensor& compressed_indices, const Tensor& plain_indices,
                                const Tensor& values, const Shape& size, Layout layout,
                                const TensorOptions& options) {
  return sparse_compressed_tensor_op.call(
      compressed_indices, plain_indices, values, size, layout, options, [&] {
        return compressed_tensor(layout, compressed_indices, plain_indices, values, size, options);
      });
}

bool sparse::invariant_checks_enabled() {
  return thread_checks_invariants().value_or(checks_invariants());
}

void sparse::set_invariant_checks(bool enabled) {
  checks_invariants() = enabled;
  if (thread_checks_invariants()) thread_checks_invariants() = enabled;
}

sparse::check_sparse_tensor_invariants::check_sparse_tensor_invariants(bool enable)
    : outer_(std::exchange(thread_checks_invariants(), enable)) {}

sparse::check_sparse_tensor_invariants::~check_sparse_tensor_invariants() {
  thread_checks_invariants() = outer_;
}

sparse::Assembler::Assembler(const Tensor& indices, const Shape& size,
                             const AssemblerOptions& options) {
  const ErrorScope scope("Assembler");
  refuse_in_trace("Assembler", Escape::Unrecorded);
  const Form form = addressed_form(indices, size, options.layout, options.blocksize);
  placement_ = std::make_shared<Placement>(place_coordinates(strided_values(indices), form));
  values_shape_ = listed_values_shape(form, indices.size(1));
}

Tensor sparse::Assembler::operator()(const Tensor& values) const {
  const Pattern& pattern = placement_->pattern;
  const auto assemble_values = [&] {
    check_values_shape(values, values_shape_, values_shape_[0]);
    if (values.device() != pattern.device()) {
      fail<DeviceError>("the indices are on {} and the values on {}. Move them with to().",
                        pattern.device(), values.device());
    }
    return placed(strided_values(values), *placement_);
  };
  if (active_tracer() == nullptr) return enter("Assembler", {values}, assemble_values);
  // A program holds tensors alone, so the placement becomes two of its constants.
  const IndexMap& destinations = placement_->destinations;
  Tensor like;
  Tensor slots;
  {
    const Untraced untraced;
    like = wrap(compute::zeros(pattern.values_shape(), boolean, pattern.device()), pattern);
    slots = wrap(destinations.defined() ? compute::clone(destinations.sources())
                                        : compute::iota(values_shape_[0], pattern.device()));
  }
  return assemble_on(like, slots, values);
}

constexpr const char* sparse_random_doc =
    R"doc(Makes a sparse tensor with standard normal values at uniformly random positions.

Time and memory follow the count of stored entries, so the shape may be very large.

Args:
    size: The shape.
    density: The share of positions, or of blocks, to store, from 0 to 1. The count is
        rounded to the nearest whole number. 2:4 takes only 0.5.
    layout: Any sparse layout.
    dtype: A floating dtype, or None for the default one.
    device: The device, or None for the CPU.
    requires_grad: Whether the result is a leaf that collects gradients.
    blocksize: A block's height and width, for BSR and BSC.
    generator: The source of random numbers, or None for the global one.

Returns:
    A new sparse tensor.

Raises:
    ValueError: The density is out of range.
    ShapeError: The shape is not a multiple of the block.

Example:
    >>> sg.sparse.random((100, 200), 0.01).nnz
    200)doc";
const Operation sparse_random_op(
    sparse::random,
    "sparse.random(size, density, *, layout=sparse_csr, dtype=None, device=None, "
    "requires_grad=False, blocksize=None)",
    sparse_random_doc, shapes::given, tags::Draws, in::Sparse);
Tensor sparse::random(const Shape& size, double density, const RandomOptions& options) {
  return sparse_random_op.call(size, density, options, [&] {
    if (options.layout == sparse_semi_structured) {
      check_semi_structured_request(size, density, options.blocksize);
      const Array scores = compute::random(Distribution::Uniform, size, float32, options.device);
      const Pattern pattern = largest_in_groups(scores);
      return wrap(values_of(randn(pattern.stored(),
                                  {options.dtype, options.device, options.requires_grad})),
                  pattern);
    }
    const Form form = requested_form(options.layout, size, options.blocksize);
    check_setting("the density", density, 0, 1);
    const Int positions = checked_numel(form.grid());
    const auto count = static_cast<Int>(std::round(density * static_cast<long double>(positions)));
    const Tensor values =
        randn(joined(count, form.cell()), {options.dtype, options.device, options.requires_grad});
    const Pattern pattern = pattern_on(options.device, form, count, [&] {
      const Array none = compute::empty(0, int64, options.device);
      return pattern_from_keys(sample_free_keys(none, positions, count), form);
    });
    return wrap(values_of(values), pattern);
  });
}

const Operation sparse_spdiags_op(sparse::spdiags,
                                  "sparse.spdiags(diagonals, offsets, size, layout=sparse_coo)",
                                  "A matrix with out[j - offsets[d], j] = diagonals[d, j].",
                                  shapes::given, in::Private);
Tensor sparse::spdiags(const Tensor& diagonals, const std::vector<std::int64_t>& offsets,
                       const Shape& size, Layout layout) {
  return sparse_spdiags_op.call(diagonals, offsets, size, layout, [&] {
    if (size.size() != 2) fail<ShapeError>("the shape {} is not that of a matrix.", size);
    checked_numel(size);
    const Tensor rows = diagonals.dim() == 1 ? unsqueeze(diagonals, 0) : diagonals;
    if (rows.dim() != 2 || rows.size(0) != std::ssize(offsets) || rows.size(1) < size[1]) {
      fail<ShapeError>("needs {} diagonals of {} elements each, not the shape {}. Use diags.",
                       offsets.size(), size[1], diagonals.shape());
    }
    std::vector<Tensor> parts;
    for (const Int offset : offsets) {
      const Int first = std::clamp<Int>(offset, 0, size[1]);
      const Int end = offset > size[1] - size[0] ? size[1] : std::max<Int>(size[0] + offset, 0);
      parts.push_back(slice(rows[std::ssize(parts)], 0, {first, end}));
    }
    return diags(parts, offsets, {size, layout});
  });
}

}  // namespace sievegrad
