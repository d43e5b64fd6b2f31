// The hooks around a module's call, and around its part of the backward pass.

#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/nn/module.h>

#include <algorithm>

namespace sievegrad::detail {

struct ModuleHook {
  enum class Kind : std::uint8_t { ForwardPre, Forward, BackwardPre, Backward };
  /// Takes the tensors that it may replace, and those that it only sees.
  using Call = std::function<Tensors(const Tensors& subjects, const Tensors& others)>;

  Kind kind;
  std::shared_ptr<const Call> call;  ///< Null once the hook is removed.
};

namespace {

using ModuleHooks = std::vector<std::shared_ptr<ModuleHook>>;
using HookKind = ModuleHook::Kind;

template <class Hook>
ModuleHook hook_from(HookKind kind, Hook hook) {
  if (!hook) fail<ValueError>("the hook is an empty function.");
  auto call = [=, hook = std::move(hook)](const Tensors& subjects, const Tensors& others) {
    if constexpr (std::is_same_v<Hook, nn::PreHook>) {
      return hook(subjects);
    } else {
      return kind == HookKind::Forward ? hook(others, subjects) : hook(subjects, others);
    }
  };
  return {kind, std::make_shared<const ModuleHook::Call>(std::move(call))};
}

Tensors run_hooks(const ModuleHooks& hooks, HookKind kind, Tensors subjects,
                  const Tensors& others = {}) {
  for (const auto& hook : hooks) {
    // This copy keeps the function alive, should the hook remove itself.
    const std::shared_ptr<const ModuleHook::Call> call = hook->call;
    if (hook->kind != kind || !call) continue;
    Tensors replacements = (*call)(subjects, others);
    if (replacements.empty()) continue;
    if (replacements.size() != subjects.size()) {
      fail<ValueError>("a module's hook returned {} tensors. It must return {}, or none.",
                       replacements.size(), subjects.size());
    }
    subjects = std::move(replacements);
  }
  return subjects;
}

bool is_tracked(const Tensor& x) { return x.defined() && x.requires_grad(); }

/// Returns `tensors`, and passes all their gradients through `watch` at once. It sees one for each
/// tensor that requires one. As in PyTorch, the other floating tensors among inputs get zeros.
Tensors with_watched_gradients(Tensors tensors, bool are_inputs, const nn::PreHook& watch) {
  if (std::ranges::none_of(tensors, is_tracked)) return tensors;
  std::vector<std::size_t> positions;
  Tensors watched;
  for (std::size_t at = 0; at < tensors.size(); ++at) {
    const Tensor& x = tensors[at];
    if (!is_tracked(x) && !(are_inputs && x.defined() && is_differentiable(x.dtype()))) continue;
    positions.push_back(at);
    watched.push_back(x);
  }
  const autograd::Function identity{
      .name = "backward hook",
      .forward = [](autograd::Context& /*context*/, const Tensors& in) { return in; },
      .backward =
          [=, count = tensors.size()](const autograd::Context& /*context*/, Tensors grads) {
            Tensors all(count);
            for (std::size_t i = 0; i < grads.size(); ++i) all[positions[i]] = grads[i];
            all = watch(all);
            for (std::size_t i = 0; i < grads.size(); ++i) grads[i] = all[positions[i]];
            return grads;
          }};
  watched = identity(watched);
  for (std::size_t i = 0; i < watched.size(); ++i) {
    if (is_tracked(tensors[positions[i]])) tensors[positions[i]] = watched[i];
  }
  return tensors;
}

/// The backward hooks of one call. The graph holds it, so it keeps no input or output.
class BackwardCall {
 public:
  BackwardCall(ModuleHooks hooks, const Tensors& inputs)
      : hooks_(std::move(hooks)),
        input_count_(inputs.size()),
        has_tracked_input_(std::ranges::any_of(inputs, is_tracked)) {}

  Tensors at_outputs(const Tensors& given) {
    Tensors grads = run_hooks(hooks_, HookKind::BackwardPre, given);
    if (has_tracked_input_) {
      grad_output_ = grads;
    } else if (std::ranges::any_of(
                   run_hooks(hooks_, HookKind::Backward, Tensors(input_count_), grads),
                   &Tensor::defined)) {
      fail<AutogradError>("a backward hook returned a gradient, but no input requires one.");
    }
    return grads;
  }

  Tensors at_inputs(const Tensors& grads) {
    // A pass of a higher order may come here without passing the outputs.
    const Tensors grad_output = std::exchange(grad_output_, {});
    return grad_output.empty() ? grads : run_hooks(hooks_, HookKind::Backward, grads, grad_output);
  }

 private:
  ModuleHooks hooks_;
  std::size_t input_count_;
  bool has_tracked_input_;
  Tensors grad_output_;
};

bool acts_in_backward(const std::shared_ptr<ModuleHook>& hook) {
  return hook->call && (hook->kind == HookKind::BackwardPre || hook->kind == HookKind::Backward);
}

}  // namespace
}  // namespace sievegrad::detail

namespace sievegrad::nn {

using namespace detail;

HookHandle Module::add_hook(ModuleHook hook, bool prepend) {
  std::erase_if(hooks_, [](const auto& old) { return !old->call; });
  const auto added = std::make_shared<ModuleHook>(std::move(hook));
  hooks_.insert(prepend ? hooks_.begin() : hooks_.end(), added);
  return HookHandle([weak = std::weak_ptr(added)] {
    if (const auto held = weak.lock()) held->call = nullptr;
  });
}

HookHandle Module::register_forward_pre_hook(PreHook hook, bool prepend) {
  return add_hook(hook_from(HookKind::ForwardPre, std::move(hook)), prepend);
}

HookHandle Module::register_forward_hook(ForwardHook hook, bool prepend) {
  return add_hook(hook_from(HookKind::Forward, std::move(hook)), prepend);
}

HookHandle Module::register_full_backward_pre_hook(PreHook hook, bool prepend) {
  return add_hook(hook_from(HookKind::BackwardPre, std::move(hook)), prepend);
}

HookHandle Module::register_full_backward_hook(BackwardHook hook, bool prepend) {
  return add_hook(hook_from(HookKind::Backward, std::move(hook)), prepend);
}

bool Module::has_hooks() const {
  return std::ranges::any_of(hooks_, [](const auto& hook) { return hook->call != nullptr; });
}

Tensor Module::operator()(const Tensor& input) {
  if (has_hooks())
    return call_with_hooks({input}, [&](const Tensors& in) { return Tensors{forward(in[0])}; })[0];
  const PerRankRandomGuard per_rank;
  return forward(input);
}

Tensors Module::call_with_hooks(const Tensors& inputs,
                                const std::function<Tensors(const Tensors&)>& body) const {
  // A hook may register others, so each stage runs on a copy of the list.
  Tensors given = run_hooks(ModuleHooks(hooks_), HookKind::ForwardPre, inputs);
  std::shared_ptr<BackwardCall> backward;
  if (is_grad_enabled() && std::ranges::any_of(hooks_, acts_in_backward)) {
    backward = std::make_shared<BackwardCall>(hooks_, given);
    given =
        with_watched_gradients(given, true, std::bind_front(&BackwardCall::at_inputs, backward));
  }
  Tensors outputs = [&] {
    const PerRankRandomGuard per_rank;
    return body(given);
  }();
  outputs = run_hooks(ModuleHooks(hooks_), HookKind::Forward, std::move(outputs), given);
  if (!backward) return outputs;
  return with_watched_gradients(outputs, false,
                                std::bind_front(&BackwardCall::at_outputs, backward));
}

}  // namespace sievegrad::nn
