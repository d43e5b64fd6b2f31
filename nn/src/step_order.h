#pragma once

#include <sievegrad/masked/detail/rows.h>

namespace sievegrad::detail {

/// The present steps of a batch of sequences, in the order in which a recurrence takes them: the
/// first step of each sequence, then the second, and so on. Longer sequences come first, so those
/// that go on are always the first rows of the state.
class StepOrder {
 public:
  /// `input` is strided, of [batch, length, width] or [length, batch, width].
  StepOrder(const Tensor& input, bool batch_first, bool reverse);

  /// How many sequences take each step.
  const std::vector<Int>& counts() const { return counts_; }
  /// The input as [steps, width].
  Tensor steps_of(const Tensor& input) const;
  /// The reverse, with the input's absent steps absent.
  Tensor sequences_of(const Tensor& steps) const;
  // A state of [batch, width] with the longest sequence first, and the reverse.
  Tensor sorted(const Tensor& state) const;
  Tensor unsorted(const Tensor& state) const;

 private:
  Shape grid_;  ///< The input's first two sizes.
  /// Unset if all steps are taken, as they also are for a masked input without values.
  std::optional<Rows> rows_;
  IndexMap row_order_, step_order_, sequence_order_;
  Array mask_;
  std::vector<Int> counts_;
};

}  // namespace sievegrad::detail
