#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/block_products.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {
namespace {

struct BlockBatchPlan {
  MatrixPlan stacked;  ///< Its order counts blocks.
};

Pattern with_same_rows(const Pattern& pattern, const Form& form) {
  return pattern_from_rows(pattern.structure().offsets, pattern.structure().indices, form);
}

/// Stacks the grid as if each block were a scalar.
BlockBatchPlan stack_block_items(const Pattern& pattern, const Shape& other_batch, bool swapped) {
  const Form& form = pattern.form();
  const Pattern grid = with_same_rows(pattern, form.without_blocks().with_shape(form.grid()));
  const auto [matrix, order] = matrix_plan(grid, other_batch, swapped);
  const Shape block = (swapped ? form.transposed() : form).blocksize;
  const Form stacked{matrix.by_column() ? sparse_bsc : sparse_bsr,
                     {matrix.rows() * block[0], matrix.columns() * block[1]},
                     0,
                     block};
  return {{with_same_rows(matrix, stacked), order}};
}

}  // namespace

bool runs_on_blocks(const Pattern& pattern, DType dtype) {
  if (!pattern.is_sparse()) return false;
  const Form& form = pattern.form();
  return form.has_blocks() && form.dense_dim == 0 && is_floating_point(dtype) &&
         backend(pattern.device()).prefers_blocks(form.blocksize[0], form.blocksize[1], dtype);
}

Tensor block_matrix(const Tensor& a, const Shape& other_batch, bool swapped) {
  const Pattern& pattern = pattern_of(a);
  const Array blocks = swapped ? prim::transpose(values_of(a)) : values_of(a);
  if (a.dim() == 2) return wrap(blocks, swapped ? pattern.transposed() : pattern);
  const auto build = [&] { return stack_block_items(pattern, other_batch, swapped); };
  const Int variant = 2 * broadcast_variant(other_batch) + (swapped ? 1 : 0);
  const MatrixPlan& plan = pattern.plan<BlockBatchPlan>(variant, build).stacked;
  return wrap(plan.order.defined() ? prim::gather(blocks, plan.order) : blocks, plan.matrix);
}

namespace prim {
namespace {

/// `body(prepared)` times the scale. Halves are widened first, so that the scale acts before
/// anything is rounded.
template <class Body>
Array scaled_result(double scale, DType dtype, const Body& body) {
  if (scale == 1) return body([](const Array& x) { return x; });
  return cast(body([](const Array& x) { return widen(x); }) * scale, dtype);
}

struct BlockSpmm {
  Pattern pattern;
  compute::Scales scales;
  Shape addend_shape;
  /// The gradient is laid out as the blocks are, so that it reaches their leaf contiguous.
  bool column_major_blocks;

  static std::string_view name() { return "block matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& blocks, const Array& x, const Array& addend) const {
    Array y = compute::empty_in_order_of(x, pattern.rows());
    compute::block_spmm_into(pattern, blocks, x, addend, scales, y);
    return y;
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& blocks, const Array& x) const {
    Grads grads(3);
    if (needs[0]) {
      grads[0] = scaled_result(scales.alpha, dy.dtype(), [&](auto prepared) {
        return column_major_blocks
                   ? transpose(block_sddmm(pattern.transposed(), prepared(x), prepared(dy)))
                   : block_sddmm(pattern, prepared(dy), prepared(x));
      });
    }
    if (needs[1]) {
      grads[1] = block_spmm(pattern.transposed(), transpose(blocks), dy, {}, {scales.alpha});
    }
    if (needs[2]) {
      grads[2] = scales.beta == 0 ? compute::zeros(addend_shape, dy.dtype(), dy.device())
                                  : scaled_result(scales.beta, dy.dtype(), [&](auto prepared) {
                                      return sum_to(prepared(dy), addend_shape);
                                    });
    }
    return grads;
  }
  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {{pattern}, scales.alpha == 1 ? dy : widen(dy) * scales.alpha, x};
  }
};

struct BlockSddmm {
  Pattern pattern;

  static std::string_view name() { return "sampled block matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& u, const Array& v) const { return compute::block_sddmm(pattern, u, v); }
  Grads vjp(const Array& dy, const Needs& needs, const Array& u, const Array& v) const {
    Grads grads(2);
    if (needs[0]) grads[0] = block_spmm(pattern, dy, v);
    if (needs[1]) grads[1] = block_spmm(pattern.transposed(), transpose(dy), u);
    return grads;
  }
};

}  // namespace

Array block_spmm(const Pattern& pattern, const Array& blocks, const Array& x, const Array& addend,
                 compute::Scales scales) {
  const BlockSpmm product{pattern, scales, addend.defined() ? addend.shape() : Shape(),
                          compute::has_column_major_blocks(blocks)};
  return apply(product, blocks, x, addend);
}

Array block_sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  return apply(BlockSddmm{pattern}, u, v);
}

}  // namespace prim
}  // namespace sievegrad::detail
