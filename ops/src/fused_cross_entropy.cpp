#include "fused_cross_entropy.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/compute_cross_entropy.h>
#include <sievegrad/pattern/detail/checked.h>

namespace sievegrad::detail {
namespace {

struct CrossEntropyOfRows {
  static constexpr std::size_t auxiliary_outputs = 2;  ///< The labels and the statistics.
  CrossEntropyRule rule;
  RangeCheck check;
  Array weight;  ///< A constant that nothing else can write to, or undefined.

  static std::string_view name() { return "cross_entropy"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 3> run(const Array& logits, const Array& targets) const {
    return compute::cross_entropy(rule, logits, targets, weight, check);
  }
  static Saved<3> save(const Array& logits, const Array& /*targets*/, const Array& /*loss*/,
                       const Array& labels, const Array& statistics) {
    return {logits, labels, statistics};
  }
  Grads vjp(const Array& dloss, const Needs& /*needs*/, const Array& logits, const Array& labels,
            const Array& statistics) const {
    if (is_differentiated(dloss, logits)) return {composed_gradient(dloss, logits, labels), {}};
    return {compute::cross_entropy_backward(rule, logits, weight, labels, statistics, dloss), {}};
  }

  Reads reads(std::span<const Array> inputs) const {
    if (rule.over != CrossEntropyRule::Over::Rows)
      return {{{0, {route::Sum{{0, 1}}, route::Reshape{}}}}};
    return {{{0, {route::Sum{1}, route::Reshape{inputs[0].size(0)}}}}};
  }

  /// The same gradient from primitives, so that it can be differentiated again.
  Array composed_gradient(const Array& dloss, const Array& logits, const Array& labels) const {
    const Int classes = logits.size(1);
    const Array column = compute::reshape(labels, {logits.size(0), 1});
    const Array counts = prim::compare(CompareOp::LessEqual, 0, column);
    const Array weights =
        weight.defined()
            ? weight
            : compute::full(classes, 1, accumulation_dtype(logits.dtype()), logits.device());
    const Array own = prim::where(
        prim::compare(CompareOp::Equal, column, compute::iota(classes, logits.device())), weights,
        0);
    const Array shares = own * (1 - rule.smoothing) + weights * (rule.smoothing / classes);
    Array seed = prim::reshape(prim::widen(dloss), {dloss.numel(), 1});
    if (rule.over == CrossEntropyRule::Over::Mean) seed = seed / prim::sum(own, {0, 1});
    const Array slopes = prim::softmax(false, prim::widen(logits)) * prim::sum(shares, 1) - shares;
    return prim::cast(slopes * prim::where(counts, seed, 0), logits.dtype());
  }
};

}  // namespace

Tensor fused_cross_entropy(const Tensor& input, const Tensor& target,
                           const ClassLossOptions& options) {
  using enum CrossEntropyRule::Over;
  const Reduction reduction = options.reduction;
  const CrossEntropyRule rule{reduction == Reduction::None  ? Rows
                              : reduction == Reduction::Sum ? Sum
                                                            : Mean,
                              options.ignore_index, options.label_smoothing};
  if (!compute::supports(input.device(), rule) || input.is_masked() || target.is_masked() ||
      input.numel() == 0 ||
      (options.weight.defined() && is_differentiated(values_of(options.weight)))) {
    return {};
  }
  Array weight;
  if (options.weight.defined()) {
    weight =
        compute::empty(options.weight.shape(), accumulation_dtype(input.dtype()), input.device());
    compute::copy_into(values_of(options.weight), weight);
  }
  const Int dim = input.dim() == 1 ? 0 : 1;
  const Int classes = input.size(dim);
  Dims order = dims_below(input.dim());
  order.erase(dim);
  const Array rows =
      prim::reshape(prim::permute(values_of(input), joined(order, dim)), {target.numel(), classes});
  const RangeCheck check =
      compute::of_this_operation(index_check(classes, "target"), target.shape());
  const Array loss = apply(CrossEntropyOfRows{rule, check, weight}, rows, values_of(target))[0];
  return wrap(rule.over == Rows ? prim::reshape(loss, target.shape()) : loss);
}

}  // namespace sievegrad::detail
