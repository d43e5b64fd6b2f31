#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/core/detail/mutex.h>

namespace sievegrad::detail {

/// Sees the factors of a sparse leaf's gradient at every position, stored or not.
class ProductObserver;

struct Leaf;

/// Hears that a backward pass has added to a leaf's gradient.
class GradientListener {
 public:
  virtual ~GradientListener() = default;
  virtual void gradient_arrived(const Leaf& leaf) = 0;
};

/// A leaf's gradient. The leaf owns it and the graph does not, because a gradient made with
/// `create_graph` owns the graph.
struct Leaf {
  Mutex mutex;
  Gradient grad;  ///< Whole, or some rows.
  /// While the leaf is frozen: its accumulator, whose hooks and graphs count again once it thaws.
  Edge parked;
  std::vector<std::weak_ptr<ProductObserver>> observers;
  std::weak_ptr<GradientListener> listener;  ///< It follows the leaf through new data.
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

/// total += term, in place where nothing else can see `total`, which may be undefined. The total
/// is never a part, and stays some rows for as long as every term is.
void accumulate(Gradient& total, Gradient term);

/// The sum of gradients that are each some rows.
Gradient merged_rows(const Grads& terms);

/// A gradient of some rows as that of a part.
Gradient rows_as_part(const Gradient& gradient);

/// The gradient of a part of a view, as that of the array whose `region` the view shows.
Gradient passed_through(const Gradient& gradient, const Part& region);

/// With zeros outside its part or rows.
Array whole(const Gradient& gradient);

}  // namespace sievegrad::detail
