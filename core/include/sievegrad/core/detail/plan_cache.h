#pragma once

#include <sievegrad/core/detail/mutex.h>

#include <map>
#include <memory>
#include <typeindex>
#include <utility>

namespace sievegrad::detail {

/// What has been derived from an immutable index structure, by type, freed with that structure.
/// A plan never depends on values.
class PlanCache {
 public:
  /// The cached `Plan`, or the result of `build()`, which may itself ask for other plans.
  /// `Key` and `variant` tell plans of one type apart.
  template <class Plan, class Key = Plan, class Build>
  const Plan& get(std::int64_t variant, const Build& build) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void>& plan = plans_[{typeid(Key), variant}];
    if (!plan) plan = std::make_shared<const Plan>(build());
    return *static_cast<const Plan*>(plan.get());
  }

 private:
  mutable RecursiveMutex mutex_;
  mutable std::map<std::pair<std::type_index, std::int64_t>, std::shared_ptr<const void>> plans_;
};

}  // namespace sievegrad::detail
