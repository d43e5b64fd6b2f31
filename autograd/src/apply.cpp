#include <sievegrad/autograd/detail/apply.h>

namespace sievegrad::detail {

void SavingNode::save(Keep keep, const Array& first, const Array& second, const Array& output) {
  if (keep.first) saved_[0] = SavedArray(first);
  if (keep.second) saved_[1] = SavedArray(second);
  if (keep.output) saved_[2] = SavedArray(output);
}

void SavingNode::check() const {
  const std::lock_guard lock(mutex_);
  for (const SavedArray& saved : saved_) saved.check(*this);
}

void SavingNode::release() {
  const std::lock_guard lock(mutex_);
  for (SavedArray& saved : saved_) saved.release();
}

Saved SavingNode::restore() {
  const std::lock_guard lock(mutex_);
  for (const SavedArray& saved : saved_) saved.check(*this);
  return {saved_[0].restore(inputs.front()), saved_[1].restore(inputs[inputs.size() > 1 ? 1 : 0]),
          saved_[2].restore(is_grad_enabled() ? Edge{shared_from_this()} : Edge{})};
}

}  // namespace sievegrad::detail
