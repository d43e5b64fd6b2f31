#include <sievegrad/kernels/detail/random_math.h>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {

void ReferenceBackend::step_many(const ManySteps& steps) {
  if (failed_check_) return;
  for (const SteppedParameter& own : steps.parameters) {
    View values = own.values;
    const void* grad = own.grad;
    std::vector<float> wide_grad;
    if (own.master != nullptr) {
      with_floating_type(values.dtype, [&]<class T>(T) {
        for (Int i = 0; i < values.numel(); ++i) {
          const double stored = term(values.as<T>()[i]);
          if (term(narrow<T>(own.master[i])) != stored) own.master[i] = static_cast<float>(stored);
          wide_grad.push_back(static_cast<float>(term(static_cast<const T*>(grad)[i])));
        }
      });
      values = {own.master, float32, values.shape, values.strides};
      grad = wide_grad.data();
    }
    if (const auto* shared = std::get_if<AdamStep>(&steps.rule)) {
      AdamStep adam = *shared;
      adam.step = own.step;
      ReferenceBackend::adam_step(adam, values, grad, own.mean, own.square, own.growth_steps);
    } else {
      SgdStep sgd = std::get<SgdStep>(steps.rule);
      sgd.first = own.first;
      ReferenceBackend::sgd_step(sgd, values, grad, own.mean);
    }
    if (own.master != nullptr) ReferenceBackend::copy(values, own.values);
  }
}

void ReferenceBackend::dropout(const Dropout& job, const View& in, bool* kept, const View& out) {
  const Int count = in.numel();
  if (job.key) {
    std::vector<float> draws(count);
    ReferenceBackend::random(Distribution::Uniform, *job.key, {draws.data(), float32, count, 1});
    for (Int i = 0; i < count; ++i) kept[i] = draws[i] >= static_cast<float>(job.p);
  }
  with_floating_type(in.dtype, [&]<class T>(T) {
    const auto scale = static_cast<Computed<T>>(math::kept_scale(job.p));
    for (Int i = 0; i < count; ++i) {
      out.as<T>()[i] = narrow<T>(kept[i] ? widen(in.as<T>()[i]) * scale : 0);
    }
  });
}

}  // namespace sievegrad::detail
