#pragma once

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/gradcheck/gradcheck.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/pull_back.h>

namespace sievegrad::detail {

/// The present, stored entries of tensors like one, as a strided vector.
class StoredEntries {
 public:
  explicit StoredEntries(const Tensor& like);

  Int size() const { return size_; }
  const TensorType& type() const { return type_; }
  // Both are differentiable. `x` may have another layout or pattern.
  Tensor take(const Tensor& x) const;
  Tensor rebuild(const Tensor& vector) const;

  /// Each entry's row-major position in the dense shape.
  const std::vector<Int>& positions() const;
  Shape index_of(Int entry) const;

 private:
  TensorType type_;
  Shape values_shape_;
  IndexMap present_;
  Int size_;
  mutable std::vector<Int> positions_;
};

/// A tensor that is checked, and its place among the inputs or the outputs.
struct Slot {
  Int position;
  StoredEntries entries;
};

/// A function of any layouts, seen as one of strided vectors.
class RoundTrip {
 public:
  /// Calls the function once, to learn its outputs' patterns.
  RoundTrip(autograd::CheckedFunction function, const Tensors& inputs);

  /// New leaves, one for each variable.
  Tensors vectors() const;
  Tensors operator()(const Tensors& vectors) const;
  /// The function itself, with the random numbers of its first call.
  Tensors call(const Tensors& arguments) const;
  /// The checked entries of its results.
  Tensors entries_of(const Tensors& results) const;

  /// New leaves with the inputs' values.
  Tensors copies() const;
  const Tensors& inputs() const { return inputs_; }
  const std::vector<Slot>& variables() const { return variables_; }
  const std::vector<Slot>& outputs() const { return outputs_; }

 private:
  autograd::CheckedFunction function_;
  Tensors inputs_;
  RngState rng_state_;
  std::vector<Slot> variables_;
  std::vector<Slot> outputs_;
};

/// Where they require grad, with zeros stored at all unstored positions.
Tensors with_stored_zeros(const Tensors& inputs);

}  // namespace sievegrad::detail
