#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/distributed/detail/gradient_exchange.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/product_observer.h>

namespace sievegrad::detail {
namespace {

/// What the closing sum counts for each parameter.
enum Tally : std::uint8_t { Whole, Rows, Unsent, Recorded, Partial, TallyCount };

const std::shared_ptr<Leaf>& leaf_of(const Tensor& x) { return raw_values(x).history().leaf; }

Gradient own_gradient(const Tensor& x) {
  if (!x.requires_grad() || !leaf_of(x)) return {};
  const std::lock_guard lock(leaf_of(x)->mutex);
  return leaf_of(x)->grad;
}

bool is_whole(const Gradient& gradient) { return gradient.values.defined() && !gradient.is_rows(); }

void replace_gradient(const Tensor& x, Gradient gradient) {
  const std::lock_guard lock(leaf_of(x)->mutex);
  std::swap(leaf_of(x)->grad, gradient);
}

/// Halves are summed in float32.
DType summed_dtype(const Tensor& x) { return accumulation_dtype(x.dtype()); }

}  // namespace

GradientExchange::GradientExchange(Link& link, std::vector<ReplicatedParameter>& parameters,
                                   Int bucket_bytes, Claims claims, double loss, double weight)
    : link_(link),
      parameters_(parameters),
      bucket_bytes_(bucket_bytes),
      claims_(std::move(claims)),
      weight_(weight),
      progress_(parameters.size()) {
  Numbers opening{weight, weight * loss};
  std::ranges::copy(agreement_terms(checksum(claims_)), std::back_inserter(opening));
  std::ranges::copy(random_state_terms(link.rank()), std::back_inserter(opening));
  opening_ = link.start_sum(opening);
  for (std::size_t i = 0; i < parameters.size(); ++i)
    positions_[leaf_of(parameters[i].tensor).get()] = i;
  buckets_ = buckets_of([&](std::size_t i) { return parameters[i].is_bucketed; });
}

std::vector<GradientExchange::Bucket> GradientExchange::buckets_of(
    const std::function<bool(std::size_t)>& is_member) const {
  std::vector<Bucket> buckets;
  for (std::size_t i = parameters_.size(); i-- > 0;) {
    if (!is_member(i)) continue;
    const Tensor& x = parameters_[i].tensor;
    const DType dtype = summed_dtype(x);
    if (buckets.empty() || buckets.back().count * element_size(dtype) >= bucket_bytes_ ||
        summed_dtype(parameters_[buckets.back().members[0]].tensor) != dtype) {
      buckets.emplace_back();
    }
    buckets.back().members.push_back(i);
    buckets.back().count += value_count(x);
  }
  return buckets;
}

const GradientExchange::Totals& GradientExchange::totals() {
  if (totals_) return *totals_;
  const Numbers sums = opening_();
  // Before any bucket, whose sizes might differ.
  if (!ranks_agree(&sums[2], link_.size())) link_.refuse_difference(claims_);
  if (sums[0] == 0) fail<ValueError>("the weight is 0 on every rank, so there is no mean.");
  return totals_.emplace(
      Totals{sums[1] / sums[0], weight_ / sums[0], summed_random_state(&sums[6])});
}

void GradientExchange::gradient_arrived(const Leaf& leaf) {
  const auto found = positions_.find(&leaf);
  if (found == positions_.end()) return;
  // A nested backward pass may add to a gradient that has already left.
  Progress& progress = progress_[found->second];
  progress = progress >= Progress::Sent ? Progress::Outdated : Progress::Arrived;
  const auto has_arrived = [&](std::size_t i) { return progress_[i] == Progress::Arrived; };
  while (next_bucket_ < buckets_.size() &&
         std::ranges::all_of(buckets_[next_bucket_].members, has_arrived)) {
    send(buckets_[next_bucket_++]);
  }
}

void GradientExchange::send(Bucket& bucket) {
  const double share = totals().share;
  const Tensor& first = parameters_[bucket.members[0]].tensor;
  const Array packed = compute::empty(bucket.count, summed_dtype(first), first.device());
  Int start = 0;
  for (const std::size_t i : bucket.members) {
    const Array part = packed.sliced(0, start, value_count(parameters_[i].tensor));
    start += part.size(0);
    progress_[i] = Progress::Sent;
    if (const Gradient own = own_gradient(parameters_[i].tensor); is_whole(own)) {
      const Array values = compute::transfer(
          compute::cast(compute::reshape(own.values, part.shape()), part.dtype()), part.device());
      compute::binary_into(BinaryOp::Mul, values, share, part);
    } else {
      compute::fill_into(0, part);
    }
  }
  bucket.sum = link_.start_sum(packed);
}

void GradientExchange::receive(const Bucket& bucket,
                               const std::function<bool(std::size_t)>& is_wanted) const {
  const Array sums = bucket.sum();
  Int start = 0;
  for (const std::size_t i : bucket.members) {
    const Tensor& x = parameters_[i].tensor;
    const Array part = sums.sliced(0, start, value_count(x));
    start += part.size(0);
    if (!is_wanted(i)) continue;
    Gradient own = own_gradient(x);
    if (!is_whole(own) || requires_grad(own.values)) {
      own = compute::empty(raw_values(x).shape(), x.dtype(), x.device());
      replace_gradient(x, own);
    }
    compute::copy_into(compute::reshape(compute::transfer(part, x.device()), own.values.shape()),
                       own.values);
    ++own.values.storage().version;
  }
}

Gradient GradientExchange::merged_rows(const Tensor& parameter) {
  const Form form{sparse_coo, parameter.shape(), parameter.dim() - 1};
  const DType dtype = summed_dtype(parameter);
  Array rows = compute::empty(0, int64, parameter.device());
  Array values = compute::empty(joined(0, form.cell()), dtype, parameter.device());
  if (const Gradient own = own_gradient(parameter); own.is_rows()) {
    rows = keys(own.rows);
    values = compute::binary(BinaryOp::Mul, compute::cast(own.values, dtype), totals().share);
  }
  const Placement placement = place_cells(link_.gather(rows), form);
  const Tensor merged = placed(link_.gather(values), placement);
  return {compute::cast(values_of(merged), parameter.dtype()), pattern_of(merged)};
}

GradientExchange::Totals GradientExchange::finish() {
  const NoGradGuard no_grad;
  totals();
  while (next_bucket_ < buckets_.size()) send(buckets_[next_bucket_++]);
  Numbers tallies(parameters_.size() * TallyCount);
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    double* tally = &tallies[i * TallyCount];
    const Gradient own = own_gradient(parameters_[i].tensor);
    tally[Whole] = is_whole(own);
    tally[Rows] = own.is_rows();
    tally[Unsent] = is_whole(own) && progress_[i] != Progress::Sent;
    for (const auto& observer : observers_of(leaf_of(parameters_[i].tensor))) {
      // The exchange is a pass of its own, also on a rank whose loss did not reach this parameter.
      observer->begin_pass();
      observer->end_pass({});
      const GradientRecord record = observer->record();
      tally[Recorded] += static_cast<double>(record.terms.size());
      tally[Partial] += record.is_partial ? 1 : 0;
    }
  }
  tallies = link_.start_sum(tallies)();
  const auto has = [&](std::size_t i, Tally kind) { return tallies[i * TallyCount + kind] > 0; };

  const auto is_late = [&](std::size_t i) { return has(i, Unsent); };
  std::vector<Bucket> late = buckets_of(is_late);
  for (Bucket& bucket : late) send(bucket);
  std::vector<Gradient> rows(parameters_.size());
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (has(i, Rows)) rows[i] = merged_rows(parameters_[i].tensor);
  }
  for (const Bucket& bucket : buckets_)
    receive(bucket, [&](std::size_t i) { return has(i, Whole) && !is_late(i); });
  for (const Bucket& bucket : late) receive(bucket, is_late);

  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    auto& [name, x, is_bucketed] = parameters_[i];
    is_bucketed = has(i, Whole);
    if (has(i, Rows)) {
      Gradient total = is_bucketed ? own_gradient(x) : Gradient();
      accumulate(total, std::move(rows[i]));
      replace_gradient(x, std::move(total));
    }
    for (const auto& observer : observers_of(leaf_of(x))) {
      observer->share(totals().share, has(i, Tally::Recorded), has(i, Tally::Partial));
    }
  }
  return totals();
}

}  // namespace sievegrad::detail
