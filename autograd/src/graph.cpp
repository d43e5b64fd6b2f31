#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/autograd/detail/outside_writes.h>
#include <sievegrad/autograd/grad_mode.h>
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

void SavedArray::keep(const Array& x) {
  version_ = write_stamp(x);
  storage_ = x.impl()->storage;
  view_ = x.view();
  ++storage_->saved_count;
}

bool SavedArray::was_written() const {
  return storage_ && is_written_since(storage_, view_, version_);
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
        view_.dtype, view_.shape, owner.name());
  }
}

Array SavedArray::restore(const Edge& origin) const {
  if (!storage_) return {};
  Array values(storage_, view_);
  if (origin.node && is_grad_enabled()) values.history().edge = origin;
  return values;
}

void SavedArray::release() noexcept {
  if (!storage_) return;
  released_ = true;
  --storage_->saved_count;
  storage_.reset();
}

}  // namespace sievegrad::detail
