#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/core/detail/mutex.h>

namespace sievegrad::detail {

/// Keeps the factors of a sparse leaf's gradient, which give it at unstored positions too.
class ProductObserver;

struct Leaf;

/// Is told each time that a backward pass has added to a leaf's gradient.
class GradientListener {
 public:
  virtual ~GradientListener() = default;
  virtual void gradient_arrived(const Leaf& leaf) = 0;
};

/// A leaf's gradient. The leaf owns it and the graph does not, because a gradient made with
/// `create_graph` owns the graph.
struct Leaf {
  Mutex mutex;
  Gradient grad;  ///< It is whole or row-sparse, and never a part.
  /// Holds the leaf's accumulator while requires_grad is off, so that its hooks and older graphs
  /// work again when it is turned back on.
  Edge parked;
  std::vector<std::weak_ptr<ProductObserver>> observers;
  std::weak_ptr<GradientListener> listener;  ///< It is kept when the leaf gets new data.
};

/// The node at which a leaf's gradients arrive. They are gradients of the leaf's values, so adding
/// them in place is right in every layout.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const std::shared_ptr<Leaf>& leaf) : leaf_(leaf) {}

  std::string_view name() const override { return "accumulate"; }
  void check() const override;
  bool takes_parts() const override { return true; }
  Grads backward(Grads& output_grads, const Needs& needs) override;

  std::shared_ptr<Leaf> leaf() const { return leaf_.lock(); }
  /// Marks the leaf's values as replaced, which makes graphs that reach this node stale.
  void retire() { retired_ = true; }

 private:
  std::weak_ptr<Leaf> leaf_;
  std::atomic<bool> retired_ = false;
};

/// Adds `term` to `total`, which may be undefined, and does so in place if nothing else can see it.
/// The total is never a part, and stays row-sparse for as long as every term is.
void accumulate(Gradient& total, Gradient term);

/// The sum of row-sparse gradients.
Gradient merged_rows(const Grads& terms);

/// Turns a row-sparse gradient into the gradient of a part.
Gradient rows_as_part(const Gradient& gradient);

/// Turns the gradient of a part of a view into one of the view's input, of which the view shows
/// `region`.
Gradient passed_through(const Gradient& gradient, const Part& region);

/// The gradient as a full array, with zeros outside its part or its rows.
Array whole(const Gradient& gradient);

}  // namespace sievegrad::detail
