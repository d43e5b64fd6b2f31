#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/device.h>

#include <atomic>
#include <memory>
#include <vector>

namespace sievegrad::detail {

class Node;
struct Leaf;
struct Tangents;
struct ArrayImpl;

struct CheckRound;

/// A block of memory on a device, shared by every view of it. Subclasses own the memory.
struct Storage {
  explicit Storage(Device where) : device(where) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  Device device;
  bool is_borrowed = false;  ///< The host program can see this memory.
  /// An operation chose an order other than row-major for this result, which its caller cannot
  /// know.
  bool is_reordered = false;
  /// Set on a copy that stands where users expect a view: the memory that such a view would show.
  std::vector<std::weak_ptr<Storage>> originals;
  /// How many of the references to this storage only keep it for backward.
  std::atomic<Int> saved_count{0};
  /// Counts writes in place, so that backward notices a changed operand.
  std::atomic<std::uint64_t> version{0};
  /// Set on a leaf's gradient: the checks on its GPU whose outcome was unknown when it was summed.
  std::shared_ptr<const CheckRound> unchecked_round;
  /// What has been derived from a mask, which is never written to.
  std::shared_ptr<const void> plan;
};

/// Where a gradient goes: to one output of a node. Empty where none is wanted.
struct Edge {
  std::shared_ptr<Node> node{};
  Int output = 0;
};

/// An array's slot in the graph. Only `autograd/` looks inside.
struct History {
  static constexpr Int untracked = -1;

  Edge edge{};
  std::shared_ptr<Leaf> leaf{};       ///< Set on a leaf that requires grad, or once did.
  std::shared_ptr<ArrayImpl> base{};  ///< Set on a view: the array, itself no view, that it shows.
  /// On a base, the count of recorded writes. On a view, that count when the view was taken, or
  /// `untracked` if it was taken in no-grad mode and so follows none.
  Int rewrites = 0;
  std::shared_ptr<Tangents> tangents{};  ///< Those of forward mode, if there are any.
  /// Like `rewrites`, for the writes that changed tangents, which every view follows.
  Int tangent_rewrites = 0;
};

struct ArrayImpl {
  ArrayImpl(std::shared_ptr<Storage> memory, const View& elements)
      : storage(std::move(memory)), view(elements) {}

  std::shared_ptr<Storage> storage;
  View view;
  History history;
};

/// A shared handle to strided values: what primitives take and give.
class Array {
 public:
  Array() = default;
  Array(std::shared_ptr<Storage> storage, const View& view)
      : impl_(std::make_shared<ArrayImpl>(std::move(storage), view)) {}
  explicit Array(std::shared_ptr<ArrayImpl> impl) : impl_(std::move(impl)) {}

  bool defined() const { return impl_ != nullptr; }
  const View& view() const { return impl_->view; }
  const Shape& shape() const { return view().shape; }
  const Shape& strides() const { return view().strides; }
  Int rank() const { return shape().size(); }
  Int size(Int dim) const { return shape()[dim]; }
  Int numel() const { return view().numel(); }
  DType dtype() const { return view().dtype; }
  Device device() const { return impl_->storage->device; }
  bool is_contiguous() const { return view().is_contiguous(); }
  Storage& storage() const { return *impl_->storage; }
  History& history() const { return impl_->history; }
  const std::shared_ptr<ArrayImpl>& impl() const { return impl_; }

  /// Whether nothing else can see this array's memory, and it stands in for no other.
  bool is_unshared() const {
    return impl_.use_count() == 1 && impl_->storage.use_count() == 1 && !storage().is_borrowed &&
           storage().originals.empty();
  }

  // Views of the same memory, outside the graph. Callers have checked the arguments.
  Array alias() const { return {impl_->storage, view()}; }
  Array restrided(const Shape& shape, const Shape& strides, Int offset = 0) const;
  Array sliced(Int dim, Int start, Int length, Int step = 1) const;
  Array permuted(const Dims& order) const;
  /// With the last two dimensions swapped.
  Array transposed() const;
  Array broadcast(const Shape& shape) const;

 private:
  std::shared_ptr<ArrayImpl> impl_;
};

/// A view of `x` with size 1 wherever it is broadcast.
Array without_repeats(const Array& x);

/// False for an empty array and on the meta device. In both cases there is nothing to compute, so
/// code that would do work on the host makes just a result of the right type.
inline bool has_values(const Array& x) { return x.numel() > 0 && !x.device().is_meta(); }
/// Refuses the meta device, where there is nothing to read.
void check_has_values(Device device);

}  // namespace sievegrad::detail
