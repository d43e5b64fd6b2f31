// Optimizer steps for many parameters in one launch, by the formulas that every device shares.
//
// A launch steps up to 40 parameters of a group, with their master values.

#include <sievegrad/kernels/detail/optimizer_math.h>

#include <bit>

#include "counters.cuh"
#include "vectors.cuh"

namespace sievegrad::detail::gpu {
namespace {

constexpr int step_items = 4;  ///< For each thread.

/// A SteppedParameter within a kernel.
struct Stepped {
  Elements values;
  Elements grad;
  void* mean;
  void* square;
  const std::int32_t* growth_steps;
  float* master;
  Int count;
  Int steps_ahead;  ///< Of the launch's counter.
  unsigned end_block;
  bool first;
};

/// As many as fit the 4 KiB of a kernel's arguments.
struct SteppedList {
  static constexpr int capacity = 40;

  Stepped items[capacity];
  int count = 0;
};
static_assert(sizeof(SteppedList) + 256 <= 4096);

/// Replaces each master value that no longer rounds to its entry.
template <class T>
__device__ void follow_entries(const T* /*dtype*/, const float (&entries)[step_items],
                               float (&masters)[step_items]) {
  for (int i = 0; i < step_items; ++i) {
    if (widen(narrow<T>(masters[i])) != entries[i]) masters[i] = entries[i];
  }
}

template <class C, class Rule>
__device__ void step_items_from(Int first, const Stepped& own, Rule rule, Int step) {
  const Int available = own.count - first;
  C values[step_items], grad[step_items], mean[step_items] = {};
  load_items(own.values, first, available, values, 0);
  load_items(own.grad, first, available, grad, 0);
  auto* const means = static_cast<C*>(own.mean);
  if (means != nullptr) load_items(means + first, available, mean);
  if constexpr (std::is_same_v<C, float>) {
    if (own.master != nullptr) {
      float masters[step_items];
      load_items(own.master + first, available, masters);
      with_elements<C>(own.values.data, own.values.dtype,
                       [&](const auto* typed) { follow_entries(typed, values, masters); });
      for (int i = 0; i < step_items; ++i) values[i] = masters[i];
    }
  }
  if constexpr (std::is_same_v<Rule, SgdStep>) {
    rule.first = own.first;
#pragma unroll
    for (int i = 0; i < step_items; ++i) {
      values[i] = means == nullptr ? math::sgd_update<C>(rule, values[i], grad[i], nullptr)
                                   : math::sgd_update(rule, values[i], grad[i], mean + i);
    }
  } else {
    C square[step_items];
    Int grown[step_items] = {};
    load_items(static_cast<C*>(own.square) + first, available, square);
    if (own.growth_steps != nullptr) load_items(own.growth_steps + first, available, grown);
#pragma unroll
    for (int i = 0; i < step_items; ++i) {
      values[i] = math::adam_update(rule, values[i], grad[i], mean[i], square[i],
                                    math::bias_correction(C(rule.log_beta1), step - grown[i]),
                                    math::bias_correction(C(rule.log_beta2), step - grown[i]));
    }
    store_items(square, static_cast<C*>(own.square) + first, available);
  }
  if (means != nullptr) store_items(mean, means + first, available);
  if (own.master != nullptr) store_items(values, own.master + first, available);
  with_elements<C>(own.values.data, own.values.dtype,
                   [&](auto* typed) { store_items(values, typed + first, available); });
}

template <class C, class Rule>
__global__ void step_kernel(Counter* counter, const CheckRecord* record, Rule rule,
                            const __grid_constant__ SteppedList list) {
  int owner = 0;
  while (blockIdx.x >= list.items[owner].end_block) ++owner;
  const Stepped& own = list.items[owner];
  const Int block = blockIdx.x - (owner == 0 ? 0 : list.items[owner - 1].end_block);
  const Int first = (block * block_threads + threadIdx.x) * step_items;
  if (first < own.count && !record->has_failed) {
    memcpy(&rule.lr, &counter->setting, sizeof(rule.lr));
    step_items_from<C>(first, own, rule, static_cast<Int>(counter->count) + own.steps_ahead);
  }
  advance(counter);
}

struct AdamWithLogs : AdamStep {
  double log_beta1, log_beta2;
};

AdamWithLogs for_kernel(const AdamStep& adam) {
  return {adam, std::log(adam.beta1), std::log(adam.beta2)};
}
SgdStep for_kernel(const SgdStep& sgd) { return sgd; }

/// Steps those of the parameters that are computed in `C`.
template <class C, class Rule>
void step_all(Gpu& gpu, const Rule& rule, std::span<const SteppedParameter> parameters) {
  SteppedList list{};
  Int step = 0;
  unsigned blocks = 0;
  const auto flush = [&] {
    if (list.count == 0) return;
    launch_counted(gpu, list.items[0].values.data,
                   {std::bit_cast<std::uint64_t>(rule.lr), static_cast<std::uint64_t>(step)},
                   step_kernel<C, Rule>, {.blocks = blocks}, gpu.check_record(), rule, list);
    list.count = 0;
    blocks = 0;
  };
  for (const SteppedParameter& own : parameters) {
    if ((own.values.dtype == float64) != std::is_same_v<C, double>) continue;
    if (list.count == 0) step = own.step;
    const Int count = own.values.numel();
    blocks += ceil_div(count, Int{block_threads} * step_items);
    list.items[list.count++] = {own.values,
                                {own.grad, own.values.dtype},
                                own.mean,
                                own.square,
                                own.growth_steps,
                                own.master,
                                count,
                                own.step - step,
                                blocks,
                                own.first};
    if (list.count == SteppedList::capacity) flush();
  }
  flush();
}

}  // namespace

void Gpu::step_many(const ManySteps& steps) {
  const auto step_by = [&](const auto& rule) {
    step_all<float>(*this, for_kernel(rule), steps.parameters);
    step_all<double>(*this, for_kernel(rule), steps.parameters);
  };
  std::visit(step_by, steps.rule);
}

void Gpu::sgd_step(const SgdStep& step, const View& values, const void* grad, void* velocity) {
  const SteppedParameter own{.values = values, .grad = grad, .mean = velocity, .first = step.first};
  step_many({step, {&own, 1}});
}

void Gpu::adam_step(const AdamStep& step, const View& values, const void* grad, void* mean,
                    void* square, const std::int32_t* growth_steps) {
  const SteppedParameter own{values, grad, mean, square, growth_steps, nullptr, step.step};
  step_many({step, {&own, 1}});
}

}  // namespace sievegrad::detail::gpu
