#pragma once

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/autocasting.h>

#include <span>

namespace sievegrad::detail {

/// One tensor argument of an operation, which it does not own.
struct Input {
  Input() = default;
  Input(const Tensor& given) : tensor(&given) {}

  const Tensor* tensor = nullptr;
};

/// Collects the tensors among an operation's arguments. It allocates only for a list. An undefined
/// tensor is left out: either it is optional, or its first use refuses it.
class InputList {
 public:
  void add(const Tensor& x) {
    if (!x.defined()) return;
    if (many_.empty())
      few_.at(count_++) = x;
    else
      many_.emplace_back(x);
  }
  void add(const Operand& x) { add(x.tensor()); }
  void add(const std::optional<Operand>& x) {
    if (x) add(*x);
  }
  void add(const std::vector<Tensor>& list);
  template <class Setting>
  void add(const Setting& /*setting*/) {}

  std::span<const Input> all() const {
    return many_.empty() ? std::span(few_.data(), count_) : std::span(many_);
  }

 private:
  std::array<Input, 13> few_;
  std::size_t count_ = 0;
  std::vector<Input> many_;
};

/// Refuses undefined tensors and mixed devices. Returns whether they are on the meta device.
bool check_inputs(std::span<const Input> inputs);
/// Refuses a new result of inputs with unknown sizes, where no shape rule tells which it inherits.
void require_known_sizes(const Tensor& result, std::span<const Input> inputs);

/// Gives the result a place of its own in the graph, where it would share that of an input.
Tensor finish(Tensor result, std::span<const Input> inputs);

/// The way into a public function that is no Operation, and that a trace therefore refuses. Errors
/// take its name, and its tensors share a device.
template <class Body>
Tensor enter(std::string_view name, std::initializer_list<Input> inputs, const Body& body) {
  const ErrorScope scope(name);
  const WithoutAutocast in_given_dtypes;
  const bool are_on_meta = check_inputs(inputs);
  // This is a statement of its own, so that the body's temporaries are gone when `finish` looks.
  Tensor result = body();
  if (are_on_meta) require_known_sizes(result, inputs);
  return finish(std::move(result), inputs);
}

/// Marks `result`, if it is a copy that users would take for a view of `x`; see `mark_as_copy`.
Tensor finish_view(Tensor result, const Tensor& x);

void require_some(const std::vector<Tensor>& tensors);
/// The values of a tensor that must be strided.
const Array& strided_values(const Tensor& x);
/// The same, and floating.
const Array& floating_values(const Tensor& x);
const Pattern& sparse_pattern(const Tensor& x);
// These throw the same errors, for a caller that does not need the result.
inline void require_unmasked(const Tensor& x) { values_of(x); }
inline void require_strided(const Tensor& x) { strided_values(x); }
inline void require_floating_strided(const Tensor& x) { floating_values(x); }
/// It takes masked tensors too.
inline void require_strided_layout(const Tensor& x) {
  if (x.is_sparse()) strided_values(x);
}
inline void require_sparse(const Tensor& x) { sparse_pattern(x); }
/// `what` names the tensor in the error.
void check_bool(const Tensor& x, std::string_view what);
void check_floating(const Tensor& x);
void check_same_dtype(const Tensor& a, const Tensor& b);
void check_same_shape(const Tensor& a, const Tensor& b);

/// All of a tensor but its values.
struct TensorType {
  TensorType(const Tensor& x, std::optional<Rows> only = {});

  /// `values` as a tensor of this type, or as a gradient of some `rows`, which has no mask.
  Tensor holding(const Array& values, const Pattern& rows = {}) const {
    if (present_rows) return present_rows->packed(values);
    return wrap(values, rows.is_sparse() ? rows : pattern, mask, unknown_dims);
  }

  Pattern pattern;
  Array mask;
  Shape shape;  ///< With placeholders along `unknown_dims`.
  DimSet unknown_dims;
  DType dtype;
  Device device;
  /// Set if the values that go with this type are those rows alone.
  std::optional<Rows> present_rows;
};

/// A gradient from the user, in any layout, as that of the owner's values: zero where either is
/// absent. `what` names it in errors.
Array project_gradient(const Tensor& gradient, const TensorType& owner, std::string_view what);

}  // namespace sievegrad::detail
