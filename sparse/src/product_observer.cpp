#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/sparse/detail/product_observer.h>

#include <atomic>
#include <cmath>

namespace sievegrad::detail {
namespace {

std::atomic<Int> living_observers = 0;

/// The number by which `before` was multiplied to give `after`, if there is one.
std::optional<double> common_factor(const Array& before, const Array& after) {
  if (!before.defined() || before.shape() != after.shape() || before.device() != after.device()) {
    return std::nullopt;
  }
  const auto flat = [](const Array& x) {
    return compute::cast(compute::reshape(x, x.numel()), float64);
  };
  const auto inner = [](const Array& a, const Array& b) {
    return compute::item(compute::reduce(ReduceOp::Sum, compute::binary(BinaryOp::Mul, a, b), 0))
        .to_double();
  };
  const Array old = flat(before);
  const Array fresh = flat(after);
  const double factor = inner(old, fresh) / inner(old, old);
  const Array rest =
      compute::binary(BinaryOp::Sub, fresh, compute::binary(BinaryOp::Mul, old, factor));
  const double rounding = element_size(after.dtype()) == 2 ? 1e-2 : 1e-6;
  if (!(std::sqrt(inner(rest, rest) / inner(fresh, fresh)) <= rounding)) return std::nullopt;
  return factor;
}

/// Multiplies the record's terms from number `first` on.
void scale_record(GradientRecord& record, std::size_t first, double factor) {
  if (factor == 1) return;
  for (std::size_t i = first; i < record.terms.size(); ++i) {
    Array& rows = record.terms[i].rows;
    rows = compute::binary(BinaryOp::Mul, rows, factor, accumulation_dtype(rows.dtype()));
  }
}

}  // namespace

bool freezes_entries(const Array& before, const Array& after) {
  if (!before.defined() || !after.defined() || before.shape() != after.shape() ||
      before.device() != after.device()) {
    return false;
  }
  return compute::count(compute::binary(BinaryOp::Minimum,
                                        compute::compare(CompareOp::NotEqual, before, 0),
                                        compute::compare(CompareOp::Equal, after, 0))) > 0;
}

ProductObserver::Snapshot::Snapshot(const Array& x) {
  if (!x.defined()) return;
  values_ = x.alias();
  version_ = x.storage().version;
}

bool ProductObserver::Snapshot::has_memory_of(const Array& x) const {
  return defined() && x.defined() && &values_.storage() == &x.storage();
}

bool ProductObserver::Snapshot::still_matches(const Array& x) const {
  return x.defined() ? has_memory_of(x) && x.storage().version == version_ : !defined();
}

ProductObserver::ProductObserver(Tensor weight, bool is_whole)
    : weight_(std::move(weight)), pattern_(pattern_of(weight_)) {
  if (!is_whole) {
    const Array now = gradient();
    is_cleared_ = !now.defined();
    remember(now);
  }
  ++living_observers;
}

ProductObserver::~ProductObserver() { --living_observers; }

bool ProductObserver::any_alive() { return living_observers > 0; }

Pattern ProductObserver::pattern() const {
  const std::lock_guard lock(mutex_);
  return pattern_;
}

GradientRecord ProductObserver::record() {
  const std::lock_guard lock(mutex_);
  catch_up(false);
  return record_;
}

void ProductObserver::follow_gradient(bool was_clipped) {
  const std::lock_guard lock(mutex_);
  catch_up(was_clipped);
}

Array ProductObserver::gradient() const {
  const std::shared_ptr<Leaf>& leaf = raw_values(weight_).history().leaf;
  if (!leaf) return {};
  const std::lock_guard lock(leaf->mutex);
  return leaf->grad.values;
}

void ProductObserver::remember(const Array& gradient) {
  gradient_ = Snapshot(gradient);
  gradient_copy_ = is_cleared_ || !gradient.defined() ? Array() : compute::clone(gradient);
}

void ProductObserver::catch_up(bool was_clipped) {
  if (running_passes_ > 0) return;
  const Array now = gradient();
  if (gradient_.still_matches(now)) return;
  if (now.defined() && compute::count(compute::compare(CompareOp::NotEqual, now, 0)) > 0) {
    // A change in place such as clamping leaves the uses since zero_grad as they were.
    if (const std::optional<double> factor = common_factor(gradient_copy_, now)) {
      scale_record(record_, 0, *factor);
    } else if (is_cleared_ || !gradient_.has_memory_of(now) ||
               (!was_clipped && freezes_entries(gradient_copy_, now))) {
      record_ = {.is_partial = true};
    }
    is_cleared_ = false;
  } else if (!was_clipped) {
    is_cleared_ = true;
    if (!values_.defined() || values_.still_matches(raw_values(weight_))) {
      record_ = {};
      values_ = {};
    }
  }
  remember(now);
}

void ProductObserver::begin_pass() {
  const std::lock_guard lock(mutex_);
  catch_up(false);
  if (running_passes_ == 0 && is_cleared_) record_ = {};
  pattern_ = pattern_of(weight_);
  ++running_passes_;
}

void ProductObserver::end_pass(const GradientRecord& added) {
  const std::lock_guard lock(mutex_);
  --running_passes_;
  const Array now = gradient();
  is_cleared_ = !now.defined();
  if (is_cleared_) {
    record_ = {};
  } else if (record_.is_partial || added.is_partial) {
    record_ = {.is_partial = true};
  } else {
    record_.terms.insert(record_.terms.end(), added.terms.begin(), added.terms.end());
  }
  values_ = Snapshot(raw_values(weight_));
  remember(now);
}

void ProductObserver::abandon_pass() {
  const std::lock_guard lock(mutex_);
  --running_passes_;
  const Array now = gradient();
  if (gradient_.still_matches(now)) return;
  record_ = {.is_partial = true};
  is_cleared_ = false;
  gradient_ = Snapshot(now);
  gradient_copy_ = {};
}

void ProductObserver::share(double share, bool is_shared, bool is_partial) {
  const std::lock_guard lock(mutex_);
  if (is_partial) record_ = {.is_partial = true};
  scale_record(record_, record_.shared_count, share);
  record_.shared_count = record_.terms.size();
  record_.is_shared = is_shared;
  const Array now = gradient();
  is_cleared_ = !now.defined();
  remember(now);
}

std::vector<std::shared_ptr<ProductObserver>> observers_of(const std::weak_ptr<Leaf>& leaf) {
  std::vector<std::shared_ptr<ProductObserver>> alive;
  const std::shared_ptr<Leaf> owner = leaf.lock();
  if (!owner) return alive;
  const std::lock_guard lock(owner->mutex);
  for (const auto& held : owner->observers) {
    if (auto observer = held.lock()) alive.push_back(std::move(observer));
  }
  return alive;
}

void update_observers(const Tensor& x, bool was_clipped) {
  if (!ProductObserver::any_alive()) return;
  for (const auto& observer : observers_of(raw_values(x).history().leaf)) {
    observer->follow_gradient(was_clipped);
  }
}

}  // namespace sievegrad::detail
