#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/semi_structured.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/semi_structured.h>

namespace sievegrad {

using namespace detail;

namespace {

Pattern grouped_pattern(const Tensor& x, const Tensor& mask) {
  if (mask.defined()) return covering_groups(values_on({}, mask), "true entries of the mask");
  if (x.is_masked()) return covering_groups(mask_on({}, x), "present entries");
  return covering_groups(occupied(x), x.is_sparse() ? "stored entries" : "nonzeros");
}

/// The values of a scale or a bias, which may be undefined.
Array row_values(std::string_view what, const Tensor& given, const Tensor& a) {
  if (!given.defined()) return {};
  if (given.shape() != Shape(a.size(0))) {
    fail<ShapeError>("{} has shape {}, but a matrix of {} needs [{}].", what, given.shape(),
                     a.shape(), a.size(0));
  }
  if (a.dtype() != int8) {
    check_same_dtype(a, given);
  } else if (given.dtype() != int32 && given.dtype() != float32) {
    fail<DTypeError>(
        "with int8 factors, {} must be int32 or float32, not {}. Convert it with to().", what,
        given.dtype());
  }
  return strided_values(given);
}

/// The scales of an integer product stay as they are.
bool has_floating_factors(std::span<const Value> arguments, std::size_t /*position*/) {
  const Tensor* matrix = std::get_if<Tensor>(arguments.data());
  return matrix != nullptr && is_floating_point(matrix->dtype());
}

}  // namespace

constexpr const char* to_semi_structured_doc = R"doc(Converts a matrix to the 2:4 layout.

It keeps the nonzeros of a strided matrix, the stored entries of a sparse one, or the
present entries of a masked one. To drop the smallest entries, use `sparsity.prune`.

Args:
    x: A matrix of any dtype and layout, whose count of columns is a multiple of four.
    mask: A bool matrix of the same shape, or None. If it is given, the result stores the
        entries where it is true, zeros included, and the rest of `x` is dropped.

Returns:
    A differentiable copy in the layout `sparse_semi_structured`.

Raises:
    ShapeError: `x` is not such a matrix.
    ValueError: A group of four has more than two entries. The message names the first.

Note:
    - A group with fewer than two entries gets stored zeros, at the start of a pair that
      is empty. They train like any other entry.
    - A matrix that stores one entry of every aligned pair (1:2) is 2:4 too.
    - `w.t()` has its groups along the columns. If the pattern is transposable, converting
      `w.t()` copies it into groups along its own rows.
    - Operations other than products with strided tensors may keep CSR's indices with the
      pattern, at 4 bytes an entry.

Example:
    >>> w = sg.sparse.to_sparse_semi_structured(sg.tensor([[1, 0, 0, 2, 0, 0, 3, 0]]))
    >>> w.values().tolist()
    [[1, 2, 0, 3]])doc";
const Operation sparse_to_sparse_semi_structured_op(
    sparse::to_sparse_semi_structured, "sparse.to_sparse_semi_structured(x, mask=None)",
    to_semi_structured_doc, shapes::of_input, in::Sparse);
Tensor sparse::to_sparse_semi_structured(const Tensor& x, const Tensor& mask) {
  return sparse_to_sparse_semi_structured_op.call(x, mask, [&] {
    check_semi_structured_shape(x.shape());
    if (mask.defined()) {
      check_same_shape(x, mask);
      check_bool(mask, "the mask");
    }
    const Pattern pattern = grouped_pattern(x, mask);
    const Array values = values_on(pattern, unmasked(x));
    const Array chosen = mask.defined() ? values_on(pattern, mask) : Array();
    return wrap(selected(chosen, values, 0), pattern,
                x.is_masked() ? both(mask_on(pattern, x), chosen) : Array());
  });
}

constexpr const char* semi_structured_mm_doc =
    R"doc(Multiplies by a 2:4 matrix, and scales and shifts each row in the same pass.

Args:
    mat1: A 2:4 matrix of [m, k], floating or int8.
    mat2: A strided tensor of [..., k, n] or [k], with the same dtype.
    alpha: A vector of m scales, or None.
    bias: A vector of m shifts, or None.
    transpose_result: Whether to swap the last two dimensions of the result.

Returns:
    The strided `alpha[:, None] * (mat1 @ mat2) + bias[:, None]`. It is differentiable in
    all four operands.

Raises:
    LayoutError: `mat1` is not 2:4.
    DTypeError: The dtypes do not go together.

Note:
    - Floating operands share one dtype. int8 factors are summed in int32. `alpha` and
      `bias` are then both int32 or both float32, and the result has their dtype. Without
      them it is int32.
    - While `alpha` requires grad, it is applied in a second pass.
    - int8 is fastest on x86 with VNNI, when the groups lie along the summed dimension,
      as in `linear`. Otherwise the CPU gets the same sums, more slowly, through float64.

Example:
    >>> w = sg.sparse.to_sparse_semi_structured(sg.tensor([[1.0, 0.0, 0.0, 2.0]]))
    >>> alpha, bias = sg.tensor([10.0]), sg.tensor([0.5])
    >>> sg.sparse.semi_structured_mm(w, sg.ones(4, 2), alpha=alpha, bias=bias).tolist()
    [[30.5, 30.5]])doc";
const Operation sparse_semi_structured_mm_op(
    sparse::semi_structured_mm,
    "sparse.semi_structured_mm(mat1, mat2, *, alpha=None, bias=None, transpose_result=False)",
    semi_structured_mm_doc, Precision::Lowered, has_floating_factors, product_cost<0>, in::Sparse);
Tensor sparse::semi_structured_mm(const Tensor& a, const Tensor& b,
                                  const SemiStructuredOptions& options) {
  return sparse_semi_structured_mm_op.call(a, b, options, [&] {
    const Array& values = values_of(a);
    if (a.layout() != sparse_semi_structured) {
      fail<LayoutError>(
          "takes a 2:4 matrix, but received a {} tensor. Call to_sparse_semi_structured() "
          "first.",
          a.layout());
    }
    const Array& x = strided_values(b);
    check_same_dtype(a, b);
    if (a.dtype() != int8) check_floating(a);
    if (b.dim() == 0 || b.size(b.dim() == 1 ? 0 : -2) != a.size(1)) {
      fail<ShapeError>("a matrix of {} needs a factor of [..., {}, n] or [{}], not {}.", a.shape(),
                       a.size(1), a.size(1), b.shape());
    }
    const Array alpha = row_values("alpha", options.alpha, a);
    const Array bias = row_values("the bias", options.bias, a);
    if (options.alpha.defined() && options.bias.defined())
      check_same_dtype(options.alpha, options.bias);
    // A batch is one product, with the columns of all its items side by side.
    const Array columns = b.dim() == 1 ? x : prim::transpose(x);
    const Shape leading = part_of(columns.shape(), 0, b.dim() - 1);
    const Array stacked =
        prim::transpose(prim::reshape(columns, {checked_numel(leading), a.size(1)}));
    const SpmmEpilogue epilogue{.row_scale = alpha,
                                .column_major = options.transpose_result || b.dim() > 2};
    const Array sums =
        prim::reshape(prim::transpose(prim::spmm(pattern_of(a), values, stacked, bias, epilogue)),
                      joined(leading, a.size(0)));
    return wrap(options.transpose_result || b.dim() == 1 ? sums : prim::transpose(sums));
  });
}

}  // namespace sievegrad
