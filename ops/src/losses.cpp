#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/coordinates.h>

namespace sievegrad {
namespace {

using namespace detail;

/// Reduces `terms(input)`, computed in float32 for halves.
template <class Terms>
Tensor loss(std::string_view name, const Tensor& input, const Tensor& target,
            const LossOptions& options, const Terms& terms) {
  return enter(name, {input, target}, [&] {
    check_floating(input);
    if (!input.is_masked() && !target.is_masked()) {
      strided_values(input);
      strided_values(target);
    }
    Tensor losses = terms(input.to(compute::accumulation_dtype(input.dtype())));
    if (options.reduction == Reduction::Mean) losses = mean(losses);
    if (options.reduction == Reduction::Sum) losses = sum(losses);
    return losses.to(is_floating_point(target.dtype())
                         ? promote_types(input.dtype(), target.dtype())
                         : input.dtype());
  });
}

/// A loss of `formula(input, target)` at each entry that is present in both.
Tensor pointwise_loss(std::string_view name, const Tensor& input, const Tensor& target,
                      const LossOptions& options, Tensor (*formula)(const Tensor&, const Tensor&)) {
  return loss(name, input, target, options, [&](const Tensor& x) {
    check_same_shape(x, target);
    if (!x.is_masked() && !target.is_masked()) return formula(x, target);
    return map_present({x, target}, [&](const Operands& plain) {
      return formula(plain[0].tensor(), plain[1].tensor());
    });
  });
}

/// `logits`, absent for the items whose `target`, of size 1 along the classes, is.
Tensor of_present_items(const Tensor& logits, const Tensor& target) {
  if (logits.is_sparse() && !logits.is_masked()) strided_values(logits);
  return target.is_masked() ? logits * ones_like(target.to_dense(), {logits.dtype()}) : logits;
}

/// For each item, the score of its own class, where masks are involved.
Tensor pick_present_classes(const Tensor& logits, Int class_dim, const Tensor& target) {
  const Tensor labels = unsqueeze(target.to_dense(), class_dim);
  const Int classes = logits.size(class_dim);
  const Array given = copy_indices(compute::cast(filled(target.to_dense()), int64), "target");
  check_index_range(compute::reshape(given, given.numel()), classes, "target");
  const Tensor scores = log_softmax(of_present_items(logits, labels), class_dim);
  Shape along = padded({}, logits.dim());
  along[class_dim] = classes;
  const Tensor numbers = wrap(compute::reshape(compute::iota(classes, logits.device()), along));
  const Tensor is_own = ones_like(scores, {int64}) * numbers == labels;
  return sum(masked::as_masked_tensor(scores, is_own), class_dim);
}

/// For each item, the score of its own class.
Tensor pick_classes(const Tensor& logits, Int class_dim, const Tensor& target) {
  Shape expected = logits.shape();
  const Int classes = expected[class_dim];
  expected.erase(class_dim);
  if (target.shape() != expected) {
    fail<ShapeError>("an input of shape {} needs class numbers of shape {}, not {}.",
                     logits.shape(), expected, target.shape());
  }
  if (logits.is_masked() || target.is_masked())
    return pick_present_classes(logits, class_dim, target);
  const Tensor scores = log_softmax(logits, class_dim);
  Dims order;
  for (Int d = 0; d < scores.dim(); ++d) {
    if (d != class_dim) order.push_back(d);
  }
  order.push_back(class_dim);
  const Int items = target.numel();
  const Array labels =
      compute::reshape(copy_indices(compute::cast(values_of(target), int64), "target"), items);
  check_index_range(labels, classes, "target");
  const IndexMap map(
      ravel({{compute::iota(items, labels.device()), labels}, items, labels.device()},
            {items, classes}),
      scores.numel(), IndexMap::Sources::Distinct);
  const Array flat = prim::reshape(prim::permute(values_of(scores), order), scores.numel());
  return wrap(prim::reshape(prim::gather(flat, map), expected));
}

/// At least -100. Below 1e-12 its slope stays 1e12, so that a wholly wrong prediction still learns.
Tensor bounded_log(const Tensor& p) {
  constexpr double steepest = 1e12;
  const Tensor is_tiny = p < 1 / steepest;
  return where(is_tiny, clamp(log(p.detach()), -100) + (p - p.detach()) * steepest,
               log(where(is_tiny, 1, p)));
}

}  // namespace

Tensor cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return loss("cross_entropy", input, target, options, [&](const Tensor& logits) {
    if (logits.dim() == 0) fail<ShapeError>("the input needs a dimension of classes.");
    const Int class_dim = logits.dim() == 1 ? 0 : 1;
    if (!is_floating_point(target.dtype())) return -pick_classes(logits, class_dim, target);
    if (target.shape() != logits.shape()) {
      fail<ShapeError>(
          "a {} target holds probabilities and needs the input's shape {}, not {}. Convert class "
          "numbers with to(int64).",
          target.dtype(), logits.shape(), target.shape());
    }
    const Tensor items = target.is_masked() ? any(target, class_dim, true) : target;
    return -sum(log_softmax(of_present_items(logits, items), class_dim) * target, class_dim);
  });
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return pointwise_loss("mse_loss", input, target, options,
                        [](const Tensor& x, const Tensor& t) { return square(x - t); });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return pointwise_loss("binary_cross_entropy", input, target, options,
                        [](const Tensor& p, const Tensor& t) {
                          if (any(logical_or(lt(p, 0), gt(p, 1))).item<bool>()) {
                            fail<ValueError>(
                                "the input must hold probabilities, from 0 to 1. For logits, use "
                                "binary_cross_entropy_with_logits.");
                          }
                          return -(t * bounded_log(p) + (1 - t) * bounded_log(1 - p));
                        });
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options) {
  return pointwise_loss("binary_cross_entropy_with_logits", input, target, options,
                        [](const Tensor& x, const Tensor& t) {
                          // One condition picks every branch, so that derivatives at 0 are those of
                          // a smooth formula.
                          const Tensor positive = x > 0;
                          return where(positive, x, 0) - x * t + log1p(exp(where(positive, -x, x)));
                        });
}

}  // namespace sievegrad
