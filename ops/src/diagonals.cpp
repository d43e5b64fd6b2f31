#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/shaping.h>

#include <set>

#include "positions.h"

namespace sievegrad {
namespace {

using namespace detail;

/// Where a diagonal starts in a matrix, and its length.
struct Diagonal {
  Diagonal(Int rows, Int columns, Int offset)
      : row(offset < -rows ? rows : std::max<Int>(-offset, 0)),
        column(std::clamp<Int>(offset, 0, columns)),
        length(std::min(rows - row, columns - column)) {}

  /// These elements of an array of shape `whole`, whose matrices lie along the two `dims`.
  Part in(const Shape& whole, const Dims& dims) const {
    Part part = Part(whole).permuted(joined(other_dims(dims, whole.size()), dims));
    const Int rest = whole.size() - 2;
    const Int down = part.strides[rest];
    const Int right = part.strides.back();
    part.shape = joined(part_of(part.shape, 0, rest), length);
    part.strides = joined(part_of(part.strides, 0, rest), down + right);
    part.offset = length == 0 ? 0 : row * down + column * right;
    return part;
  }

  Int row;
  Int column;
  Int length;
};

Tensor triangle(const Tensor& x, Int offset, bool lower) {
  if (x.is_masked())
    return rearranged(x, [&](const Tensor& part) { return triangle(part, offset, lower); });
  if (x.dim() < 2) fail<ShapeError>("shape {} has no matrix. Reshape it first.", x.shape());
  const auto is_inside = [&](const Array& rows, const Array& columns) {
    return lower ? compute::compare(CompareOp::LessEqual, columns - rows, offset)
                 : compute::compare(CompareOp::LessEqual, offset, columns - rows);
  };
  if (x.is_sparse()) {
    const Entries all = entries_of(x);
    return assemble(all.where(is_inside(all.at.along[x.dim() - 2], all.at.along.back())),
                    form_of(x));
  }
  const Array rows = compute::reshape(compute::iota(x.size(-2), x.device()), {x.size(-2), 1});
  return wrap(prim::where(is_inside(rows, compute::iota(x.size(-1), x.device())), values_of(x), 0));
}

Tensor triangle_indices(Int rows, Int columns, Int given, bool lower,
                        const TensorOptions& options) {
  checked_numel({rows, columns});
  const DType dtype = options.dtype.value_or(int64);
  const Device device = options.device.value_or(cpu);
  check_fits(std::max<Int>({rows - 1, columns - 1, 0}), dtype);
  // Row i is cut before the column i + shift. Only the rows that keep something are listed.
  const Int shift = std::clamp(given, -rows, columns) + Int{lower};
  const Int first = lower ? std::clamp<Int>(1 - shift, 0, rows) : 0;
  const Int end = columns == 0 ? first : lower ? rows : std::clamp<Int>(columns - shift, 0, rows);
  Array indices;
  if (device.is_meta()) {
    Int count = 0;
    for (Int i = first; i < end; ++i) {
      const Int cut = std::clamp<Int>(i + shift, 0, columns);
      count += lower ? cut : columns - cut;
    }
    indices = compute::empty({2, count}, int64, device);
  } else {
    const Array unbounded = compute::iota(end - first, device) + (first + shift);
    const Array cuts = compute::binary(BinaryOp::Minimum,
                                       compute::binary(BinaryOp::Maximum, unbounded, 0), columns);
    const Array edges = compute::full(cuts.shape(), lower ? 0 : columns, int64, device);
    const Ranges kept = lower ? ranges(edges, cuts) : ranges(cuts, edges);
    indices = stacked({{kept.owners + first, kept.members}, kept.members.size(0), device});
  }
  return wrap(compute::cast(indices, dtype)).requires_grad_(options.requires_grad);
}

Prediction embedded_shape(ShapeQuery& query) {
  const Size offset = query.step.sizes("offset")[0];
  if (!offset.is_constant()) return {};
  Prediction shape = known(query.shape(), 0, 1);
  const Int dim1 = query.dim("dim1", 1);
  const Int dim2 = query.dim("dim2", 1);
  for (const Int dim : {std::min(dim1, dim2), std::max(dim1, dim2)})
    shape.insert(shape.begin() + dim, query.shape().back() + std::abs(offset.example()));
  return shape;
}

}  // namespace

const Operation diagonal_op(
    diagonal, "diagonal(input, offset=0, dim1=0, dim2=1)",
    "The elements at (i, i + offset), as the last dimension. A view, or COO for a sparse tensor.",
    tags::View, Domain::All);
Tensor diagonal(const Tensor& x, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  return diagonal_op.call(x, offset, dim1, dim2, [&] {
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return diagonal(part, offset, dim1, dim2); });
    const Int rows = wrap_dim(dim1, x.dim());
    const Int columns = wrap_dim(dim2, x.dim());
    if (rows == columns) fail<ValueError>("dim1 and dim2 are both {}, but must differ.", rows);
    const Dims others = other_dims({rows, columns}, x.dim());
    const Shape rest = permuted(x.shape(), others);
    const Diagonal line(x.size(rows), x.size(columns), offset);
    if (x.is_sparse()) {
      const Entries all = entries_of(x);
      const Array offsets = all.at.along[columns] - all.at.along[rows];
      Entries on_line = all.where(compute::compare(CompareOp::Equal, offsets, offset));
      on_line.at = on_line.at.permuted(joined(others, offset < 0 ? columns : rows));
      return assemble(on_line,
                      {sparse_coo, joined(rest, line.length), 0, {1, 1}, form_of(x).index_dtype});
    }
    return wrap(prim::pick(values_of(x), line.in(x.shape(), {rows, columns})));
  });
}

const Operation diag_embed_op(diag_embed, "diag_embed(input, offset=0, dim1=-2, dim2=-1)",
                              "Matrices with the last dimension along a diagonal.", embedded_shape,
                              Domain::All);
Tensor diag_embed(const Tensor& x, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  return diag_embed_op.call(x, offset, dim1, dim2, [&] {
    if (x.is_masked())
      return rearranged(x,
                        [&](const Tensor& part) { return diag_embed(part, offset, dim1, dim2); });
    const Int length = x.size(-1);
    const Dims dims = distinct_dims({dim1, dim2}, x.dim() + 1);
    const Dims order = inverse_permutation(joined(other_dims(dims, x.dim() + 1), dims));
    constexpr Int farthest = Int{1} << 61;
    const Int side = length + std::abs(std::clamp(offset, -farthest, farthest));
    const Shape shape = permuted(joined(part_of(x.shape(), 0, x.dim() - 1), {side, side}), order);
    checked_numel(shape);
    const Diagonal line(side, side, offset);
    if (!x.is_sparse()) return wrap(prim::embed(values_of(x), line.in(shape, dims)));
    Entries entries = entries_of(x);
    const Array steps = entries.at.along.back();
    entries.at.along.back() = steps + line.row;
    entries.at.along.push_back(steps + line.column);
    entries.at = entries.at.permuted(order);
    return assemble(entries, {sparse_coo, shape, 0, {1, 1}, form_of(x).index_dtype});
  });
}

const Operation diag_op(diag, "diag(input, diagonal=0)",
                        "diag_embed of a vector, or a copy of the diagonal of a matrix.",
                        Domain::All);
Tensor diag(const Tensor& x, std::int64_t diagonal) {
  return diag_op.call(x, diagonal, [&] {
    if (x.dim() == 1) return diag_embed(x, diagonal);
    if (x.dim() != 2) fail<ShapeError>("takes a vector or a matrix, not the shape {}.", x.shape());
    return sievegrad::diagonal(x, diagonal).clone();
  });
}

const Operation trace_op(trace, "trace(input)", "The sum of a matrix's main diagonal.",
                         Domain::All);
Tensor trace(const Tensor& x) {
  return trace_op.call(x, [&] {
    if (x.dim() != 2) fail<ShapeError>("takes a matrix, not the shape {}.", x.shape());
    return sum(diagonal(x));
  });
}

const Operation tril_op(tril, "tril(input, diagonal=0)",
                        "The entries on and below a diagonal, in the same layout.",
                        shapes::of_input, in::Top, in::Method, in::InPlaceMethod, Domain::All);
Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return tril_op.call(x, diagonal, [&] { return triangle(x, diagonal, true); });
}

const Operation triu_op(triu, "triu(input, diagonal=0)",
                        "The entries on and above a diagonal, in the same layout.",
                        shapes::of_input, in::Top, in::Method, in::InPlaceMethod, Domain::All);
Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return triu_op.call(x, diagonal, [&] { return triangle(x, diagonal, false); });
}

const Operation tril_indices_op(
    tril_indices,
    "tril_indices(row, col, offset=0, *, dtype=None, device=None, requires_grad=False)",
    "The [2, count] coordinates of the entries that tril keeps.", in::Top);
Tensor tril_indices(std::int64_t rows, std::int64_t columns, std::int64_t offset,
                    const TensorOptions& options) {
  return tril_indices_op.call(rows, columns, offset, options, [&] {
    return triangle_indices(rows, columns, offset, true, options);
  });
}

const Operation triu_indices_op(
    triu_indices,
    "triu_indices(row, col, offset=0, *, dtype=None, device=None, requires_grad=False)",
    "The [2, count] coordinates of the entries that triu keeps.", in::Top);
Tensor triu_indices(std::int64_t rows, std::int64_t columns, std::int64_t offset,
                    const TensorOptions& options) {
  return triu_indices_op.call(rows, columns, offset, options, [&] {
    return triangle_indices(rows, columns, offset, false, options);
  });
}

const Operation block_diag_op(block_diag, "block_diag(tensors)", "Matrices along a diagonal.",
                              in::Private);
Tensor block_diag(const std::vector<Tensor>& tensors) {
  return block_diag_op.call(tensors, [&] {
    require_some(tensors);
    if (std::ranges::any_of(tensors, &Tensor::is_masked)) return rearranged(tensors, block_diag);
    std::vector<Tensor> blocks;
    std::vector<Entries> lists;
    Shape shape{0, 0};
    DType dtype = boolean;
    for (const Tensor& x : tensors) {
      if (x.dim() > 2) fail<ShapeError>("takes matrices, but received the shape {}.", x.shape());
      const Tensor& block = blocks.emplace_back(reshape(x, padded(x.shape(), 2)));
      Coordinates& at = lists.emplace_back(entries_of(block)).at;
      for (Int d = 0; d < 2; ++d) {
        at.along[d] = at.along[d] + shape[d];
        if (__builtin_add_overflow(shape[d], block.size(d), &shape[d])) {
          fail<ShapeError>("the sizes add up to 2^63 or more. Use smaller ones.");
        }
      }
      dtype = promote_types(dtype, x.dtype());
    }
    Form form = common_form(blocks, shape);
    form.dense_dim = 0;
    return assemble(concatenated(lists, dtype), form);
  });
}

const Operation sparse_diags_op(
    sparse::diags, "sparse.diags(diagonals, offsets, size=None, layout=sparse_csr, blocksize=None)",
    "A matrix that stores each vector along the diagonal of that offset.", shapes::given,
    in::Private);
Tensor sparse::diags(const std::vector<Tensor>& diagonals, const std::vector<std::int64_t>& offsets,
                     const DiagsOptions& options) {
  return sparse_diags_op.call(diagonals, offsets, options, [&] {
    require_some(diagonals);
    if (offsets.size() != diagonals.size() ||
        std::set(offsets.begin(), offsets.end()).size() != offsets.size()) {
      fail<ValueError>("{} diagonals need as many offsets, all different.", diagonals.size());
    }
    constexpr Int farthest = Int{1} << 62;
    const Int side = diagonals[0].numel() + std::abs(std::clamp(offsets[0], -farthest, farthest));
    const Shape shape = options.shape.value_or(Shape{side, side});
    if (shape.size() != 2) fail<ShapeError>("the shape {} is not that of a matrix.", shape);
    const Form form = requested_form(options.layout, shape, options.blocksize);
    std::vector<Entries> lists;
    DType dtype = boolean;
    for (const Tensor& given : diagonals) {
      const Int offset = offsets[lists.size()];
      const Diagonal line(shape[0], shape[1], offset);
      if (given.dim() > 1 || (given.numel() != line.length && given.numel() != 1)) {
        fail<ShapeError>("diagonal {} of a {} matrix has {} elements, but received the shape {}.",
                         offset, shape, line.length, given.shape());
      }
      const Array steps = compute::iota(line.length, given.device());
      lists.push_back({{{steps + line.row, steps + line.column}, line.length, given.device()},
                       prim::expand(strided_values(given), line.length)});
      dtype = promote_types(dtype, given.dtype());
    }
    return assemble(concatenated(lists, dtype), form);
  });
}

const Operation sparse_eye_op(
    sparse::eye,
    "sparse.eye(n, layout=sparse_csr, *, dtype=None, device=None, requires_grad=False)",
    "The identity matrix.", in::Nowhere);
Tensor sparse::eye(std::int64_t size, Layout layout, const TensorOptions& options) {
  return sparse_eye_op.call(size, layout, options, [&] {
    const Tensor one = ones({}, {options.dtype, options.device});
    return diags({one}, {0}, {Shape{size, size}, layout}).requires_grad_(options.requires_grad);
  });
}

}  // namespace sievegrad
