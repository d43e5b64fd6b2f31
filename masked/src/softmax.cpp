#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/softmax_gradient.h>
#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

/// Along the last dimension. A wholly absent row holds NaN, which the mask hides.
struct MaskedSoftmax {
  bool log;
  Array mask;

  std::string_view name() const { return log ? "log_softmax" : "softmax"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const { return compute::masked_softmax(log, x, mask); }
  static Saved<1> save(const Array& /*x*/, const Array& y) { return {y}; }
  Array vjp(const Array& dy, const Array& output) const {
    const auto totals = [](const Array& x) { return prim::sum(x, x.rank() - 1); };
    const auto rule = [&](const Array& y) {
      if (!is_differentiated(y, dy)) return compute::masked_softmax_backward(log, y, dy, mask);
      const Array wide = prim::widen(y);
      const Array seed = prim::widen(dy);
      const Array dx = log ? seed - prim::unary(UnaryOp::Exp, wide) * totals(seed)
                           : wide * (seed - totals(seed * wide));
      return selected(mask, prim::cast(dx, dy.dtype()));
    };
    return softmax_gradient(output, dy, rule, totals);
  }
};

}  // namespace

Tensor masked_softmax(bool log, const Tensor& x, Int dim) {
  if (x.is_sparse()) {
    const Tensor scores = wrap(filled(x, -HUGE_VAL), pattern_of(x));
    return wrap_like(values_of(stored_softmax(log, scores, dim)), x);
  }
  const Int last = x.dim() - 1;
  const Array rows = prim::swap_dims(raw_values(x), dim, last);
  const Array mask = prim::swap_dims(mask_of(x), dim, last);
  const Array y = apply(MaskedSoftmax{log, mask}, rows);
  return wrap_like(prim::swap_dims(y, dim, last), x);
}

}  // namespace sievegrad::detail
