#pragma once

#include <sievegrad/kernels/detail/multifrontal.h>

#include <functional>

namespace sievegrad::detail::tuned {

enum class TreeOrder : bool { ChildrenFirst, ParentsFirst };

/// Calls `visit` with the number of each front. Small subtrees run side by side on the thread pool.
/// The fronts above them run on the calling thread, so that their dense work can use the pool.
void for_each_front(const AssemblyTree& tree, TreeOrder order,
                    const std::function<void(int)>& visit);

}  // namespace sievegrad::detail::tuned
