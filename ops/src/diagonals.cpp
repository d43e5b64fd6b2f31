#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/shaping.h>

#include <set>

namespace sievegrad {
namespace {

using namespace detail;

/// Where a diagonal starts in a matrix, and its length.
struct Diagonal {
  Diagonal(Int rows, Int columns, Int offset)
      : row(offset < -rows ? rows : std::max<Int>(-offset, 0)),
        column(std::clamp<Int>(offset, 0, columns)),
        length(std::min(rows - row, columns - column)) {}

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
    Dims others = dims_below(x.dim());
    others.erase(std::max(rows, columns));
    others.erase(std::min(rows, columns));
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
    Part part = Part(x.shape()).permuted(joined(others, {rows, columns}));
    const Int down = part.strides[rest.size()];
    const Int right = part.strides.back();
    part.shape = joined(rest, line.length);
    part.strides = joined(part_of(part.strides, 0, rest.size()), down + right);
    part.offset = line.length == 0 ? 0 : line.row * down + line.column * right;
    return wrap(prim::pick(values_of(x), part));
  });
}

const Operation tril_op(tril, "tril(input, diagonal=0)",
                        "The entries on and below a diagonal, in the same layout.",
                        shapes::of_input, Domain::All);
Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return tril_op.call(x, diagonal, [&] { return triangle(x, diagonal, true); });
}

const Operation triu_op(triu, "triu(input, diagonal=0)",
                        "The entries on and above a diagonal, in the same layout.",
                        shapes::of_input, Domain::All);
Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return triu_op.call(x, diagonal, [&] { return triangle(x, diagonal, false); });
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
