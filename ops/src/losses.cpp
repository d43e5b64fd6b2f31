#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/reduction.h>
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
    strided_values(target);
    Tensor losses = terms(wrap(prim::widen(floating_values(input))));
    if (options.reduction == Reduction::Mean) losses = mean(losses);
    if (options.reduction == Reduction::Sum) losses = sum(losses);
    return losses.to(is_floating_point(target.dtype())
                         ? promote_types(input.dtype(), target.dtype())
                         : input.dtype());
  });
}

/// For each item, the entry of its own class.
Tensor pick_classes(const Tensor& scores, Int class_dim, const Tensor& target) {
  Shape expected = scores.shape();
  const Int classes = expected[class_dim];
  expected.erase(class_dim);
  if (target.shape() != expected) {
    fail<ShapeError>("an input of shape {} needs class numbers of shape {}, not {}.",
                     scores.shape(), expected, target.shape());
  }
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
    const Tensor scores = log_softmax(logits, class_dim);
    if (!is_floating_point(target.dtype())) return -pick_classes(scores, class_dim, target);
    if (target.shape() != logits.shape()) {
      fail<ShapeError>(
          "a {} target holds probabilities and needs the input's shape {}, not {}. Convert class "
          "numbers with to(int64).",
          target.dtype(), logits.shape(), target.shape());
    }
    return -sum(scores * target, class_dim);
  });
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return loss("mse_loss", input, target, options, [&](const Tensor& x) {
    check_same_shape(x, target);
    return square(x - target);
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return loss("binary_cross_entropy", input, target, options, [&](const Tensor& p) {
    check_same_shape(p, target);
    if (any(logical_or(p<0, p> 1)).item<bool>()) {
      fail<ValueError>(
          "the input must hold probabilities, from 0 to 1. For logits, use "
          "binary_cross_entropy_with_logits.");
    }
    return -(target * bounded_log(p) + (1 - target) * bounded_log(1 - p));
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options) {
  return loss("binary_cross_entropy_with_logits", input, target, options, [&](const Tensor& x) {
    check_same_shape(x, target);
    // One condition picks every branch, so that derivatives at 0 are those of a smooth formula.
    const Tensor positive = x > 0;
    return where(positive, x, 0) - x * target + log1p(exp(where(positive, -x, x)));
  });
}

}  // namespace sievegrad
