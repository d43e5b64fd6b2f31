#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/sparse/detail/products.h>

#include <unordered_map>
#include <unordered_set>

namespace sievegrad::detail {

/// Tells the observers of each leaf what one backward pass adds to its gradient.
///
/// Products report their factors as the pass runs. Afterwards every path from the roots to an
/// observed leaf must have been reported, or must add nothing at unstored positions. Otherwise the
/// leaf's record is partial.
class ObservedPass {
 public:
  /// Lasts for the pass, on its thread. A pass that adds to no `grad` has no `roots` here, which
  /// hides its products from any pass that encloses it.
  explicit ObservedPass(const std::vector<Edge>& roots = {});
  ObservedPass(const ObservedPass&) = delete;
  ObservedPass& operator=(const ObservedPass&) = delete;
  ~ObservedPass();

  /// Call it when the pass has succeeded.
  void finish();

  /// This thread's pass, if it reaches an observed leaf. Else null.
  static ObservedPass* current();

  /// Notes y = A x.
  void add_product(const Observed& matrix, const Array& x, const Array& dy);
  void add_convolution(const Observed& weight, const FilterGradient& gradient);
  /// Notes that a node with this input sends it no gradient.
  void add_idle_edge(const Node* input) { ++reported_edges_[input]; }

 private:
  struct Watch {
    std::vector<std::shared_ptr<ProductObserver>> observers;  ///< Those still in the pass.
    Tensor weight;
    GradientRecord added{};
  };

  /// The watch of the leaf whose values `use` holds, or null. `sorts` counts the reorderings.
  Watch* watch_behind(const Observed& use, Int& sorts);
  void mark_reported(const Observed& use);
  bool is_accounted_for(const Node* accumulator) const;

  ObservedPass* outer_;
  std::unordered_map<const Node*, Watch> watches_;  ///< By the leaf's accumulator.
  /// For each node, the one that reads it along each edge. Null stands for a root.
  std::unordered_map<const Node*, std::vector<const Node*>> readers_;
  std::unordered_map<const Node*, Int> reported_edges_;  ///< By the node that they lead to.
  /// The nodes between reported products and their leaves.
  std::unordered_set<const Node*> reported_nodes_;
};

}  // namespace sievegrad::detail
