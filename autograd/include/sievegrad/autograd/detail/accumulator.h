#pragma once

#include <sievegrad/autograd/detail/graph.h>

namespace sievegrad::detail {

/// Sees the factors of a sparse leaf's gradient at every position, stored or not.
class ProductObserver;

/// A leaf's gradient. The leaf owns it and the graph does not, because a gradient made with
/// `create_graph` owns the graph.
struct Leaf {
  std::mutex mutex;
  Array grad;
  std::vector<std::weak_ptr<ProductObserver>> observers;
};

/// The node at which a leaf's gradients arrive. They are gradients of the leaf's values, so adding
/// them in place is right in every layout.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const std::shared_ptr<Leaf>& leaf) : leaf_(leaf) {}

  std::string_view name() const override { return "accumulate"; }
  void check() const override;
  Grads backward(std::vector<Array>& output_grads, const Needs& needs) override;

  std::shared_ptr<Leaf> leaf() const { return leaf_.lock(); }
  /// Marks the leaf's values as replaced, which makes graphs that reach this node stale.
  void retire() { retired_ = true; }

 private:
  std::weak_ptr<Leaf> leaf_;
  std::atomic<bool> retired_ = false;
};

/// total += part, in place where nothing else can see `total`, which may be undefined.
void accumulate(Array& total, Gradient part);

}  // namespace sievegrad::detail
