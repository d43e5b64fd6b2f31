#include <sievegrad/kernels/detail/compute_optimizer.h>

#include <utility>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

thread_local StepQueue* open_queue = nullptr;

/// The rule without what each SteppedParameter has of its own.
StepRule shared_part(StepRule rule) {
  if (auto* adam = std::get_if<AdamStep>(&rule)) adam->step = 0;
  if (auto* sgd = std::get_if<SgdStep>(&rule)) sgd->first = false;
  return rule;
}

SteppedParameter as_parameter(const StepRule& rule, const StepArrays& arrays) {
  const auto* adam = std::get_if<AdamStep>(&rule);
  return {.values = seen_as(arrays.values, arrays.values.numel()),
          .grad = data_of(arrays.grad),
          .mean = data_of(arrays.mean),
          .square = data_of(arrays.square),
          .growth_steps = data_of<std::int32_t>(arrays.growth_steps),
          .master = data_of<float>(arrays.master),
          .step = adam != nullptr ? adam->step : 0,
          .first = adam == nullptr && std::get<SgdStep>(rule).first};
}

void take_step_now(const StepRule& rule, const StepArrays& arrays) {
  Backend& kernels = backend(arrays.values.device());
  const SteppedParameter own = as_parameter(rule, arrays);
  if (own.master != nullptr) return kernels.step_many({rule, {&own, 1}});
  if (const auto* adam = std::get_if<AdamStep>(&rule)) {
    return kernels.adam_step(*adam, own.values, own.grad, own.mean, own.square, own.growth_steps);
  }
  kernels.sgd_step(std::get<SgdStep>(rule), own.values, own.grad, own.mean);
}

}  // namespace

void take_step(const StepRule& rule, const StepArrays& arrays) {
  const Array& values = arrays.values;
  ++values.storage().version;
  if (!has_values(values)) return;
  StepArrays packed = arrays;
  packed.values = contiguous(values);
  packed.grad = contiguous(arrays.grad);
  if (open_queue != nullptr && values.is_contiguous() && steps_many(values.device())) {
    return open_queue->add(rule, packed);
  }
  take_step_now(rule, packed);
  if (!values.is_contiguous()) copy_into(packed.values, values);
}

StepQueue::StepQueue() : outer_(std::exchange(open_queue, this)) {}

StepQueue::~StepQueue() { open_queue = outer_; }

void StepQueue::add(const StepRule& rule, const StepArrays& arrays) {
  constexpr std::size_t longest = 256;
  // Two parameters may share memory, and one kernel would then lose a step.
  const auto conflicts = [&](const auto& queued) {
    const Array& other = queued.second.values;
    return other.device() != arrays.values.device() ||
           may_overlap(other.view(), arrays.values.view());
  };
  if (!steps_.empty() &&
      (steps_.size() == longest || shared_part(steps_[0].first) != shared_part(rule) ||
       std::ranges::any_of(steps_, conflicts))) {
    flush();
  }
  steps_.emplace_back(rule, arrays);
}

void StepQueue::flush() {
  const auto steps = std::exchange(steps_, {});
  if (steps.empty()) return;
  std::vector<SteppedParameter> parameters;
  parameters.reserve(steps.size());
  for (const auto& [rule, arrays] : steps) parameters.push_back(as_parameter(rule, arrays));
  backend(steps[0].second.values.device()).step_many({steps[0].first, parameters});
}

void StepQueue::flush_open() {
  if (open_queue != nullptr) open_queue->flush();
}

}  // namespace sievegrad::detail::compute
