#include <utility>

#include "counters.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// A kernel, since a copy from ordinary memory may make the host wait.
__global__ void set_counter_kernel(Counter* counter, Counter wanted) {
  if (threadIdx.x == 0) *counter = wanted;
}

}  // namespace

void Gpu::with_counter(const StreamLock& lock, const void* owner, const Counter& wanted,
                       const std::function<void(Counter*)>& launch_advancing) {
  if (!counters_.contains(owner) && counters_.size() == DeviceState::counter_count)
    counters_.clear();
  KnownCounter& known = counters_.try_emplace(owner, KnownCounter{counters_.size()}).first->second;
  Counter* counter = state_->counters + known.position;
  // It stays unknown if a launch fails.
  if (std::exchange(known.contents, std::nullopt) != wanted) {
    launch(lock, set_counter_kernel, {.threads = warp_size}, counter, wanted);
  }
  launch_advancing(counter);
  known.contents = Counter{wanted.setting, wanted.count + 1};
}

}  // namespace sievegrad::detail::gpu
