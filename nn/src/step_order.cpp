#include "step_order.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>

#include <numeric>

namespace sievegrad::detail {

StepOrder::StepOrder(const Tensor& input, bool batch_first, bool reverse)
    : grid_{input.size(0), input.size(1)} {
  std::vector<Int> positions;
  if (input.is_masked() && has_values(mask_of(input))) {
    const Rows::Sorted sorted = rows_.emplace(Rows::along(mask_of(input), {0, 1})).sorted({0, 1});
    positions = sorted.positions_on_host();
    row_order_ = sorted.order;
  } else {
    if (input.is_masked()) mask_ = any_along(mask_of(input), 2);
    positions.resize(grid_[0] * grid_[1]);
    std::iota(positions.begin(), positions.end(), 0);
  }
  std::vector<std::vector<Int>> rows_of(grid_[batch_first ? 0 : 1]);
  for (Int row = 0; row < std::ssize(positions); ++row) {
    rows_of[batch_first ? positions[row] / grid_[1] : positions[row] % grid_[1]].push_back(row);
  }
  std::vector<Int> sequences(rows_of.size());
  std::iota(sequences.begin(), sequences.end(), 0);
  std::ranges::stable_sort(sequences, std::greater(), [&](Int i) { return rows_of[i].size(); });
  std::vector<Int> steps;
  // Even a batch without steps takes one, of no rows, which joins its results to the parameters.
  for (std::size_t step = 0; step == 0 || steps.size() < positions.size(); ++step) {
    Int& count = counts_.emplace_back(0);
    for (; count < std::ssize(sequences) && rows_of[sequences[count]].size() > step; ++count) {
      const std::vector<Int>& own = rows_of[sequences[count]];
      steps.push_back(own[reverse ? own.size() - 1 - step : step]);
    }
  }
  const auto permutation = [&](const std::vector<Int>& order) {
    if (std::ranges::is_sorted(order)) return IndexMap();
    const Int count = std::ssize(order);
    return IndexMap(compute::from_host(order.data(), count, int64, input.device()), count,
                    IndexMap::Sources::Distinct);
  };
  step_order_ = permutation(steps);
  sequence_order_ = permutation(sequences);
}

Tensor StepOrder::steps_of(const Tensor& input) const {
  const Array rows = rows_ ? prim::gather(rows_->read(input), row_order_) : filled(input);
  const Shape table{rows_ ? rows_->count() : grid_[0] * grid_[1], input.size(2)};
  return wrap(prim::gather(prim::reshape(rows, table), step_order_));
}

Tensor StepOrder::sequences_of(const Tensor& steps) const {
  const Array rows =
      prim::segment_sum(prim::segment_sum(values_of(steps), step_order_), row_order_);
  if (rows_) return rows_->packed(prim::reshape(rows, {rows.size(0), 1, 1, rows.size(1)}));
  const Shape shape = joined(grid_, rows.size(1));
  return wrap(prim::reshape(rows, shape), {}, mask_.defined() ? mask_.broadcast(shape) : mask_);
}

Tensor StepOrder::sorted(const Tensor& state) const {
  return wrap(prim::gather(values_of(state), sequence_order_));
}

Tensor StepOrder::unsorted(const Tensor& state) const {
  return wrap(prim::segment_sum(values_of(state), sequence_order_));
}

}  // namespace sievegrad::detail
