#include <sievegrad/autograd/detail/outside_writes.h>
#include <sievegrad/autograd/detail/recomputation.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

#include <utility>

namespace sievegrad::detail {
namespace {

/// Makes a Recomputation the one that this thread's nodes save their arrays with.
class Collecting {
 public:
  Collecting(Recomputation* owner, bool is_repeat)
      : owner_(std::exchange(owner_now, owner)),
        repeats_(std::exchange(repeats_now, repeats_now || is_repeat)) {}
  Collecting(const Collecting&) = delete;
  Collecting& operator=(const Collecting&) = delete;
  ~Collecting() {
    owner_now = owner_;
    repeats_now = repeats_;
  }

  static inline thread_local Recomputation* owner_now = nullptr;
  static inline thread_local bool repeats_now = false;

 private:
  Recomputation* owner_;
  bool repeats_;
};

[[noreturn]] void refuse_other_work() {
  fail<AutogradError>(
      "a checkpointed function computed something else in backward than in forward. What it "
      "captures must stay as it is until then: parameters, their requires_grad, and layers' "
      "modes. Call functional_call inside the function, not around it.");
}

/// A checksum, or where the host would have to wait for that, a sum.
Array signature_of(const Array& x) {
  if (!has_values(x)) return {};
  if (!compute::properties(x.device()).has_host_memory) {
    const Array terms = x.dtype() == int64 ? x : compute::cast(x, float64);
    return compute::reduce(ReduceOp::Sum, terms, dims_below(x.rank()));
  }
  const std::uint64_t checksum = checksum_of(x);
  return compute::from_host(&checksum, {}, int64, cpu);
}

std::uint64_t bits_of(const Array& signature) {
  std::uint64_t bits = 0;
  if (signature.defined()) compute::to_host(signature, &bits);
  return bits;
}

}  // namespace

bool is_recomputing() { return Collecting::repeats_now; }

void Recomputation::run(const std::function<void()>& record, std::function<void()> again) {
  const auto owner = std::make_shared<Recomputation>();
  {
    const Collecting scope(owner.get(), false);
    record();
  }
  owner->again_ = std::move(again);
  for (const std::weak_ptr<DeferredArray>& place : owner->arrays_) {
    // Backward refuses an array that stays, as usual, if that has been written to.
    const auto array = place.lock();
    if (!array || array->kept.is_in_use() || array->kept.was_written()) continue;
    if (!array->is_scratch) array->signature = signature_of(array->kept.array());
    array->kept.release();
    array->source = owner;
  }
}

std::shared_ptr<DeferredArray> Recomputation::defer(const Array& x, bool is_scratch) {
  Recomputation* owner = Collecting::owner_now;
  if (owner == nullptr) return nullptr;
  if (!owner->refilled_) {
    auto array = std::make_shared<DeferredArray>(DeferredArray{x.shape(), is_scratch});
    array->kept.keep(x);
    owner->arrays_.push_back(array);
    return array;
  }
  const std::size_t position = (*owner->refilled_)++;
  if (position >= owner->arrays_.size()) refuse_other_work();
  if (const auto array = owner->arrays_[position].lock(); array && array->source) {
    if (array->shape != x.shape() ||
        (!is_scratch && bits_of(signature_of(x)) != bits_of(array->signature))) {
      refuse_other_work();
    }
    array->kept.keep(x);
  }
  return nullptr;
}

void Recomputation::refill() {
  const std::lock_guard lock(mutex_);
  if (!again_) return;
  const Collecting scope(this, true);
  refilled_ = 0;
  again_();
  if (refilled_ != arrays_.size()) refuse_other_work();
  again_ = nullptr;
}

}  // namespace sievegrad::detail
