#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/compute_cross_entropy.h>

#include "folded.h"

namespace sievegrad::detail::compute {

std::array<Array, 3> cross_entropy(const CrossEntropyRule& rule, const Array& logits,
                                   const Array& targets, const Array& weight,
                                   const RangeCheck& check) {
  const Int rows = logits.size(0);
  const Device device = logits.device();
  const Array loss = empty(rule.over == CrossEntropyRule::Over::Rows ? Shape(rows) : Shape(),
                           logits.dtype(), device);
  const Array labels = empty(rows, int64, device);
  const Array statistics =
      empty({rows + 1, CrossEntropy::statistics_width}, accumulation_dtype(logits.dtype()), device);
  const Array x = contiguous(logits), weights = contiguous_if_defined(weight);
  const Array classes = contiguous(targets);
  queue_check(device, [&] {
    backend(device).cross_entropy(
        {rule, x.view(), data_of(weights), data_of<Int>(labels), data_of(statistics)},
        classes.view(), check, loss.view());
  });
  return {loss, labels, statistics};
}

Array cross_entropy_backward(const CrossEntropyRule& rule, const Array& logits, const Array& weight,
                             const Array& labels, const Array& statistics, const Array& dloss) {
  Array dx = empty(logits.shape(), logits.dtype(), logits.device());
  backend(dx.device())
      .cross_entropy_backward(
          {rule, contiguous(logits).view(), data_of(contiguous_if_defined(weight)),
           data_of<Int>(labels), data_of(statistics)},
          dloss.broadcast(logits.size(0)).view(), dx.view());
  return dx;
}

}  // namespace sievegrad::detail::compute
