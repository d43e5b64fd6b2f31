#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/nn/detail/substitution.h>
#include <sievegrad/nn/functional_call.h>

#include <set>
#include <thread>

namespace sievegrad {

using namespace detail;

namespace {

struct OpenSubstitution {
  const Substitution* substitution;
  std::thread::id thread;
  std::set<const TensorImpl*> tensors;  ///< All of the module's, replaced or not.
};

constinit Mutex substitutions_mutex;
std::vector<OpenSubstitution> open_substitutions;

}  // namespace

Substitution::Substitution(const nn::NamedTensors& own, const nn::StateDict& given) {
  refuse_in_trace("functional_call", Escape::Unrecorded);
  const ErrorScope scope("functional_call");
  OpenSubstitution opened{this, std::this_thread::get_id(), {}};
  for (const auto& [name, tensor] : own) opened.tensors.insert(TensorAccess::impl(tensor).get());
  const std::lock_guard lock(substitutions_mutex);
  for (const OpenSubstitution& other : open_substitutions) {
    const auto is_ours = [&](const TensorImpl* tensor) { return opened.tensors.contains(tensor); };
    if (other.thread != opened.thread && std::ranges::any_of(other.tensors, is_ours)) {
      fail<Error>(
          "another thread is in a functional_call of this module. Give each thread its own copy "
          "of the module, or use a lock.");
    }
  }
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
  open_substitutions.push_back(std::move(opened));
  exchange();
}

Substitution::~Substitution() {
  const std::lock_guard lock(substitutions_mutex);
  exchange();
  std::erase_if(open_substitutions, [&](const auto& open) { return open.substitution == this; });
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
