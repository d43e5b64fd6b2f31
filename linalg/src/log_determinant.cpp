#include "log_determinant.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/linalg/detail/reused_solver.h>
#include <sievegrad/ops/detail/operation.h>

#include "factors.h"
#include "selected_inverse.h"

namespace sievegrad::detail {
namespace {

/// Cholesky's where they exist, since they cost much less than LU's.
SharedFactors factors_for_determinant(const SquareMatrix& matrix) {
  if (!matrix.has_finite_values()) return nullptr;
  const Symmetry symmetry(matrix);
  if (const SharedFactors factors =
          symmetry.is_within_rounding() ? cholesky_factors(matrix, symmetry) : nullptr) {
    // Square roots round, and would hide the zero pivot of a matrix such as [[2, 2], [2, 2]].
    HostVector roots(matrix.side());
    factors->cholesky()->diagonal(roots.data());
    if ((roots.array().square() > 1e-13 * symmetry.diagonal.array()).all()) return factors;
  }
  return lu_factors(matrix, Pivoting::Rows);
}

std::shared_ptr<const FactorisedBatch> factorised(const System& system,
                                                  const FactorsOfItem& factors) {
  FactorisedBatch batch{system.plan.matrix, system.side()};
  const Array values = compute::contiguous(system.values).alias();
  for (Int item = 0; system.has_numbers() && item < system.count; ++item) {
    check_interrupt();
    batch.items.push_back(factors
                              ? factors(item)
                              : factors_for_determinant({batch.matrix, values, batch.side, item}));
  }
  return std::make_shared<const FactorisedBatch>(std::move(batch));
}

/// The logarithms of the determinants' magnitudes, and their signs.
struct SparseLogDeterminants {
  static constexpr int auxiliary_outputs = 1;
  std::shared_ptr<const FactorisedBatch> batch;
  Int count;

  static std::string_view name() { return "slogdet"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 2> run(const Array& given) const {
    const Array values = compute::contiguous(given);
    const Array logs = compute::zeros({count}, float64, values.device());
    const Array signs = compute::full({count}, 1, float64, values.device());
    for (Int item = 0; item < std::ssize(batch->items); ++item) {
      LogDeterminant found;
      if (const SharedFactors& factors = batch->items[item]) {
        found = factors->log_determinant();
      } else if (!SquareMatrix(batch->matrix, values, batch->side, item).has_finite_values()) {
        found = {NAN, NAN};
      }
      logs.view().as<double>()[item] = found.log_magnitude;
      signs.view().as<double>()[item] = found.sign;
    }
    return {logs, signs};
  }
  static Saved<2> save(const Array& values, const Array& /*logs*/, const Array& signs) {
    return {values, signs};
  }
  Array vjp(const Array& dy, const Array& values, const Array& signs) const {
    const Array weights = dy * nan_where_singular(signs);
    return (count == 1 ? weights : prim::gather(weights, items_of_entries(*batch))) *
           selected_inverse_values(batch, values, true);
  }

  Reads reads() const { return {{{0, {route::SegmentSum{items_of_entries(*batch)}}}}}; }
};

linalg::SlogdetResult in_batch_shape(const System& system, const std::array<Array, 2>& found) {
  const auto shaped = [&](const Array& x) {
    return wrap(prim::cast(prim::reshape(x, batch_of(system.shape)), system.dtype));
  };
  return {.sign = shaped(found[1]), .logabsdet = shaped(found[0])};
}

/// The factors of the latest sparse matrix, with a copy of its values.
class LatestFactors {
 public:
  Tensor logdet(const Tensor& a) {
    const ErrorScope scope("logdet");
    const System system(square_and_sparse(a));
    std::unique_lock lock(mutex_);
    auto [batch, values] = latest_;
    lock.unlock();
    if (!batch || batch->matrix != system.plan.matrix || batch->side != system.side() ||
        compute::count(compute::compare(CompareOp::NotEqual, values, system.values)) != 0) {
      batch = factorised(system, {});
      values = compute::clone(system.values);
      lock.lock();
      latest_ = {batch, values};
      lock.unlock();
    }
    return log_of(
        in_batch_shape(system, apply(SparseLogDeterminants{batch, system.count}, system.values)));
  }

 private:
  Mutex mutex_;
  std::pair<std::shared_ptr<const FactorisedBatch>, Array> latest_;
};

Prediction shape_of_batch(ShapeQuery& query) { return known(query.shape(), 0, 2); }

}  // namespace

linalg::SlogdetResult log_determinant(const System& system, const FactorsOfItem& factors) {
  if (!system.plan.matrix.is_sparse())
    return in_batch_shape(system, dense_log_determinants(system.values));
  return in_batch_shape(
      system,
      apply(SparseLogDeterminants{factorised(system, factors), system.count}, system.values));
}

Tensor log_of(const linalg::SlogdetResult& determinant) {
  // The logarithm of a sign is 0, -infinity or NaN. As in PyTorch, the gradient ignores it.
  return wrap(values_of(determinant.logabsdet) +
              compute::unary(UnaryOp::Log, values_of(determinant.sign)));
}

Tensor inverse_on_pattern(const Tensor& a, const System& system, const FactorsOfItem& factors) {
  const Array inverse = selected_inverse_values(factorised(system, factors), system.values, false);
  const Array flat = prim::segment_sum(prim::cast(inverse, system.dtype), system.plan.order);
  return wrap_like(prim::reshape(flat, values_of(a).shape()), a);
}

std::function<Tensor(const Tensor& a)> reused_logdet() {
  return std::bind_front(&LatestFactors::logdet, std::make_shared<LatestFactors>());
}

}  // namespace sievegrad::detail

namespace sievegrad {

using namespace detail;

const Operation slogdet_op(linalg::slogdet, "linalg.slogdet(A)",
                           "The sign of each determinant, and the logarithm of its magnitude.",
                           shape_of_batch, Precision::Float32, in::Private);
linalg::SlogdetResult linalg::slogdet(const Tensor& a) {
  return slogdet_op.call(a, [&] { return log_determinant(System(checked_square(a))); });
}

constexpr const char* logdet_doc =
    R"doc(The logarithm of each determinant, for a matrix in any layout or a batch of them.

Note:
    A negative determinant gives NaN, with the gradient of log(-det). A pivot of exactly
    zero gives -inf. `linalg.slogdet` describes the method and its costs.)doc";
const Operation logdet_op(logdet, "logdet(input)", logdet_doc, shape_of_batch, Precision::Float32);
Tensor logdet(const Tensor& a) {
  return logdet_op.call(a, [&] { return log_of(log_determinant(System(checked_square(a)))); });
}

}  // namespace sievegrad
