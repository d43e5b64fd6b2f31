#pragma once

#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/sparse/detail/filter_gradient.h>

#include <vector>

namespace sievegrad::detail {

/// A sparse leaf's gradient at every position, stored or not, as the factors of products.
struct GradientRecord {
  /// The gradient is the sum of `rows` x `columns`^T over the terms, in the Structure's
  /// orientation.
  struct Term {
    Array rows;
    Array columns;
  };

  std::vector<Term> terms{};
  std::vector<FilterGradient> convolutions{};
  /// Some of `grad` has no factors. The others are then of no use, and are not kept.
  bool is_partial = false;
  /// Some rank of a data-parallel run has recorded a use, so the gradient is a sum over ranks.
  bool is_shared = false;
  /// How many terms, or convolutions, are already this rank's share of a sum over ranks.
  std::size_t shared_count = 0;
};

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

  /// Catches up with writes to `grad`. Clearing it forgets the record, unless the optimizer has
  /// stepped by it: that record lasts until the next pass, so that rewiring may follow `zero_grad`.
  /// With `was_clipped`, a gradient of zeros does not count as cleared.
  void follow_gradient(bool was_clipped = false);

  void begin_pass();
  /// `added` is what the pass has added to `grad`.
  void end_pass(const GradientRecord& added);
  /// Ends a pass that threw, and may or may not have reached `grad`.
  void abandon_pass();

  /// Makes what was added since the last call this rank's `share` of a sum over ranks, which `grad`
  /// already is. The flags are those of GradientRecord, over all ranks.
  void share(double share, bool is_shared, bool is_partial);

 private:
  /// An array's memory, and its count of writes at one time.
  class Sighting {
   public:
    Sighting() = default;
    explicit Sighting(const Array& x);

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
  Sighting gradient_;
  Array gradient_copy_;
  /// The weight's values after the latest pass. A later write to them is the optimizer's step.
  Sighting values_;
  bool is_cleared_ = true;
  int running_passes_ = 0;
};

std::vector<std::shared_ptr<ProductObserver>> observers_of(const std::weak_ptr<Leaf>& leaf);

/// `follow_gradient` for each observer of `x`.
void update_observers(const Tensor& x, bool was_clipped = false);

}  // namespace sievegrad::detail
