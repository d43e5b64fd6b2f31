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

SavedArray::SavedArray(const Array& x) : values_(x.alias()), version_(write_stamp(x)) {
  ++x.storage().saved_count;
}

SavedArray& SavedArray::operator=(SavedArray&& other) noexcept {
  std::swap(values_, other.values_);
  version_ = other.version_;
  released_ = other.released_;
  return *this;
}

bool SavedArray::was_written() const {
  return values_.defined() && is_written_since(values_, version_);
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
        values_.dtype(), values_.shape(), owner.name());
  }
}

Array SavedArray::restore(const Edge& origin) const {
  if (!values_.defined() || !origin.node || !is_grad_enabled()) return values_;
  Array attached = values_.alias();
  attached.history().edge = origin;
  return attached;
}

void SavedArray::release() noexcept {
  if (!values_.defined()) return;
  released_ = true;
  --values_.storage().saved_count;
  values_ = {};
}

}  // namespace sievegrad::detail
