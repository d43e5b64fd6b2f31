#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/products.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/observed_pass.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

/// May say no of finite numbers whose sum overflows.
bool is_finite(const Tensor& x) {
  if (!is_floating_point(x.dtype()) || x.device().is_meta()) return true;
  const Array numbers = prim::widen(values_of(x).alias());
  return std::isfinite(compute::item(prim::sum(numbers, dims_below(numbers.rank()))).to_double());
}

/// A plain sparse tensor that stores just the present entries.
Tensor present_entries(const Tensor& x) {
  if (!x.is_sparse()) {
    const Pattern pattern = pattern_of(converted(flags_of(x), {sparse_csr, x.shape()}));
    return wrap(values_on(pattern, unmasked(x)), pattern);
  }
  const Selection selection = select_entries(pattern_of(x), mask_of(x));
  return wrap(selection.pick(raw_values(x)), selection.pattern);
}

/// Whether each line along `dim` has a present entry, as a strided array.
Array has_present(const Tensor& x, Int dim) {
  Shape kept = x.shape();
  kept[dim] = 1;
  return compute::compare(CompareOp::Less, 0, values_on({}, count_present(x, dim, kept)));
}

Tensor indicator(const Tensor& x) {
  return wrap(compute::cast(mask_of(x), float32), pattern_of(x));
}

using Multiply = Tensor (*)(const Tensor&, const Tensor&);

/// Stands after a product whose absent factors were padded with zeros. A finite gradient goes on to
/// that product. Any other would turn those zeros into NaN, so it takes the sparse kernels.
class PaddingGuard final : public Node {
 public:
  PaddingGuard(const Array& product, const std::array<Tensor, 2>& factors, Multiply multiply)
      : multiply_(multiply) {
    inputs.push_back(edge_of(product));
    for (std::size_t i = 0; i < factors.size(); ++i) {
      inputs.push_back(edge_of(raw_values(factors[i])));
      factors_[i] = wrap_like(raw_values(factors[i]).alias(), factors[i]);
      versions_[i] = raw_values(factors[i]).storage().version;
    }
  }

  std::string_view name() const override { return "matmul"; }
  void check() const override {}
  void release() override {
    const std::lock_guard lock(mutex_);
    factors_ = {};
  }

  Grads backward(Grads& output_grads, const Needs& needs) override {
    const Array& dy = output_grads[0].values;
    std::array<Tensor, 2> leaves = unchanged_factors();
    if (is_grad_enabled() || !leaves[0].defined() || is_finite(wrap(dy))) {
      if (ObservedPass* pass = ObservedPass::current()) {
        pass->add_idle_edge(inputs[1]);
        pass->add_idle_edge(inputs[2]);
      }
      return {dy, {}, {}};
    }
    const GradModeGuard recording(true);
    std::vector<Edge> targets;
    for (Tensor& x : leaves) {
      const Array values = raw_values(x).alias();
      set_requires_grad(values, true);
      targets.push_back(edge_of(values));
      x = x.is_masked() ? present_entries(wrap_like(values, x)) : wrap_like(values, x);
    }
    const Array product = values_on({}, multiply_(leaves[0], leaves[1]));
    Grads grads = run_grad({.roots = {edge_of(product)}, .seeds = {dy}}, targets);
    return {{}, needs[1] ? grads[0] : Gradient(), needs[2] ? grads[1] : Gradient()};
  }

 private:
  /// Undefined if either has been written to, which the padded copies allow.
  std::array<Tensor, 2> unchanged_factors() const {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      if (!factors_[i].defined() || raw_values(factors_[i]).storage().version != versions_[i])
        return {};
    }
    return factors_;
  }

  Multiply multiply_;
  std::array<Tensor, 2> factors_;
  std::array<std::uint64_t, 2> versions_{};
};

}  // namespace

Tensor masked_product(const Tensor& a, const Tensor& b,
                      Tensor (*multiply)(const Tensor&, const Tensor&)) {
  Pattern pattern;
  Array mask;
  if (a.is_masked() && b.is_masked()) {
    const Tensor terms = multiply(indicator(a), indicator(b));
    pattern = pattern_of(terms);
    mask = compute::compare(CompareOp::Less, 0, values_of(terms));
  } else if (a.is_sparse() && b.is_sparse()) {
    fail<LayoutError>(
        "the unstored zeros of the plain {} factor are present, so the product would be present "
        "nearly everywhere. Give it a mask with as_masked_tensor(), or call to_dense() on it.",
        (a.is_masked() ? b : a).layout());
  } else {
    mask = a.is_masked() ? has_present(a, a.dim() - 1) : has_present(b, b.dim() - 2);
  }
  const auto padded = [](const Tensor& x) {
    return x.is_masked() && x.is_sparse() ? present_entries(x) : zero_filled(x);
  };
  Tensor left = padded(a);
  Tensor right = padded(b);
  // Zeros can stand for absent entries only while they meet finite numbers.
  const bool left_is_exact = !a.is_masked() || a.is_sparse() || is_finite(right);
  const bool right_is_exact = !b.is_masked() || b.is_sparse() || is_finite(left);
  if (!left_is_exact) left = present_entries(a);
  if (!right_is_exact) right = present_entries(b);
  Array values = values_on(pattern, multiply(left, right));
  const bool is_padded =
      (a.is_masked() && !left.is_sparse()) || (b.is_masked() && !right.is_sparse());
  if (is_padded && requires_grad(values)) {
    const Edge guard{make_node<PaddingGuard>(values, std::array{a, b}, multiply)};
    values = values.alias();
    values.history().edge = guard;
  }
  return wrap(values, pattern, mask.broadcast(values.shape()));
}

}  // namespace sievegrad::detail
