#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/outside_writes.h>
#include <sievegrad/autograd/detail/recomputation.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/fail.h>

#include <utility>

namespace sievegrad::detail {

Hooks Node::hooks() const {
  const std::lock_guard lock(mutex_);
  return hooks_;
}

void Node::add_hook(std::shared_ptr<const Hook> hook) {
  const std::lock_guard lock(mutex_);
  hooks_.push_back(std::move(hook));
}

void Node::remove_hook(const Hook* hook) {
  const std::lock_guard lock(mutex_);
  std::erase_if(hooks_, [hook](const auto& held) { return held.get() == hook; });
}

void NodeDeleter::operator()(Node* node) const noexcept {
  thread_local Node* queue = nullptr;
  thread_local bool draining = false;
  node->next_to_delete_ = std::exchange(queue, node);
  if (std::exchange(draining, true)) return;
  while (queue != nullptr) delete std::exchange(queue, queue->next_to_delete_);
  draining = false;
}

void KeptArray::keep(const Array& x) {
  release();
  version_ = write_stamp(x);
  storage_ = x.impl()->storage;
  view_ = x.view();
  ++storage_->saved_count;
}

bool KeptArray::was_written() const {
  return storage_ && is_written_since(storage_, view_, version_);
}

void KeptArray::release() noexcept {
  if (!storage_) return;
  --storage_->saved_count;
  storage_.reset();
}

void SavedArray::keep(const Array& x, bool is_scratch) {
  if (is_any_level_open()) tangents_ = tangents_of(x);
  deferred_ = Recomputation::defer(x, is_scratch);
  if (!deferred_) own_.keep(x);
}

void SavedArray::check(const Node& owner) const {
  if (released_) {
    fail<AutogradError>(
        "an earlier backward pass freed the tensors that {} saved. Give that pass retain_graph.",
        owner.name());
  }
  if (was_written()) {
    fail<AutogradError>(
        "a {} tensor of shape {} that {} saved for its gradient has since been changed in place. "
        "Change a clone() of it, or use the operation that returns a new tensor.",
        kept().view().dtype, kept().view().shape, owner.name());
  }
}

void SavedArray::recompute(std::unique_lock<Mutex>* lock) const {
  if (!deferred_ || !deferred_->source) return;
  const std::shared_ptr<Recomputation> source = deferred_->source;
  if (lock != nullptr) lock->unlock();
  source->refill();
  if (lock != nullptr) lock->lock();
}

Array SavedArray::restore(const Edge& origin) const {
  Array values = kept().array();
  if (!values.defined()) return {};
  if (origin.node && is_grad_enabled()) values.history().edge = origin;
  values.history().tangents = tangents_;
  return values;
}

void SavedArray::release() noexcept {
  if (own_.is_empty() && !deferred_) return;
  released_ = true;
  own_.release();
  deferred_.reset();
  tangents_.reset();
}

}  // namespace sievegrad::detail
