#include <sievegrad/autograd/detail/apply.h>

#include <algorithm>

namespace sievegrad::detail {

void SavingNode::save(std::span<const Array> arrays, std::initializer_list<const Array*> operands,
                      std::span<const Array> outputs) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].defined()) continue;
    Slot& slot = slots_[i];
    const bool is_auxiliary =
        std::ranges::count(outputs.subspan(output_count), arrays[i].impl(), &Array::impl) > 0;
    slot.array.keep(arrays[i], is_auxiliary && arrays[i].dtype() != boolean);
    for (int k = 0; k < std::ssize(operands); ++k) {
      if (operands.begin()[k]->impl() == arrays[i].impl()) slot.input = k;
    }
    for (int k = 0; k < output_count; ++k) {
      if (outputs[k].impl() == arrays[i].impl() && is_differentiable(outputs[k].dtype())) {
        slot.output = k;
      }
    }
  }
}

void SavingNode::check() const {
  if (slots_.size() == tolerated_writes_) return;
  const std::lock_guard lock(mutex_);
  for (const Slot& slot : slots_.first(slots_.size() - tolerated_writes_)) slot.array.check(*this);
}

void SavingNode::release() {
  if (slots_.empty()) return;
  const std::lock_guard lock(mutex_);
  for (Slot& slot : slots_) slot.array.release();
}

void SavingNode::restore(std::span<Array> arrays) {
  std::unique_lock lock(mutex_);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Slot& slot = slots_[i];
    slot.array.recompute(&lock);
    if (i + tolerated_writes_ < arrays.size()) {
      slot.array.check(*this);
    } else if (slot.array.was_written()) {
      continue;
    }
    if (slot.input >= 0) {
      arrays[i] = slot.array.restore(inputs[slot.input]);
    } else {
      const bool is_attached = slot.output >= 0 && is_grad_enabled();
      arrays[i] = slot.array.restore(is_attached ? Edge{shared_from_this(), slot.output} : Edge{});
    }
  }
}

}  // namespace sievegrad::detail
