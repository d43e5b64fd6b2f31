#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/nn/detail/substitution.h>
#include <sievegrad/nn/functional_call.h>

namespace sievegrad {

using namespace detail;

Substitution::Substitution(const nn::NamedTensors& own, const nn::StateDict& given) {
  refuse_in_trace("functional_call", Escape::Unrecorded);
  const ErrorScope scope("functional_call");
  const nn::StateDict by_name(own.begin(), own.end());
  for (const auto& [name, tensor] : given) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      fail<ValueError>("the module has no parameter or buffer '{}'. See named_parameters().", name);
    }
    const TensorImpl& contents = *TensorAccess::impl(tensor);
    const auto [entry, is_new] = others_.emplace(TensorAccess::impl(found->second), contents);
    if (!is_new && entry->second.values.impl() != contents.values.impl()) {
      fail<ValueError>("'{}' is tied to a name that was given another tensor. Give just one.",
                       name);
    }
  }
  exchange();
}

void Substitution::exchange() noexcept {
  for (auto& [tensor, contents] : others_) std::swap(*tensor, contents);
}

Tensor func::functional_call(nn::Module& module, const nn::StateDict& tensors,
                             const Tensor& input) {
  const Substitution meanwhile(module.every_tensor(), tensors);
  return module(input);
}

}  // namespace sievegrad
