// Cases for `sievegrad gradcheck --plugin libgradcheck_plugin.so`. The second has a mistake.

#include <sievegrad/sievegrad.h>

namespace sg = sievegrad;

namespace {

/// y[i, j] = a[i, j] s[i]
sg::autograd::Function row_scale(bool forgets_scale) {
  return {.name = "row_scale",
          .forward =
              [](sg::autograd::Context& context, const sg::Tensors& inputs) {
                context.save_for_backward(inputs);
                return sg::Tensors{inputs[0] * unsqueeze(inputs[1], 1)};
              },
          .backward =
              [=](const sg::autograd::Context& context, const sg::Tensors& grads) {
                const sg::Tensors& saved = context.saved_tensors();
                return sg::Tensors{forgets_scale ? grads[0] : grads[0] * unsqueeze(saved[1], 1),
                                   sum(grads[0] * saved[0], 1)};
              }};
}

sg::Tensors inputs() {
  return {sg::sparse::random({6, 8}, 0.4, {.dtype = sg::float64, .requires_grad = true}),
          sg::randn(6, {.dtype = sg::float64, .requires_grad = true})};
}

}  // namespace

SIEVEGRAD_GRADCHECK_CASE(row_scale) { return {row_scale(false), inputs()}; }

SIEVEGRAD_GRADCHECK_CASE(forgetful_row_scale) { return {row_scale(true), inputs()}; }
