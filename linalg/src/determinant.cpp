#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/solve.h>
#include <sievegrad/ops/detail/operation.h>

#include "dense_batch.h"
#include "elimination.h"
#include "log_determinant.h"

namespace sievegrad::detail {
namespace {

Array determinants(const Array& matrices);

/// Of matrices that are known not to be singular.
struct Inverses {
  Array known;

  static std::string_view name() { return "det"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return reads_by_item(); }
  Array run(const Array& /*matrices*/) const { return known.alias(); }
  static Saved<1> save(const Array& /*matrices*/, const Array& inverses) { return {inverses}; }
  static Array vjp(const Array& dy, const Array& inverses) {
    const Array flipped = prim::transpose(inverses);
    return -prim::gemm(flipped, prim::gemm(dy, flipped));
  }
};

/// From the minors, which needs no inverse.
Array cofactors_by_minors(const Array& matrices) {
  constexpr Int largest_side = 32;
  const Int side = matrices.size(1);
  if (side > largest_side) {
    fail<linalg::LinAlgError>("det: a singular matrix has a gradient up to {} rows, not {}.",
                              largest_side, side);
  }
  const Array all = compute::iota(side, matrices.device());
  const Array skipped = compute::reshape(all, {side, 1});
  const Array kept = all.sliced(0, 0, side - 1);
  const Array others =
      kept + compute::cast(prim::compare(CompareOp::LessEqual, skipped, kept), int64);
  const IndexMap map(compute::reshape(others, others.numel()), side, IndexMap::Sources::MayRepeat);
  const Array picked = prim::reshape(prim::gather(prim::gather(matrices, map, 1), map, 2),
                                     {matrices.size(0), side, side - 1, side, side - 1});
  const Array minors =
      prim::reshape(prim::swap_dims(picked, 2, 3), {matrices.numel(), side - 1, side - 1});
  const Array signs = 1 - compute::binary(BinaryOp::Remainder, skipped + all, 2) * 2;
  return prim::reshape(determinants(minors), matrices.shape()) * compute::cast(signs, float64);
}

/// A few items at a time, since the minors of one have side^4 elements.
Array cofactors(const Array& matrices) {
  const Int count = matrices.size(0);
  const Int area = matrices.numel() / count;
  const Int at_once = std::max<Int>((Int{1} << 18) / area / area, 1);
  std::vector<Array> parts;
  for (Int first = 0; first < count; first += at_once) {
    parts.push_back(
        cofactors_by_minors(prim::narrow(matrices, 0, first, std::min(at_once, count - first))));
  }
  return prim::concat(parts, 0);
}

struct Determinants {
  static std::string_view name() { return "det"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return reads_by_item(); }
  static Array run(const Array& matrices) { return Elimination(matrices, false).determinants; }
  static Saved<2> save(const Array& matrices, const Array& y) { return {matrices, y}; }
  static Array vjp(const Array& dy, const Array& matrices, const Array& y) {
    const Elimination elimination(matrices, true);
    // The first derivative is accurate however near to singular. The second cancels there.
    const double least = is_differentiated(matrices) ? 1e-7 : 1e-150;
    const Int count = matrices.size(0);
    const Array is_singular = compute::compare(
        CompareOp::Less, compute::reshape(elimination.smallest_pivots, count), least);
    const auto items = [&](bool which) {
      return IndexMap(compute::nonzero(compute::compare(CompareOp::Equal, is_singular, which)),
                      count, IndexMap::Sources::Distinct);
    };
    const IndexMap singular = items(true);
    if (singular.sources().size(0) == 0) {
      return dy * y * prim::transpose(apply(Inverses{elimination.inverses}, matrices));
    }
    const IndexMap regular = items(false);
    const Array inverses = apply(Inverses{compute::gather(elimination.inverses, regular.sources())},
                                 prim::gather(matrices, regular));
    return dy * (prim::segment_sum(prim::gather(y, regular) * prim::transpose(inverses), regular) +
                 prim::segment_sum(cofactors(prim::gather(matrices, singular)), singular));
  }
};

Array determinants(const Array& matrices) {
  if (matrices.numel() > 0) return apply(Determinants{}, matrices);
  return prim::sum(matrices, {1, 2}) + 1;
}

/// The logarithms of the determinants' magnitudes, and their signs.
struct DenseLogDeterminants {
  static constexpr int auxiliary_outputs = 1;

  static std::string_view name() { return "slogdet"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return reads_by_item(); }
  static std::array<Array, 2> run(const Array& matrices) {
    const Elimination elimination(matrices, false);
    return {elimination.log_magnitudes, elimination.signs};
  }
  static Saved<1> save(const Array& matrices, const Array& /*logs*/, const Array& /*signs*/) {
    return {matrices};
  }
  static Array vjp(const Array& dy, const Array& matrices) {
    const Elimination elimination(matrices, true);
    return dy * nan_where_singular(elimination.signs) *
           prim::transpose(apply(Inverses{elimination.inverses}, matrices));
  }
};

}  // namespace

std::array<Array, 2> dense_log_determinants(const Array& matrices) {
  if (matrices.numel() > 0) return apply(DenseLogDeterminants{}, matrices);
  return {prim::sum(matrices, {1, 2}),
          compute::full({matrices.size(0), 1, 1}, 1, float64, matrices.device())};
}

}  // namespace sievegrad::detail

namespace sievegrad::linalg {

using namespace detail;

const Operation det_op(det, "linalg.det(A)", "The determinant of each strided matrix.",
                       Precision::Float32, in::Top, in::Linalg);
Tensor det(const Tensor& a) {
  return det_op.call(a, [&] {
    require_floating_strided(a);
    const System system(checked_square(a));
    return unbatched(prim::reshape(determinants(system.values), system.count), a);
  });
}

}  // namespace sievegrad::linalg
