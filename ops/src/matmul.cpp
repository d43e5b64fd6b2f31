#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/compute_blocks.h>
#include <sievegrad/masked/detail/products.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

#include "linear_shapes.h"

namespace sievegrad {
namespace {

using namespace detail;

void check_inner_sizes(const Tensor& a, const Tensor& b) {
  if (a.dim() == 0 || b.dim() == 0) {
    fail<ShapeError>("received shapes {} and {}, but a factor needs a dimension. Use mul.",
                     a.shape(), b.shape());
  }
  const Int inner = b.size(b.dim() == 1 ? 0 : -2);
  if (a.size(-1) != inner) {
    fail<ShapeError>("shapes {} and {} have inner sizes {} and {}, which must be equal.", a.shape(),
                     b.shape(), a.size(-1), inner);
  }
}

/// Whether these are a 2:4 factor and a strided one in int8, whose product is int32.
bool is_quantised(const Tensor& a, const Tensor& b) {
  return a.dtype() == int8 && a.is_sparse() != b.is_sparse() && !a.is_masked() && !b.is_masked() &&
         (a.is_sparse() ? a : b).layout() == sparse_semi_structured;
}

/// Refuses a term that cannot be added to the product of `a` and `b`.
void check_term_dtype(const Tensor& term, const Tensor& a, const Tensor& b) {
  if (!is_quantised(a, b)) return check_same_dtype(term, a);
  if (term.dtype() != int32) {
    fail<DTypeError>(
        "int8 factors give int32, so what is added must be int32 too, not {}. Convert it with "
        "to().",
        term.dtype());
  }
}

void check_factor_dtypes(const Tensor& a, const Tensor& b) {
  check_same_dtype(a, b);
  if (a.dtype() == boolean) fail<DTypeError>("cannot multiply bools. Convert them with to().");
  if (a.is_sparse() != b.is_sparse() && !is_quantised(a, b)) check_floating(a);
}

void check_matrices(const Tensor& a, const Tensor& b) {
  if (a.dim() != 2 || b.dim() != 2) {
    fail<ShapeError>("takes two matrices, but received shapes {} and {}.", a.shape(), b.shape());
  }
}

Shape without_last(const Shape& shape) { return part_of(shape, 0, shape.size() - 1); }

/// x W^T + bias for x of [..., in] and a sparse matrix W, or with `swapped` x W.
Array sparse_linear(const Array& x, const Tensor& weight, bool swapped, const Array& bias = {}) {
  const Shape leading = without_last(x.shape());
  const Array rows = prim::reshape(x, {checked_numel(leading), x.shape().back()});
  const Array y = sparse_times_strided(weight, swapped, prim::transpose(rows), bias);
  return prim::reshape(prim::transpose(y), joined(leading, y.size(0)));
}

/// At least one factor is sparse or masked.
Tensor structured_product(const Tensor& a, const Tensor& b) {
  const bool is_masked = a.is_masked() || b.is_masked();
  if (!is_masked && !a.is_sparse() && b.dim() == 2)
    return wrap(sparse_linear(values_of(a), b, true));
  if (a.dim() == 1) {
    return select(structured_product(unsqueeze(a, 0), b), b.dim() == 1 ? -1 : -2, 0);
  }
  if (b.dim() == 1 && !is_masked && !b.is_sparse()) {
    const Array column = prim::reshape(values_of(b), {b.size(0), 1});
    return wrap(prim::reshape(sparse_times_strided(a, false, column), without_last(a.shape())));
  }
  if (b.dim() == 1) return select(structured_product(a, unsqueeze(b, 1)), -1, 0);
  if (b.dim() == 2 && !b.is_masked()) {
    if (const std::optional rows = Rows::found_in(a, a.dim() - 1)) {
      return rows->mapped(a, [&](const Tensor& part) { return matmul(part, b); });
    }
  }
  if (is_masked) return masked_product(a, b, matmul);
  if (a.is_sparse() && b.is_sparse()) return sparse_times_sparse(a, b);
  if (a.is_sparse()) return wrap(sparse_times_strided(a, false, values_of(b)));
  return wrap(prim::transpose(sparse_times_strided(b, true, prim::transpose(values_of(a)))));
}

Array dense_product(const Array& a, const Array& b) {
  const Int inner = a.shape().back();
  const Shape columns = b.rank() == 1 ? Shape() : Shape(b.shape().back());
  const Int n = b.rank() == 1 ? 1 : columns[0];
  if (b.rank() <= 2) {  // A shared right factor makes the whole batch one product.
    const Shape leading = without_last(a.shape());
    const Array rows = prim::reshape(a, {1, checked_numel(leading), inner});
    return prim::reshape(prim::gemm(rows, prim::reshape(b, {1, inner, n})),
                         joined(leading, columns));
  }
  if (a.rank() <= 2) {  // So does a shared left one, whose gradient then needs no copy per item.
    const Array flipped = dense_product(prim::transpose(b), a.rank() == 1 ? a : prim::transpose(a));
    return a.rank() == 1 ? flipped : prim::transpose(flipped);
  }
  const Int m = a.size(a.rank() - 2);
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  const auto stacked = [&](const Array& x, const Shape& matrix) {
    return prim::reshape(prim::expand(x, joined(batch, matrix)),
                         joined(checked_numel(batch), matrix));
  };
  return prim::reshape(prim::gemm(stacked(a, {m, inner}), stacked(b, {inner, n})),
                       joined(batch, {m, n}));
}

Tensor scaled(const Tensor& x, double factor) {
  if (factor == 1) return x;
  if (is_floating_point(x.dtype()) || factor != std::trunc(factor)) return x * factor;
  if (std::abs(factor) >= 0x1p53) {
    fail<ValueError>(
        "a factor of {} may have been rounded, since alpha and beta are doubles. "
        "Multiply the {} tensor by it instead.",
        factor, x.dtype());
  }
  return x * static_cast<Int>(factor);
}

/// Whether to work in float32, since a half may not hold a term before it is scaled or after.
bool scales_halves(const Tensor& x, double alpha, double beta) {
  return is_half(x.dtype()) && (alpha != 1 || (beta != 0 && beta != 1));
}

/// beta x, which for a beta of 0 reads no values, yet still gives `x` its gradient of zero.
Tensor weighted(const Tensor& x, double beta) {
  if (beta != 0) return scaled(x, beta);
  const Array& values = raw_values(x);
  return wrap_like(prim::where(compute::zeros({}, boolean, x.device()), values, 0), x);
}

/// The sum with a strided term is strided, and is what the caller asked for by giving one.
Tensor plus_broadcast(const Tensor& product, const Tensor& term) {
  return product +
         (product.is_sparse() && !term.is_sparse() ? expand(term, product.shape()) : term);
}

Tensor weighted_sum(const Tensor& input, const Tensor& product, double beta, double alpha) {
  const Tensor first = weighted(input, beta);
  const Tensor second = scaled(product, alpha);
  return input.is_sparse() ? first + second : plus_broadcast(second, first);
}

/// `addmm` of a `matrix` that runs on blocks. With `swapped` it is the right factor, and the kernel
/// gives the transpose. The result is `options.out` itself if the kernel could write there.
Tensor block_addmm(const Tensor& input, const Tensor& matrix, const Tensor& dense, bool swapped,
                   const AddmmOptions& options) {
  const auto oriented = [&](const Array& x) { return swapped ? prim::transpose(x) : x; };
  const Tensor a = block_matrix(matrix, {}, swapped);
  const Array x = oriented(values_of(dense));
  const Array addend = oriented(prim::reshape(values_of(input), padded(input.shape(), 2)));
  if (options.out.defined()) {
    const Array& out = values_of(options.out);
    const auto overlaps = [&](const Array& read) { return may_overlap(read.view(), out.view()); };
    if (!overlaps(values_of(a)) && !overlaps(x) && !overlaps(addend)) {
      check_write(out, false);
      compute::block_spmm_into(pattern_of(a), values_of(a), x, addend,
                               {options.alpha, options.beta}, swapped ? out.transposed() : out);
      ++out.storage().version;
      return options.out;
    }
  }
  return wrap(
      oriented(prim::spmm(pattern_of(a), values_of(a), x, addend, {options.alpha, options.beta})));
}

/// `addmm` as one kernel, if a factor runs on blocks, or is 2:4 with `input` as its bias, and the
/// other operands are plain and strided. Else undefined.
Tensor fused_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                   const AddmmOptions& options) {
  const bool swapped = mat2.is_sparse();
  const Tensor& matrix = swapped ? mat2 : mat1;
  const Tensor& x = swapped ? mat1 : mat2;
  if (x.is_sparse() || input.is_sparse() || matrix.is_masked() || x.is_masked() ||
      input.is_masked()) {
    return {};
  }
  if (runs_on_blocks(pattern_of(matrix), matrix.dtype()))
    return block_addmm(input, matrix, x, swapped, options);
  const Shape bias_shape = swapped ? Shape{1, mat2.size(1)} : Shape{mat1.size(0), 1};
  if (matrix.layout() != sparse_semi_structured || options.alpha != 1 || options.beta != 1 ||
      padded(input.shape(), 2) != bias_shape) {
    return {};
  }
  const Array bias = prim::reshape(values_of(input), input.numel());
  return wrap(swapped ? sparse_linear(values_of(x), matrix, true, bias)
                      : sparse_times_strided(matrix, false, values_of(x), bias));
}

void check_addmm_out(const Tensor& out, const Shape& shape, const std::vector<Tensor>& operands) {
  require_strided(out);
  check_same_dtype(operands[0], out);
  if (out.shape() != shape) {
    fail<ShapeError>("out has shape {}, but the result has {}.", out.shape(), shape);
  }
  const auto has_derivative = [](const Tensor& x) { return is_differentiated(raw_values(x)); };
  if (has_derivative(out) || std::ranges::any_of(operands, has_derivative)) {
    fail<AutogradError>(
        "cannot record a gradient through out. Leave out unset, or call this in no-grad mode.");
  }
}

Prediction sampled_shape(ShapeQuery& query) {
  if (query.traced.rank() == 2) query.counted_as = &query.operand(0);
  return shapes::added_product(query);
}

ProductWork sampled_cost(const FinishedCall& call) {
  return call.summing(call[1].size(-1), {call[0], call[1], call[2]});
}

/// A result that is written to `out` must have that tensor's dtype.
bool lacks_out(std::span<const Value> arguments, std::size_t /*position*/) {
  return std::holds_alternative<std::monostate>(arguments.back());
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<sparse::Reduce>() {
  return {"sum", "mean", "amax", "amin"};
}

const Operation matmul_op(matmul, "matmul(input, other)",
                          "The matrix product, in any layouts. It is sparse if both factors are.",
                          shapes::product, Precision::Lowered, product_cost<0>);
Tensor matmul(const Tensor& a, const Tensor& b) {
  return matmul_op.call(a, b, [&] {
    check_factor_dtypes(a, b);
    check_inner_sizes(a, b);
    if (a.is_sparse() || b.is_sparse() || a.is_masked() || b.is_masked()) {
      return structured_product(a, b);
    }
    return wrap(dense_product(values_of(a), values_of(b)));
  });
}

const Operation bmm_op(bmm, "bmm(input, mat2)", "matmul of two equally long batches of matrices.",
                       shapes::product, Precision::Lowered);
Tensor bmm(const Tensor& a, const Tensor& b) {
  return bmm_op.call(a, b, [&] {
    if (a.dim() != 3 || b.dim() != 3 || a.size(0) != b.size(0)) {
      fail<ShapeError>("takes two equally long batches, but received shapes {} and {}. Use matmul.",
                       a.shape(), b.shape());
    }
    return matmul(a, b);
  });
}

const Operation outer_op(
    outer, "outer(input, vec2)",
    "out[i, j] = input[i] * vec2[j]. It is sparse if either vector is.",
    [](ShapeQuery& query) { return known(query.shape(0)) + known(query.shape(1)); },
    [](const Tensor& a) { return outer(select(a, 1, 0), slice(select(a, 0, 0), 0, {.stop = 4})); });
Tensor outer(const Tensor& a, const Tensor& b) {
  return outer_op.call(a, b, [&] {
    if (a.dim() != 1 || b.dim() != 1) {
      fail<ShapeError>("takes two vectors, but received shapes {} and {}. Flatten them.", a.shape(),
                       b.shape());
    }
    return unsqueeze(a, 1) * unsqueeze(b, 0);
  });
}

constexpr const char* addmm_doc =
    R"doc(beta * input + alpha * (mat1 @ mat2). It is sparse if all three are.

Note:
    - `out` is a strided tensor of the result's shape and dtype, with any strides. No
      gradient is recorded through it. The block kernels write straight into it, unless it
      overlaps an operand.
    - The block kernels add `beta * input` before they write the result, so a half type is
      rounded once. With AVX512-BF16 they may treat subnormal bfloat16 numbers as zero.
    - With int8 factors of which one is 2:4, `input` and the result are int32.)doc";
const Operation addmm_op(addmm, "addmm(input, mat1, mat2, *, beta=1.0, alpha=1.0, out=None)",
                         addmm_doc, shapes::added_product, tags::Writes, Precision::Lowered,
                         lacks_out, product_cost<1>, in::Top, in::Method, in::Sparse);
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
             const AddmmOptions& options) {
  return addmm_op.call(input, mat1, mat2, options, [&] {
    check_matrices(mat1, mat2);
    check_term_dtype(input, mat1, mat2);
    check_factor_dtypes(mat1, mat2);
    check_inner_sizes(mat1, mat2);
    const Shape shape{mat1.size(0), mat2.size(1)};
    if (broadcast_shapes(input.shape(), shape) != shape) {
      fail<ShapeError>("the input's shape {} does not broadcast to the product's, {}.",
                       input.shape(), shape);
    }
    const Tensor& out = options.out;
    if (out.defined()) check_addmm_out(out, shape, {input, mat1, mat2});
    Tensor result = fused_addmm(input, mat1, mat2, options);
    if (!result.defined() && scales_halves(input, options.alpha, options.beta)) {
      result = addmm(input.to(float32), mat1.to(float32), mat2.to(float32),
                     {.beta = options.beta, .alpha = options.alpha})
                   .to(input.dtype());
    }
    if (!result.defined())
      result = weighted_sum(input, matmul(mat1, mat2), options.beta, options.alpha);
    return out.defined() && !result.is_same(out) ? out.copy_(result) : result;
  });
}

const Operation baddbmm_op(baddbmm, "baddbmm(input, batch1, batch2, *, beta=1.0, alpha=1.0)",
                           "beta * input + alpha * bmm(batch1, batch2).", shapes::added_product,
                           Precision::Lowered);
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
               const BaddbmmOptions& options) {
  return baddbmm_op.call(input, batch1, batch2, options, [&] {
    check_same_dtype(input, batch1);
    check_factor_dtypes(batch1, batch2);
    const DType dtype = scales_halves(input, options.alpha, options.beta) ? float32 : input.dtype();
    const Tensor product = bmm(batch1.to(dtype), batch2.to(dtype));
    if (!broadcasts_to(input.shape(), product.shape())) {
      fail<ShapeError>("the input's shape {} does not broadcast to the product's, {}.",
                       input.shape(), product.shape());
    }
    return weighted_sum(input.to(dtype), product, options.beta, options.alpha).to(input.dtype());
  });
}

const Operation linear_op(linear, "linear(input, weight, bias=None)",
                          "input @ weight.T + bias, for a weight of [out, in] in any layout.",
                          linear_shape, Precision::Lowered, product_cost<0>, in::Functional);
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return linear_op.call(input, weight, bias, [&] {
    check_linear_shapes(input, weight, bias);
    check_factor_dtypes(input, weight);
    if (bias.defined()) check_term_dtype(bias, input, weight);
    const bool is_masked =
        input.is_masked() || weight.is_masked() || (bias.defined() && bias.is_masked());
    if (bias.defined() && !is_masked) require_strided(bias);
    if (!weight.is_masked() && (!bias.defined() || (!bias.is_masked() && !bias.is_sparse()))) {
      if (const std::optional rows = Rows::found_in(input, input.dim() - 1)) {
        return rows->mapped(input, [&](const Tensor& part) { return linear(part, weight, bias); });
      }
    }
    if (weight.is_sparse() && !input.is_sparse() && !is_masked) {
      return wrap(sparse_linear(values_of(input), weight, false,
                                bias.defined() ? values_of(bias) : Array()));
    }
    Tensor product =
        is_masked || input.is_sparse()
            ? matmul(input, weight.t())
            : wrap(dense_product(values_of(input), prim::transpose(values_of(weight))));
    return bias.defined() ? plus_broadcast(product, bias) : product;
  });
}

const Operation sparse_mm_op(
    sparse::mm, "sparse.mm(mat1, mat2, reduce='sum')",
    "The 'sum', 'mean', 'amax' or 'amin' of mat1[i, k] * mat2[k, j] over the stored k of each row.",
    shapes::product, Precision::Lowered, product_cost<0>, in::Private);
Tensor sparse::mm(const Tensor& a, const Tensor& b, Reduce reduce) {
  return sparse_mm_op.call(a, b, reduce, [&] {
    check_matrices(a, b);
    if (reduce == Reduce::Sum) return matmul(a, b);
    const Pattern& pattern = sparse_pattern(a);
    const Array& x = strided_values(b);
    check_factor_dtypes(a, b);
    check_floating(a);
    check_inner_sizes(a, b);
    if (reduce != Reduce::Mean) {
      return wrap(extreme_products(reduce == Reduce::Amax ? ReduceOp::Max : ReduceOp::Min, a, x));
    }
    const Shape column{a.size(0), 1};
    const Array counts =
        compute::binary(BinaryOp::Maximum, group_sizes(elements_in(column, pattern)), 1);
    const DType wide = accumulation_dtype(a.dtype());
    return (matmul(a.to(wide), b.to(wide)) / wrap(compute::reshape(counts, column))).to(a.dtype());
  });
}

const Operation sparse_sampled_addmm_op(
    sparse::sampled_addmm, "sparse.sampled_addmm(input, mat1, mat2, *, beta=1.0, alpha=1.0)",
    "beta * input + alpha * (mat1 @ mat2) at the entries that the sparse input stores.",
    sampled_shape, Precision::Lowered, sampled_cost, in::Sparse);
Tensor sparse::sampled_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                             const SampledOptions& options) {
  return sparse_sampled_addmm_op.call(input, mat1, mat2, options, [&] {
    require_sparse(input);
    check_same_dtype(mat1, mat2);
    check_same_dtype(input, mat1);
    check_inner_sizes(mat1, mat2);
    if (std::min({input.dim(), mat1.dim(), mat2.dim()}) < 2 || input.size(-2) != mat1.size(-2) ||
        input.size(-1) != mat2.size(-1)) {
      fail<ShapeError>("the product of {} and {} does not have the input's shape, {}.",
                       mat1.shape(), mat2.shape(), input.shape());
    }
    if (scales_halves(input, options.alpha, options.beta)) {
      return sampled_addmm(input.to(float32), mat1.to(float32), mat2.to(float32), options)
          .to(input.dtype());
    }
    const Shape batch = broadcast_shapes(batch_of(mat1.shape()), batch_of(mat2.shape()));
    const Tensor base = expand(input, broadcast_shapes(input.shape(), joined(batch, {1, 1})));
    const Array entries = sampled_product(pattern_of(base), floating_values(mat1),
                                          prim::transpose(strided_values(mat2)));
    Tensor result = scaled(wrap(entries, pattern_of(base)), options.alpha);
    return options.beta == 0 && !is_differentiated(raw_values(base)) && !base.is_masked()
               ? result
               : result.with_values(result.flat_values() +
                                    weighted(base, options.beta).flat_values());
  });
}

}  // namespace sievegrad
