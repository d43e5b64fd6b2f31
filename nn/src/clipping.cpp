#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/nn/clipping.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/product_observer.h>

#include <cmath>
#include <set>

namespace sievegrad::nn::utils {
namespace {

using namespace detail;

/// The stored values of each gradient, once even if a parameter is listed twice.
Tensors stored_gradients(const Tensors& parameters) {
  Tensors found;
  std::set<const ArrayImpl*> seen;
  for (const Tensor& parameter : parameters) {
    update_observers(parameter);
    const Tensor grad = parameter.grad();
    if (grad.defined() && (!grad.is_nnz_known() || grad.nnz() > 0) &&
        seen.insert(raw_values(grad).impl().get()).second) {
      found.push_back(wrap(raw_values(grad)));
    }
  }
  return found;
}

void note_clipping(const Tensors& parameters) {
  for (const Tensor& parameter : parameters) update_observers(parameter, true);
}

}  // namespace

Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, const ClipOptions& options) {
  const ErrorScope scope("clip_grad_norm_");
  if (!(max_norm >= 0 && options.norm_type > 0)) {
    fail<ValueError>("max_norm must be at least 0, and norm_type above 0.");
  }
  const NoGradGuard no_grad;
  const compute::HarmlessWrites to_gradients;
  const Tensors gradients = stored_gradients(parameters);
  if (gradients.empty()) return zeros({});
  Tensors norms;
  for (const Tensor& grad : gradients) {
    const Tensor wide = grad.to(promote_types(grad.dtype(), float32));
    norms.push_back(vector_norm(wide, options.norm_type).to(gradients[0].device()));
  }
  Tensor total = vector_norm(stack(norms), options.norm_type);
  if (options.error_if_nonfinite && detail::has_values(detail::raw_values(total)) &&
      !std::isfinite(total.item())) {
    fail<AutogradError>("the norm of the gradients is {}, so they cannot be clipped.",
                        total.item());
  }
  const Tensor factor = clamp(max_norm / (total + 1e-6), {}, 1);
  for (const Tensor& grad : gradients) {
    grad *= factor.to(grad.device()).to(promote_types(grad.dtype(), float32));
  }
  note_clipping(parameters);
  return total;
}

void clip_grad_value_(const Tensors& parameters, double clip_value) {
  const ErrorScope scope("clip_grad_value_");
  if (!(clip_value >= 0)) fail<ValueError>("clip_value is {}, but must be at least 0.", clip_value);
  const NoGradGuard no_grad;
  const compute::HarmlessWrites to_gradients;
  for (const Tensor& grad : stored_gradients(parameters)) {
    grad.copy_(clamp(grad, -clip_value, clip_value));
  }
  note_clipping(parameters);
}

}  // namespace sievegrad::nn::utils
