#pragma once

#include <sievegrad/kernels/detail/families/checks.h>

namespace sievegrad::detail {

/// The loss of a row with label y is -(1 - s) w[y] log p[y] - s mean(w log p), where p is the row's
/// softmax, s the smoothing and w the class weights. A mean divides by the sum of w[y].
struct CrossEntropyRule {
  enum class Over : std::uint8_t { Rows, Sum, Mean };

  Over over = Over::Mean;
  Int ignore_index = 0;
  double smoothing = 0;
};

/// No array is empty.
struct CrossEntropy {
  static constexpr Int statistics_width = 4;

  CrossEntropyRule rule;
  View logits;                   ///< [rows, classes]
  const void* weight = nullptr;  ///< Null for ones, or in the accumulation dtype.
  // Forward writes these two, and backward reads them.
  Int* labels = nullptr;  ///< A copy of the targets, with -1 where one is ignored or out of range.
  /// [rows + 1, statistics_width] in the accumulation dtype, for the backend's own use.
  void* statistics = nullptr;
};

}  // namespace sievegrad::detail

// The loss has the logits' dtype, and one element unless it is over rows.
#define SIEVEGRAD_CROSS_ENTROPY_KERNELS(KERNEL)                                                    \
  /* `targets` has any integer dtype. Those that are not ignored pass through `check`. */          \
  KERNEL(void cross_entropy(const CrossEntropy& job, const View& targets, const RangeCheck& check, \
                            const View& loss))                                                     \
  /* `dloss` has any strides, and an element for each row. */                                      \
  KERNEL(void cross_entropy_backward(const CrossEntropy& job, const View& dloss, const View& dx))
