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

const Operation sparse_to_sparse_semi_structured_op(
    sparse::to_sparse_semi_structured, "sparse.to_sparse_semi_structured(x, mask=None)",
    "A matrix as 2:4: its nonzeros or stored entries, or those where the mask is true. A group of "
    "four with more than two is refused, and one with fewer gets stored zeros.",
    shapes::of_input, in::Sparse);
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

const Operation sparse_semi_structured_mm_op(
    sparse::semi_structured_mm,
    "sparse.semi_structured_mm(mat1, mat2, *, alpha=None, bias=None, transpose_result=False)",
    "alpha[:, None] * (mat1 @ mat2) + bias[:, None] in one pass, for a 2:4 mat1. int8 is summed in "
    "int32, and the result takes the dtype of alpha and bias: int32 or float32.",
    Precision::Lowered, has_floating_factors, product_cost<0>, in::Sparse);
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
