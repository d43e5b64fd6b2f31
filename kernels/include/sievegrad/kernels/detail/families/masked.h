#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/scalar.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

/// The softmax of each row of `in`, or its gradient. With `offsets` there is no `mask`. The
/// gradient is 0 in a row whose `dy` is, even if its softmax is NaN, as when every score is
/// -infinity.
struct SoftmaxRows {
  bool log = false;
  Int rows = 0;
  View offsets{};  ///< Where each row starts, from 0. Without data, the rows are equally long.
  View in{};
  /// Where it is false, a score counts as -infinity, `dy` must be 0, and the gradient is 0.
  const bool* mask = nullptr;
  const void* dy = nullptr;  ///< If it is set, `in` is the softmax and `out` gets the gradient.
  View out{};
};

/// The running sums within each line of a vector, in a floating dtype or int64.
struct RunningSums {
  View offsets;    ///< Where each line starts, from 0, in int64.
  bool backwards;  ///< Whether the sums start at the ends of the lines.
};

}  // namespace sievegrad::detail

// These work on the entries that a mask or a pattern leaves present.
#define SIEVEGRAD_MASKED_KERNELS(KERNEL)                                                       \
  KERNEL(void softmax_rows(const SoftmaxRows& job))                                            \
  /* As `reduce` for n above 0, with `neutral` in place of each term whose `mask` is false. */ \
  KERNEL(void masked_reduce(ReduceOp op, const View& in, const bool* mask, Scalar neutral,     \
                            const View& out))

#define SIEVEGRAD_RUNNING_SUM_KERNELS(KERNEL) \
  KERNEL(void running_sums(const RunningSums& lines, const View& in, const View& out))
