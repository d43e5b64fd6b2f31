#pragma once

// The Tensor class, and the types that its methods take. Most operations are free functions, in the
// headers of ops/.

#include <sievegrad/core/device.h>
#include <sievegrad/core/dtype.h>
#include <sievegrad/core/layout.h>
#include <sievegrad/core/scalar.h>
#include <sievegrad/core/shape.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sievegrad::detail {
struct TensorImpl;
struct TensorAccess;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad {

class Operand;
class Index;

/// The options of `Tensor::backward`.
struct BackwardOptions {
  /// Keep the graph's saved tensors for another pass. Follows `create_graph` if unset.
  std::optional<bool> retain_graph{};
  /// Record the backward pass, so that gradients can be differentiated again.
  bool create_graph = false;
};

/// The options of `Tensor::to_sparse`.
struct ToSparseOptions {
  /// For BSR and BSC. Unset: the tensor's own.
  std::optional<Shape> blocksize{};
  /// Trailing dimensions that are stored whole. Unset: a sparse tensor's own, else none.
  std::optional<std::int64_t> dense_dim{};
};

/// Removes the hook that it came from. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::function<void()> remover) : remover_(std::move(remover)) {}
  /// Removes the hook. A second call does nothing.
  void remove() {
    if (remover_) std::exchange(remover_, nullptr)();
  }

 private:
  std::function<void()> remover_;
};

/// A shared handle to a tensor of any layout. Copies name the same tensor, so `const` protects
/// the handle and not the values; `clone()` copies those.
class Tensor {
 public:
  /// An undefined tensor.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Rebinds the handle. `x[0] = y` would only rebind a temporary, so it does not compile: use
  /// `index_put_`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  ~Tensor() = default;

  /// Whether the handle names a tensor. An undefined one stands for Python's None.
  bool defined() const { return impl_ != nullptr; }
  /// Whether both handles name the same tensor.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }

  /// The sizes, the count of dimensions, and one size. A negative `dim` counts from the end.
  Shape shape() const;
  std::int64_t dim() const;
  std::int64_t size(std::int64_t dim) const;
  /// False where a meta tensor's size would depend on values. `size`, `shape` and `numel` then
  /// throw.
  bool is_size_known(std::int64_t dim) const;
  /// The product of the shape, unstored entries included.
  std::int64_t numel() const;
  /// The count of stored scalars; `numel()` for a strided tensor.
  std::int64_t nnz() const;
  /// False for a meta tensor whose count would depend on values. `nnz` and `nbytes` then throw.
  bool is_nnz_known() const;
  /// Bytes of the stored values, indices and mask.
  std::int64_t nbytes() const;
  /// The type of the elements, where they live, and how they are stored.
  DType dtype() const;
  Device device() const;
  Layout layout() const;
  /// True in every layout but strided.
  bool is_sparse() const;
  /// Whether entries may be absent; see <sievegrad/ops/masked.h>.
  bool is_masked() const;
  /// The counts of the three kinds of dimension, in their order: those of a compressed layout's
  /// batch, the sparse ones, and those that are stored whole.
  std::int64_t batch_dim() const;
  std::int64_t sparse_dim() const;
  std::int64_t dense_dim() const;
  /// A block's height and width. Unset outside BSR and BSC.
  std::optional<Shape> blocksize() const;
  /// The steps between elements, in elements. The strides of an operation's result are unspecified.
  Shape strides() const;
  /// Whether the tensor is strided, row-major and without gaps.
  bool is_contiguous() const;

  /// The first element of a strided tensor, on its device. Writes through it are not tracked, and
  /// absent entries hold anything.
  void* data_ptr() const;
  /// The elements of a contiguous CPU tensor whose dtype is `T`'s.
  template <class T>
  T* data() const {
    return static_cast<T*>(checked_data(dtype_of<T>));
  }
  /// The only element, which must be present. A number that `T` cannot hold is refused.
  template <class T = double>
  T item() const {
    T value{};
    copy_to_host(&value, dtype_of<T>, 1);
    return value;
  }
  /// A strided tensor's elements in row-major order, converted to `T`, from any device.
  template <class T = double>
  std::vector<T> to_vector() const {
    std::vector<T> elements(readable_count());
    copy_to_host(elements.data(), dtype_of<T>, numel());
    return elements;
  }

  /// Converts the dtype. This and the conversions below are differentiable, and return this tensor
  /// if nothing would change.
  Tensor to(DType dtype) const;
  /// Moves the tensor. No gradient comes back from the meta device, so there a leaf becomes a leaf
  /// of its own.
  Tensor to(Device device) const;
  /// The tensor in row-major order, without gaps.
  Tensor contiguous() const;
  /// The tensor in the strided layout. It keeps a mask.
  Tensor to_dense() const;
  /// Stores a strided tensor's nonzeros, or present entries if it is masked, or a sparse one's
  /// entries, in `layout`. Blocks and dense dimensions are filled up with stored zeros.
  Tensor to_sparse(Layout layout = sparse_coo, const ToSparseOptions& options = {}) const;
  /// `to_sparse` for each layout.
  Tensor to_sparse_coo() const { return to_sparse(sparse_coo); }
  Tensor to_sparse_csr() const { return to_sparse(sparse_csr); }
  Tensor to_sparse_csc() const { return to_sparse(sparse_csc); }
  Tensor to_sparse_bsr(const Shape& blocksize) const { return to_sparse(sparse_bsr, {blocksize}); }
  Tensor to_sparse_bsc(const Shape& blocksize) const { return to_sparse(sparse_bsc, {blocksize}); }
  /// Patterns are always sorted and free of duplicates, so this returns the tensor itself.
  Tensor coalesce() const { return *this; }
  /// A differentiable copy of the values, on the same pattern.
  Tensor clone() const;
  /// The transpose of a matrix, sharing its memory unless it is COO; see `transpose`.
  Tensor t() const;

  /// A sparse tensor's stored values in canonical order, as a differentiable view of [batch...,
  /// count, block..., dense...]. This and the index arrays need equal counts in a batch's items.
  Tensor values() const;
  /// The stored values of a tensor in any layout, as a vector.
  Tensor flat_values() const;
  /// This tensor's pattern, shared, with other values, shaped as `values()` or `flat_values()`.
  Tensor with_values(const Tensor& values) const;
  /// This tensor's entries at the positions that the sparse `mask` stores, on `mask`'s pattern.
  Tensor sparse_mask(const Tensor& mask) const;
  /// Copies of the index arrays. They are copies so that a pattern cannot be damaged from outside.
  Tensor indices() const;
  Tensor crow_indices() const;
  Tensor col_indices() const;
  Tensor ccol_indices() const;
  Tensor row_indices() const;

  /// A plain tensor on the same pattern, with zeros at the absent entries. Differentiable.
  Tensor get_data() const;
  /// A copy of the mask, on the same pattern. What is unstored is absent.
  Tensor get_mask() const;
  /// `get_data` with another value. A sparse tensor takes only 0: call `to_dense()` first.
  Tensor to_tensor(Scalar fill) const;

  /// One Index per leading dimension: `x.index({Slice{.start = 1}, 0})` is `x[1:, 0]`. A view of a
  /// strided tensor, and a copy from a sparse one.
  Tensor index(const std::vector<Index>& indices) const;
  /// `index` of one position along the first dimension.
  Tensor operator[](std::int64_t position) const;

  /// `x[indices] = value`, with `value` broadcast.
  /// This and the writes below are differentiable, through views too, and never change a pattern or
  /// mask. It is an error to write to a copy that stands for a view, such as a sparse slice.
  /// Outside no-grad mode, it is also an error to write to a leaf that requires grad, or to a view
  /// of one.
  Tensor index_put_(const std::vector<Index>& indices, const Operand& value) const;
  /// Overwrites the values with those of `source`.
  Tensor copy_(const Tensor& source) const;
  /// Sets every stored entry.
  Tensor fill_(Scalar value) const;
  Tensor zero_() const { return fill_(0); }
  /// Arithmetic in place.
  Tensor operator+=(const Operand& other) const;
  Tensor operator-=(const Operand& other) const;
  Tensor operator*=(const Operand& other) const;
  Tensor operator/=(const Operand& other) const;

  /// Whether gradients are computed for this tensor.
  bool requires_grad() const;
  /// Makes a leaf collect gradients, or stop collecting them.
  Tensor requires_grad_(bool requires_grad = true) const;
  /// False for the recorded result of an operation.
  bool is_leaf() const;
  /// The same memory and pattern, outside the graph.
  Tensor detach() const;
  /// Adds d(this)/d(leaf) to every leaf's `grad()`. `gradient`, in any layout, weights this
  /// tensor's stored entries; it may be left out for a tensor of one element.
  void backward(const Tensor& gradient = {}, const BackwardOptions& options = {}) const;
  /// A leaf's gradient, with the leaf's layout, pattern, mask, dtype and device. Undefined until a
  /// backward pass reaches the leaf. After `embedding` with `sparse`, it is COO with whole rows.
  Tensor grad() const;
  /// Makes a result of an operation keep the sum of its gradients in `grad()`, as a leaf does.
  void retain_grad() const;
  /// Whether `retain_grad` was called.
  bool retains_grad() const;
  /// The name of the recorded step that made this tensor. Unset for a leaf.
  std::optional<std::string> grad_fn() const;
  /// Makes `gradient`, or its projection onto the leaf's pattern, the gradient. Undefined clears.
  void set_grad(const Tensor& gradient) const;
  /// Calls `hook` with each gradient of this tensor. A defined result replaces the gradient.
  HookHandle register_hook(std::function<Tensor(const Tensor&)> hook) const;
  /// Gives a leaf the values, pattern, dtype and device of `data`, behind every handle to it.
  /// Hooks stay, `grad()` is cleared, and backward through an older graph becomes an error.
  void set_data(const Tensor& data) const;

 private:
  friend struct detail::TensorAccess;
  void* checked_data(DType dtype) const;
  std::size_t readable_count() const;
  void copy_to_host(void* destination, DType dtype, std::int64_t count) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// A tensor or a plain number. Parameters of this type take either.
class Operand {
 public:
  /// An undefined tensor.
  Operand() = default;
  /// Tensors and numbers convert implicitly.
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(Scalar number) : number_(number) {}
  Operand(std::integral auto number) : number_(number) {}
  Operand(std::floating_point auto number) : number_(number) {}

  /// Which of the two it holds, and that tensor or number.
  bool is_number() const { return number_.has_value(); }
  const Tensor& tensor() const { return tensor_; }
  Scalar number() const { return number_.value_or(Scalar()); }

 private:
  Tensor tensor_;
  std::optional<Scalar> number_;
};

/// Python's `start:stop:step`, with a positive step. `Slice{}` is the whole dimension.
struct Slice {
  std::int64_t start = 0;
  std::int64_t stop = INT64_MAX;
  std::int64_t step = 1;
};

/// One position, which drops its dimension, or a Slice.
class Index {
 public:
  /// Integers and slices convert implicitly.
  Index(std::integral auto position) : position_(static_cast<std::int64_t>(position)) {}
  Index(Slice slice) : slice_(slice) {}

  /// The position, which is unset for a slice, and the slice.
  const std::optional<std::int64_t>& position() const { return position_; }
  const Slice& slice() const { return slice_; }

 private:
  std::optional<std::int64_t> position_;
  Slice slice_;
};

}  // namespace sievegrad
#pragma GCC visibility pop
