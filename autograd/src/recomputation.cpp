#include <sievegrad/autograd/detail/recomputation.h>
#include <sievegrad/core/detail/fail.h>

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

[[noreturn]] void refuse_other_operations() {
  fail<AutogradError>(
      "a checkpointed function did other operations in backward than in forward. Make it depend on "
      "nothing that changes in between, requires_grad included.");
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
    // An array that was written to stays, so that backward refuses it as usual.
    if (const auto array = place.lock(); array && !array->kept.was_written()) {
      array->kept.release();
      array->source = owner;
    }
  }
}

std::shared_ptr<DeferredArray> Recomputation::defer(const Array& x) {
  Recomputation* owner = Collecting::owner_now;
  if (owner == nullptr) return nullptr;
  if (!owner->refilled_) {
    auto array = std::make_shared<DeferredArray>(x.shape());
    array->kept.keep(x);
    owner->arrays_.push_back(array);
    return array;
  }
  const std::size_t position = (*owner->refilled_)++;
  if (position >= owner->arrays_.size()) refuse_other_operations();
  if (const auto array = owner->arrays_[position].lock(); array && array->source) {
    if (array->shape != x.shape()) refuse_other_operations();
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
  if (refilled_ != arrays_.size()) refuse_other_operations();
  again_ = nullptr;
}

}  // namespace sievegrad::detail
