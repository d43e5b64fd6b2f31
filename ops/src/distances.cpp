#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/default_dtype.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/distances.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>

#include <cmath>

#include "point_distances.h"
#include "positions.h"
#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

/// The distances [batch, n, m, 1] between points of [batch, n, 1, d] and [batch, 1, m, d]. It holds
/// the differences of a few rows at a time, and forms them again for the gradient.
struct PointDistances {
  double p;
  /// The features that each point has. Either may be undefined.
  std::array<Array, 2> masks;

  static std::string_view name() { return "cdist"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }

  Array run(const Array& a, const Array& b) const {
    Array out = compute::zeros({a.size(0), a.size(1), b.size(2), 1}, a.dtype(), a.device());
    if (!has_values(a) || !has_values(b)) return out;
    for_each_panel(a.alias(), b.alias(), [&](const Window& rows, const Array& gaps) {
      const auto over_features = [](ReduceOp op, const Array& x) { return prim::reduce(op, x, 3); };
      compute::copy_into(gap_norms(gaps, p, over_features), rows.of(out));
    });
    return out;
  }

  static Saved<3> save(const Array& a, const Array& b, const Array& y) { return {a, b, y}; }

  Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b,
            const Array& y) const {
    std::vector<Array> da;
    Array db;
    for_each_panel(a, b, [&](const Window& rows, const Array& gaps) {
      const Array terms = gap_slopes(gaps, prim::slice(y, rows), p) * prim::slice(dy, rows);
      if (needs[0]) da.push_back(prim::sum(terms, 2));
      if (needs[1]) db = ArrayOrNumber(db, 0) - prim::sum(terms, 1);
    });
    return {needs[0] ? prim::concat(da, 1) : Array(), db};
  }

  static Reads reads() { return {{{0, {route::Sum{3}}}, {1, {route::Sum{3}}}}}; }

 private:
  /// Calls `visit` at least once, with some rows of `a` and their differences from all of `b`.
  template <class Visit>
  void for_each_panel(const Array& a, const Array& b, const Visit& visit) const {
    const Int count = a.size(1);
    const Int height = std::max<Int>(
        has_values(b) ? compute::properties(b.device()).panel_elements / b.numel() : count, 1);
    for (Int first = 0; first == 0 || first < count; first += height) {
      check_interrupt();
      const Window rows{1, count, first, std::min(height, count - first)};
      const Array present = both(masks[0].defined() ? rows.of(masks[0]) : Array(), masks[1]);
      visit(rows, selected(present, prim::slice(a, rows) - b));
    }
  }
};

Tensor distances_by_differences(const Tensor& a, const Tensor& b, double p) {
  if (a.is_sparse() || b.is_sparse()) return sparse_distances(a, b, p);
  const Shape batch = detail::broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  const auto as_points = [&](const Array& x, Int along) {
    if (!x.defined()) return x;
    const Shape matrix = part_of(x.shape(), x.rank() - 2, x.rank());
    Shape shape{checked_numel(batch), 1, 1, matrix[1]};
    shape[along] = matrix[0];
    return prim::reshape(prim::expand(x, joined(batch, matrix)), shape);
  };
  const PointDistances primitive{p, {as_points(mask_of(a), 1), as_points(mask_of(b), 2)}};
  const Array lengths = apply(primitive, as_points(filled(a), 1), as_points(filled(b), 2));
  Tensor result = wrap(prim::reshape(lengths, joined(batch, {a.size(-2), b.size(-2)})));
  if (!a.is_masked() && !b.is_masked()) return result;
  const Tensor shared =
      matmul(a.get_mask().to(float32), transpose(b.get_mask().to(float32), -1, -2));
  return attach_mask(result, shared > 0);
}

Tensor distances_by_product(const Tensor& a, const Tensor& b) {
  // The squared norms of the rows of `x`, over the features that each row of `other` has too.
  const auto squares_of = [](const Tensor& x, const Tensor& other) {
    return (other.is_masked() ? matmul(square(x), transpose(ones_like(other), -1, -2))
                              : sum(square(x), -1, true))
        .to_dense();
  };
  const Tensor squares = matmul(a * -2, transpose(b, -1, -2)).to_dense() + squares_of(a, b) +
                         transpose(squares_of(b, a), -1, -2);
  const Tensor is_zero = squares <= 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, squares)));
}

/// `vector_norm` of any order. A negative one is ruled by the smallest magnitudes.
Tensor signed_order_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  if (!(ord < 0)) return vector_norm(x, ord, dims, keepdim);
  check_floating(x);
  if (ord == -HUGE_VAL) return amin(abs(x), dims, keepdim);
  // A zero makes the norm 0, and its power would put NaN into the gradient.
  const Tensor is_zero = x == 0;
  const Tensor powers = pow(where(is_zero, 1, abs(x)), ord);
  return where(any(is_zero, dims, keepdim), 0, pow(sum(powers, dims, keepdim), 1 / ord));
}

Tensor widened_to(const Tensor& x, DType dtype) { return x.to(accumulation_dtype(dtype)); }

Prediction all_pairs_shape(ShapeQuery& query) {
  program::Type columns = query.operand(1);
  std::swap(columns.shape[columns.rank() - 2], columns.shape.back());
  ShapeQuery turned{query.step, {&query.operand(0), &columns}, query.result, query.traced};
  return shapes::product(turned);
}

/// The common shape of the operands, with `dim` reduced.
Prediction compared_along(ShapeQuery& query, Int dim, bool keepdim) {
  Prediction shape = shapes::broadcast(query);
  if (shape.empty()) return shape;
  const auto reduced = shape.begin() + wrap_dim(dim, std::ssize(shape));
  *reduced = 1;
  if (!keepdim) shape.erase(reduced);
  return shape;
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<DistanceMode>() {
  return {"use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist",
          "donot_use_mm_for_euclid_dist"};
}

const Operation cdist_op(cdist,
                         "cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary')",
                         "The p-norm distance between each row of x1 and each of x2.",
                         all_pairs_shape, Precision::Float32, in::Top);
Tensor cdist(const Tensor& a, const Tensor& b, double p, DistanceMode mode) {
  return cdist_op.call(a, b, p, mode, [&] {
    constexpr Int most_points_by_differences = 25;
    check_floating(a);
    check_same_dtype(a, b);
    check_setting("p", p, 0, HUGE_VAL);
    if (a.dim() < 2 || b.dim() < 2 || a.size(-1) != b.size(-1)) {
      fail<ShapeError>("takes points of [..., n, d] and [..., m, d], but received {} and {}.",
                       a.shape(), b.shape());
    }
    const bool is_large = a.is_sparse() || b.is_sparse() ||
                          std::max(a.size(-2), b.size(-2)) > most_points_by_differences;
    const bool multiplies =
        p == 2 && (mode == DistanceMode::ProductIfLarge ? is_large : mode == DistanceMode::Product);
    const Tensor left = widened_to(a, a.dtype());
    const Tensor right = widened_to(b, a.dtype());
    return (multiplies ? distances_by_product(left, right)
                       : distances_by_differences(left, right, p))
        .to(a.dtype());
  });
}

const Operation pairwise_distance_op(
    pairwise_distance, "pairwise_distance(x1, x2, p=2.0, eps=1e-06, keepdim=False)",
    "The p-norm of x1 - x2 + eps along the last dimension.",
    [](ShapeQuery& query) { return compared_along(query, -1, query.step.number("keepdim") != 0); },
    Precision::Float32, in::Top, in::Functional);
Tensor pairwise_distance(const Tensor& a, const Tensor& b, const PairwiseDistanceOptions& options) {
  return pairwise_distance_op.call(a, b, options, [&] {
    const auto [p, eps, keepdim] = options;
    const DType dtype = floating_result(result_type(a, b));
    const Tensor gaps = widened_to(a, dtype) - widened_to(b, dtype);
    if (!gaps.is_sparse() || gaps.is_masked() || eps == 0 || !(p > 0))
      return signed_order_norm(gaps + eps, p, -1, keepdim).to(dtype);
    // The unstored features of a row all differ by eps, and so make one more term together.
    const Tensor stored = vector_norm(gaps.with_values(gaps.flat_values() + eps), p, -1, keepdim);
    const Tensor others = gaps.size(-1) - sum(ones_like(gaps), -1, keepdim).to_dense();
    const Tensor rest = where(others > 0, pow(others, 1 / p) * eps, 0);
    return vector_norm(stack({stored.to_dense(), rest}), p, 0).to(dtype);
  });
}

const Operation cosine_similarity_op(
    cosine_similarity, "cosine_similarity(x1, x2, dim=1, eps=1e-08)",
    "x1 . x2 / (max(|x1|, eps) max(|x2|, eps)) along dim.",
    [](ShapeQuery& query) {
      return compared_along(query, query.step.sizes("dim")[0].example(), false);
    },
    Precision::Float32, in::Top, in::Functional);
Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t dim, double eps) {
  return cosine_similarity_op.call(a, b, dim, eps, [&] {
    const DType dtype = promote_types(a.dtype(), b.dtype());
    if (!is_floating_point(dtype)) check_floating(a);
    const Shape common = padded(detail::broadcast_shapes(a.shape(), b.shape()),
                                std::max<Int>({a.dim(), b.dim(), 1}));
    const Int along = wrap_dim(dim, common.size());
    const auto direction = [&](const Tensor& given, const Tensor& other) {
      // Only `dim` is expanded, so that a vector which meets many others is normalised once.
      Shape shape = padded(given.shape(), common.size());
      shape[along] = common[along];
      Tensor x = widened_to(given, dtype);
      if (shape != x.shape()) x = expand(x, shape);
      if (other.is_masked()) x = x * ones_like(other, {.dtype = x.dtype()});
      return normalize(x, {2, along, eps});
    };
    return sum(direction(a, b) * direction(b, a), along).to(dtype);
  });
}

const Operation linalg_norm_op(linalg::norm, "linalg.norm(A, ord=None, dim=None, keepdim=False)",
                               "The norm of vectors along one dimension, or of matrices along two.",
                               shapes::reduced, Precision::Widened, in::Private);
Tensor linalg::norm(const Tensor& x, std::optional<double> ord, const Dims& dims, bool keepdim) {
  return linalg_norm_op.call(x, ord, dims, keepdim, [&] {
    if (!ord) return sievegrad::norm(x, dims, keepdim);
    const Dims along = dims.empty() ? dims_below(x.dim()) : distinct_dims(dims, x.dim());
    if (along.size() == 1) return signed_order_norm(x, *ord, along, keepdim);
    if (along.size() != 2) {
      fail<ShapeError>("an order needs one or two dimensions of shape {}. Name them with dim.",
                       x.shape());
    }
    const bool sums_columns = std::abs(*ord) == 1;
    if (!sums_columns && !std::isinf(*ord)) {
      fail<ValueError>(
          "a matrix takes the orders 'fro', 1, -1, inf and -inf, not {}, since singular values are "
          "not computed. For the norm of all its elements, use vector_norm.",
          *ord);
    }
    const Tensor sums = vector_norm(x, 1, along[sums_columns ? 0 : 1], true);
    return sums.numel() == 0 && *ord > 0 ? sum(sums, along, keepdim)
                                         : (*ord > 0 ? amax : amin)(sums, along, keepdim);
  });
}

}  // namespace sievegrad
