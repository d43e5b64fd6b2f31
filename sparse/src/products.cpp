#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute_blocks.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/products.h>
#include <sievegrad/sparse/detail/semi_structured.h>

namespace sievegrad::detail {
namespace {

thread_local int unread_scopes = 0;

}  // namespace

UnreadProducts::UnreadProducts() { ++unread_scopes; }

UnreadProducts::~UnreadProducts() { --unread_scopes; }

Array UnreadProducts::result(const Shape& shape, const Array& like) {
  if (unread_scopes == 0) return {};
  return compute::empty({}, like.dtype(), like.device()).broadcast(shape);
}

}  // namespace sievegrad::detail

namespace sievegrad::detail::prim {
namespace {

/// The values that a matrix's transpose has on the transposed pattern.
Array transposed_values(const Pattern& pattern, const Array& values) {
  return pattern.form().has_blocks() ? transpose(values) : values;
}

// These two give float32 for a half, which could overflow or vanish when it is scaled.
Array times(const Array& x, double factor) {
  return factor == 1 ? x : binary(BinaryOp::Mul, x, factor, accumulation_dtype(x.dtype()));
}
Array times_rows(const Array& x, const Array& factors) {
  return factors.defined() ? scale_and_shift_rows(widen(x), factors, {}) : x;
}

struct Spmm {
  Pattern pattern;
  SpmmEpilogue epilogue;
  SparseSource source;
  Shape addend_shape;
  /// The blocks' gradient is laid out as they are, so that it reaches their leaf contiguous.
  bool column_major_blocks;

  static std::string_view name() { return "sparse matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }

  Array run(const Array& values, const Array& x, const Array& addend) const {
    if (unread_scopes > 0) return UnreadProducts::result({pattern.rows(), x.size(1)}, x);
    if (pattern.form().is_plain_matrix()) return compute::spmm(pattern, values, x, addend);
    if (!pattern.form().has_blocks()) return two_of_four_spmm(pattern, values, x, addend, epilogue);
    Array y = compute::empty_in_order_of(x, pattern.rows());
    compute::block_spmm_into(pattern, values, x, addend, {epilogue.alpha, epilogue.beta}, y);
    return y;
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& values, const Array& x) const {
    Grads grads(3);
    if (needs[0] && needs[1] && pattern.form().is_plain_matrix() &&
        !is_differentiated(dy, values, x)) {
      auto both = compute::spmm_backward(pattern, values, x, dy);
      grads[0] = std::move(both.values);
      grads[1] = std::move(both.x);
    } else if (needs[0] || needs[1]) {
      const Array seed = times_rows(dy, epilogue.row_scale);
      if (needs[0]) grads[0] = cast(to_values(times(seed, epilogue.alpha), x), dy.dtype());
      if (needs[1]) grads[1] = cast(to_x(seed, values), dy.dtype());
    }
    if (needs[2]) grads[2] = to_addend(dy);
    return grads;
  }

  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {source.node != nullptr ? source : SparseSource{pattern},
            times(times_rows(dy, epilogue.row_scale), epilogue.alpha), x};
  }

  Reads reads() const {
    Reads all = spmm_reads(pattern);
    all.paths.push_back({2});
    if (!pattern.form().has_blocks()) all.paths[2].steps = {route::Reshape{{pattern.rows(), 1}}};
    return all;
  }

  /// A batch of tangents of x alone makes one wider product.
  Arrays jvp(const Application& call, const Arrays& tangents, const Shape& batch) const {
    if (batch.empty() || tangents[0].defined() || tangents[2].defined()) return {};
    const Int width = call.inputs[1].size(1);
    const Array wide = reshape(tangents[1], {pattern.columns(), width * batch[0]});
    return {
        reshape(apply(*this, call.inputs[0], wide, Array()), {pattern.rows(), width, batch[0]})};
  }

  /// Only stored entries are variables, so dy x^T is sampled and never formed whole.
  Array to_values(const Array& dy, const Array& x) const {
    const Array wide = cast(x, dy.dtype());
    return column_major_blocks ? transpose(sddmm(pattern.transposed(), wide, dy))
                               : sddmm(pattern, dy, wide);
  }

  Array to_x(const Array& dy, const Array& values) const {
    return spmm(pattern.transposed(), transposed_values(pattern, cast(values, dy.dtype())), dy, {},
                {.alpha = epilogue.alpha}, {source.pattern.transposed(), source.node});
  }

  Array to_addend(const Array& dy) const {
    if (!pattern.form().has_blocks()) return sum_to(transpose(dy), addend_shape);
    if (epilogue.beta == 0) return compute::zeros(addend_shape, dy.dtype(), dy.device());
    const Array sums = sum_to(epilogue.beta == 1 ? dy : widen(dy), addend_shape);
    return cast(times(sums, epilogue.beta), dy.dtype());
  }
};

struct Sddmm {
  Pattern pattern;

  static std::string_view name() { return "sampled matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }

  Array run(const Array& u, const Array& v) const {
    if (unread_scopes > 0) return UnreadProducts::result(pattern.values_shape(), u);
    if (pattern.form().is_plain_matrix()) return compute::sddmm(pattern, u, v);
    return pattern.form().has_blocks() ? compute::block_sddmm(pattern, u, v)
                                       : two_of_four_sddmm(pattern, u, v);
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& u, const Array& v) const {
    Grads grads(2);
    if (needs[0]) grads[0] = spmm(pattern, dy, v);
    if (needs[1]) grads[1] = spmm(pattern.transposed(), transposed_values(pattern, dy), u);
    return grads;
  }

  Reads reads() const {
    const auto spread = [&](Int input, const Shape& line) {
      return Path{input,
                  {route::Sum{1}, route::Gather{elements_in(line, pattern)},
                   route::Reshape{pattern.values_shape()}}};
    };
    return {{spread(0, {pattern.rows(), 1}), spread(1, {1, pattern.columns()})}};
  }
};

}  // namespace

Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& addend,
           const SpmmEpilogue& epilogue, const SparseSource& source) {
  const Array& row_scale = epilogue.row_scale;
  // The gradient of a scale needs the sums as they were before it, so it cannot be fused.
  if (is_differentiated(row_scale)) {
    const Array sums =
        spmm(pattern, widen(values), widen(x), {}, {.column_major = epilogue.column_major});
    const Array wide = cast(sums, accumulation_dtype(row_scale.dtype()));
    return cast(scale_and_shift_rows(wide, row_scale, addend), row_scale.dtype());
  }
  Spmm product{pattern, epilogue, source, addend.defined() ? addend.shape() : Shape(),
               pattern.form().has_blocks() && compute::has_column_major_blocks(values)};
  // The node keeps a copy, since the caller may write to the scale before backward.
  if (row_scale.defined() && is_differentiated(values, x)) {
    product.epilogue.row_scale = compute::clone(row_scale);
  }
  return apply(product, values, x, addend);
}

Array sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  return apply(Sddmm{pattern}, u, v);
}

}  // namespace sievegrad::detail::prim

namespace sievegrad::detail {

Reads spmm_reads(const Pattern& pattern) {
  const Shape column{pattern.rows(), 1};
  if (pattern.layout() == sparse_csr) {
    return {{{0, {route::RowSum{pattern}, route::Reshape{column}}}, {1, {route::Spmm{pattern}}}}};
  }
  const route::SegmentSum by_row{elements_in(column, pattern)};
  return {{{0, {route::Reshape{{pattern.entries(), 1}}, by_row}},
           {1, {route::Gather{elements_in({1, pattern.columns()}, pattern)}, by_row}}}};
}

}  // namespace sievegrad::detail
