#pragma once

#include <sievegrad/autograd/detail/graph.h>

namespace sievegrad::detail {

/// Frees the arrays that a stretch of the graph saved, and computes them again when backward first
/// needs one. The graph stays as it is, so hooks, higher orders and RigL notice nothing.
class Recomputation : public std::enable_shared_from_this<Recomputation> {
 public:
  /// Calls `record`, and frees what it saved and nothing else holds. Backward raises unless `again`
  /// saves the same arrays in the same order.
  static void run(const std::function<void()>& record, std::function<void()> again);

  /// Where to keep `x`, which a node on this thread is saving. Null for the node itself.
  static std::shared_ptr<DeferredArray> defer(const Array& x, bool is_scratch);
  /// Brings back the arrays that are still needed, unless that has been done.
  void refill();

 private:
  std::function<void()> again_;
  std::vector<std::weak_ptr<DeferredArray>> arrays_;
  /// While the function runs again, how many arrays it has saved.
  std::optional<std::size_t> refilled_;
  Mutex mutex_;
};

/// Whether this thread repeats a forward pass, whose effects on running statistics it must not.
bool is_recomputing();

}  // namespace sievegrad::detail
