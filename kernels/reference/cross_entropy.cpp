#include <algorithm>
#include <numeric>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Each row's loss is -dot(shares, logs).
struct PlainCrossEntropy {
  explicit PlainCrossEntropy(const CrossEntropy& job)
      : rows(job.logits.shape[0]),
        classes(job.logits.shape[1]),
        logs(as_doubles(job.logits)),
        shares(logs.size()) {
    std::vector weights = as_doubles(job.weight, accumulation_dtype(job.logits.dtype), classes);
    if (job.weight == nullptr) std::ranges::fill(weights, 1);
    double counted = 0;
    for (Int i = 0; i < rows; ++i) {
      const std::span row(&logs[i * classes], classes);
      const double top = std::ranges::max(row);
      double total = 0;
      for (const double logit : row) total += std::exp(logit - top);
      for (double& logit : row) logit = logit - top - std::log(total);
      const Int label = job.labels[i];
      if (label < 0) continue;
      for (Int c = 0; c < classes; ++c) {
        shares[i * classes + c] = job.rule.smoothing * weights[c] / classes;
      }
      shares[i * classes + label] += (1 - job.rule.smoothing) * weights[label];
      counted += weights[label];
    }
    if (job.rule.over == CrossEntropyRule::Over::Mean) divisor = counted;
  }

  Int rows;
  Int classes;
  std::vector<double> logs, shares;
  double divisor = 1;
};

}  // namespace

void ReferenceBackend::cross_entropy(const CrossEntropy& job, const View& targets,
                                     const RangeCheck& check, const View& loss) {
  const Int rows = targets.numel();
  std::vector<Int> given(rows), counted(rows);
  const auto view_of = [&](Int* data) { return View{data, int64, rows, 1}; };
  ReferenceBackend::copy({targets.data, targets.dtype, rows, 1}, view_of(given.data()));
  std::ranges::replace_copy(given, counted.begin(), job.rule.ignore_index, 0);
  check_range(check, view_of(counted.data()), view_of(job.labels));
  for (Int i = 0; i < rows; ++i) {
    if (job.labels[i] != given[i] || given[i] == job.rule.ignore_index) job.labels[i] = -1;
  }
  const PlainCrossEntropy plain(job);
  std::vector<double> losses(loss.numel());
  for (Int k = 0; k < rows * plain.classes; ++k) {
    if (plain.shares[k] == 0) continue;
    losses[losses.size() == 1 ? 0 : k / plain.classes] -= plain.shares[k] * plain.logs[k];
  }
  losses[0] /= plain.divisor;
  store_doubles(losses, loss.data, loss.dtype);
}

void ReferenceBackend::cross_entropy_backward(const CrossEntropy& job, const View& dloss,
                                              const View& dx) {
  const PlainCrossEntropy plain(job);
  std::vector<double> seeds(plain.rows), slopes(dx.numel());
  ReferenceBackend::copy(dloss, {seeds.data(), float64, plain.rows, 1});
  for (Int i = 0; i < plain.rows; ++i) {
    if (job.labels[i] < 0) continue;
    const Int first = i * plain.classes;
    const double* shares = &plain.shares[first];
    const double total = std::accumulate(shares, shares + plain.classes, 0.0);
    for (Int c = 0; c < plain.classes; ++c) {
      slopes[first + c] =
          seeds[i] / plain.divisor * (total * std::exp(plain.logs[first + c]) - shares[c]);
    }
  }
  store_doubles(slopes, dx.data, dx.dtype);
}

}  // namespace sievegrad::detail
