#pragma once

// RigL needs a weight's gradient where nothing is stored. That gradient is a product, dy x^T, and a
// sparse product's node gives both factors through `gradient_factors`. While a GradientRecorder
// lives, `run_observed_backward` collects them through the engine's `after_node` hook, and then
// checks that no other path reached the leaf. No gradient rule knows about this.

#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/convolution.h>

#include <memory>
#include <vector>

namespace sievegrad::detail {

/// A sparse leaf's gradient at every position, stored or not, as the factors of products.
struct GradientRecord {
  /// One use of the leaf, which adds `rows` `columns`^T, in the Structure's orientation.
  struct Term {
    Array rows;
    Array columns;
    /// If this is set, `columns` holds images and stands for the matrix of their patches.
    std::shared_ptr<const compute::Convolution> convolution{};
  };

  std::vector<Term> terms{};
  /// Some of `grad` came from a use that has no factors. The terms are then useless, and dropped.
  bool is_partial = false;
  /// Some rank of a data-parallel run has recorded a use, so the gradient is a sum over ranks.
  bool is_shared = false;
  /// How many terms are already this rank's share of a sum over ranks.
  std::size_t shared_count = 0;
};

/// Whether a change to a gradient has made some entries zero, as freezing them does. What it would
/// have done to the unstored ones is unknown, whereas clipping is taken to keep their order.
bool freezes_entries(const Array& before, const Array& after);

/// Keeps a sparse leaf's GradientRecord in step with its `grad`.
///
/// Users can write to `grad` through any view of it, so the observer remembers the gradient that
/// its record stands for, and compares the two before each use.
class ProductObserver {
 public:
  /// With `is_whole`, what `grad` already holds makes the record partial, until it is cleared.
  ProductObserver(Tensor weight, bool is_whole);
  ProductObserver(const ProductObserver&) = delete;
  ProductObserver& operator=(const ProductObserver&) = delete;
  ~ProductObserver();

  /// False on most steps of a run, which then pay nothing for recording.
  static bool any_alive();

  const Tensor& weight() const { return weight_; }
  /// The weight's pattern in the latest pass.
  Pattern pattern() const;
  GradientRecord record();

  /// Updates the record after writes to `grad`. Clearing `grad` drops the record, unless the
  /// optimizer has stepped since the last pass. The record then lasts until the next pass, so that
  /// rewiring may follow `zero_grad`. With `was_clipped`, a gradient of zeros does not count as
  /// cleared.
  void follow_gradient(bool was_clipped = false);

  void begin_pass();
  /// `added` is what the pass has added to `grad`.
  void end_pass(const GradientRecord& added);
  /// Ends a pass that threw, and may or may not have reached `grad`.
  void abandon_pass();

  /// Scales the terms that were added since the last call by this rank's `share`, because `grad`
  /// now holds a weighted sum over ranks. The flags are those of GradientRecord, over all ranks.
  void share(double share, bool is_shared, bool is_partial);

 private:
  /// Remembers an array's memory and its count of writes, to tell later whether it has changed.
  class Snapshot {
   public:
    Snapshot() = default;
    explicit Snapshot(const Array& x);

    bool defined() const { return values_.defined(); }
    bool has_memory_of(const Array& x) const;
    bool still_matches(const Array& x) const;

   private:
    Array values_;
    std::uint64_t version_ = 0;
  };

  Array gradient() const;
  void catch_up(bool was_clipped);
  void remember(const Array& gradient);

  Tensor weight_;
  mutable Mutex mutex_;
  Pattern pattern_;
  GradientRecord record_;
  Snapshot gradient_;
  Array gradient_copy_;
  /// The weight's values after the latest pass. A later write to them is the optimizer's step.
  Snapshot values_;
  bool is_cleared_ = true;
  int running_passes_ = 0;
};

std::vector<std::shared_ptr<ProductObserver>> observers_of(const std::weak_ptr<Leaf>& leaf);

/// `follow_gradient` for each observer of `x`.
void update_observers(const Tensor& x, bool was_clipped = false);

/// `run_backward`, which also tells each leaf's ProductObservers what it adds to that leaf's
/// gradient.
void run_observed_backward(BackwardPass pass);

}  // namespace sievegrad::detail
