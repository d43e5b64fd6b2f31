// A team of threads takes each row, and one block then adds up the rows' losses.

#include "checks.cuh"
#include "teams.cuh"
#include "vectors.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// What forward keeps of a row. In the one after the last, `loss` is the mean's divisor.
template <class C>
struct RowStatistics {
  C top;
  C log_total;  ///< Of exp(logit - top).
  C all_weights;
  C loss;
};
static_assert(sizeof(RowStatistics<float>) == CrossEntropy::statistics_width * sizeof(float));

template <class T>
struct LossJob {
  using C = Computed<T>;
  static constexpr int size = Vector<T>::size;

  explicit LossJob(const CrossEntropy& given)
      : rule(given.rule),
        rows(given.logits.shape[0]),
        classes(given.logits.shape[1]),
        lanes(lanes_for(ceil_div(classes, Int{4} * size), block_threads)),
        logits(given.logits.as<T>()),
        weight(given.weight, sievegrad::dtype_of<C>),
        labels(given.labels),
        statistics(static_cast<RowStatistics<C>*>(given.statistics)) {}

  __device__ C weight_of(Int label) const {
    return weight.data == nullptr ? C(1) : weight.load<C>(label);
  }

  CrossEntropyRule rule;
  Int rows, classes;
  int lanes;
  const T* logits;
  Elements weight;
  Int* labels;
  RowStatistics<C>* statistics;
};

template <class T>
__global__ void row_losses_kernel(LossJob<T> job, Elements targets,
                                  const __grid_constant__ DeviceCheck range, T* losses) {
  using C = Computed<T>;
  constexpr int size = LossJob<T>::size;
  const TeamRow team(job.rows, job.classes, job.lanes, size);
  const T* logits = job.logits + team.row * job.classes;
  const C lowest = math::weakest<C>(ReduceOp::Max);
  const C smoothing = C(job.rule.smoothing);
  C top = lowest;
  for (Int j = team.first; j < team.end; j += team.step) {
    C items[size];
    load_items(logits + j, team.end - j, items, lowest);
    for (const C item : items) top = math::combine(ReduceOp::Max, top, item);
  }
  top = over_team(ReduceOp::Max, top, job.lanes);
  C total = 0;
  C all_weights = 0;
  C weighted = 0;
  for (Int j = team.first; j < team.end; j += team.step) {
    C items[size], weights[size];
    load_items(logits + j, team.end - j, items, lowest);
    for (const C item : items) total += std::exp(item - top);
    if (smoothing == 0) continue;
    load_items(job.weight, j, team.end - j, weights, 1);
    for (int i = 0; i < size; ++i) {
      if (j + i >= team.end) continue;
      all_weights += weights[i];
      weighted += weights[i] * (items[i] - top);
    }
  }
  const C log_total = std::log(over_team(ReduceOp::Sum, total, job.lanes));
  if (smoothing != 0) {
    all_weights = over_team(ReduceOp::Sum, all_weights, job.lanes);
    weighted = over_team(ReduceOp::Sum, weighted, job.lanes);
  }
  if (!team.leads()) return;

  const auto fails = [&](Int row) {
    const Int target = targets.load<Int>(row);
    return target != job.rule.ignore_index && !range.passes(target);
  };
  const Int target = targets.load<Int>(team.row);
  if (fails(team.row)) range.report(team.row, target, fails);
  const bool counts = target != job.rule.ignore_index && range.passes(target);
  C loss = 0;
  if (counts) {
    loss = (1 - smoothing) * job.weight_of(target) * (log_total - (widen(logits[target]) - top));
    if (smoothing != 0) loss += smoothing * (all_weights * log_total - weighted) / C(job.classes);
  }
  job.labels[team.row] = counts ? target : -1;
  job.statistics[team.row] = {top, log_total, all_weights, loss};
  if (losses != nullptr) losses[team.row] = narrow<T>(loss);
}

template <class T>
__global__ void total_loss_kernel(LossJob<T> job, T* loss) {
  double total = 0;
  double divisor = 0;
  for (Int row = threadIdx.x; row < job.rows; row += block_threads) {
    total += job.statistics[row].loss;
    if (job.labels[row] >= 0) divisor += job.weight_of(job.labels[row]);
  }
  total = over_team(ReduceOp::Sum, total, block_threads);
  divisor = over_team(ReduceOp::Sum, divisor, block_threads);
  if (threadIdx.x != 0) return;
  if (job.rule.over == CrossEntropyRule::Over::Sum) divisor = 1;
  job.statistics[job.rows].loss = Computed<T>(divisor);
  *loss = narrow<T>(total / divisor);
}

template <class T>
__global__ void loss_backward_kernel(LossJob<T> job, const T* dloss, Int dloss_stride, T* dx) {
  using C = Computed<T>;
  constexpr int size = LossJob<T>::size;
  const TeamRow team(job.rows, job.classes, job.lanes, size);
  const Int label = job.labels[team.row];
  const RowStatistics<C> row = job.statistics[team.row];
  C seed = widen(dloss[team.row * dloss_stride]);
  if (job.rule.over == CrossEntropyRule::Over::Mean) seed /= job.statistics[job.rows].loss;
  const C each = C(job.rule.smoothing) / C(job.classes);
  const C own = label < 0 ? 0 : (1 - C(job.rule.smoothing)) * job.weight_of(label);
  const C all = own + each * row.all_weights;
  const Int start = team.row * job.classes;
  for (Int j = team.first; j < team.end; j += team.step) {
    C items[size], weights[size];
    load_items(job.logits + start + j, team.end - j, items);
    load_items(each == 0 ? Elements() : job.weight, j, team.end - j, weights, 1);
    for (int i = 0; i < size; ++i) {
      const C share = each * weights[i] + (j + i == label ? own : 0);
      const C probability = std::exp(items[i] - row.top - row.log_total);
      items[i] = label < 0 ? 0 : seed * (all * probability - share);
    }
    store_items(items, dx + start + j, team.end - j);
  }
}

}  // namespace

void Gpu::cross_entropy(const CrossEntropy& given, const View& targets, const RangeCheck& range,
                        const View& loss) {
  const bool is_by_rows = given.rule.over == CrossEntropyRule::Over::Rows;
  with_floating_type(loss.dtype, [&]<class T>(T) {
    const LossJob<T> job(given);
    launch_checking(*this, row_losses_kernel<T>, team_grid<Computed<T>>(job.rows * job.lanes), job,
                    Elements(targets), DeviceCheck(*this, range),
                    is_by_rows ? loss.as<T>() : nullptr);
    if (!is_by_rows) launch(*this, total_loss_kernel<T>, team_grid<double>(1), job, loss.as<T>());
  });
}

void Gpu::cross_entropy_backward(const CrossEntropy& given, const View& dloss, const View& dx) {
  with_floating_type(dx.dtype, [&]<class T>(T) {
    const LossJob<T> job(given);
    launch(*this, loss_backward_kernel<T>, threads_for(job.rows * job.lanes), job, dloss.as<T>(),
           dloss.strides[0], dx.as<T>());
  });
}

}  // namespace sievegrad::detail::gpu
