#pragma once

// A recorded call of an operation, and the types of its tensors, whose sizes may be symbolic.

#include <sievegrad/core/detail/form.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/ops/detail/size.h>
#include <sievegrad/ops/detail/value.h>

namespace sievegrad::detail {

struct Parameter;

/// One value for each of an operation's parameters.
struct ArgumentList {
  std::vector<Value> values;
};

}  // namespace sievegrad::detail

namespace sievegrad::detail::program {

using Sizes = std::vector<Size>;

struct Type {
  Type() = default;
  /// With the sizes and the stored count that `x` has now.
  explicit Type(const Tensor& x);

  bool is_sparse() const { return form.layout != strided; }
  /// Whether the stored count is free of the shape, as it is not in strided and 2:4 tensors.
  bool has_count() const { return is_sparse() && !form.is_semi_structured(); }
  Int rank() const { return std::ssize(shape); }
  /// The shape of what is stored together: a block, and the dense dimensions.
  Sizes cell() const;
  /// The count of stored cells, in any layout.
  Size cells() const;
  Size nnz() const;
  /// Whether `x` has this type. Binds the symbols that are new.
  bool match(const Tensor& x, Bindings& bindings) const;

  DType dtype = float32;
  Device device;
  bool is_masked = false;
  Form form;  ///< With the traced shape.
  Sizes shape;
  Size stored;  ///< Where it `has_count`.
};

Size product_of(const Sizes& sizes);
std::string to_string(const Type& type);

/// A position in `Graph::values`.
using ValueId = Int;
inline constexpr ValueId no_value = -1;

struct Argument {
  /// With the sizes in `value` as constants, and without its tensors.
  explicit Argument(const Parameter& of, Value value = {});

  /// Whether it holds sizes, which may be symbolic, and not numbers that are fixed.
  bool holds_sizes() const;

  const Parameter* parameter;
  /// What was given, with its tensors undefined. A replay puts in those of `values` and `sizes`.
  Value given;
  std::vector<ValueId> values;
  /// All of an argument that `holds_sizes`, or else a number that is symbolic.
  Sizes sizes;
};

struct Step {
  std::string_view name() const;
  /// Null if it was left unset.
  const Argument* find(std::string_view argument) const;
  /// The tensors among the arguments.
  std::vector<ValueId> operands() const;
  /// Empty if it was left unset.
  Sizes sizes(std::string_view argument) const;
  double number(std::string_view argument, double otherwise = 0) const;
  /// For each dimension of a reduction's operand, whether it is reduced.
  std::vector<bool> reduced_dims(Int rank) const;
  /// The order of dimensions that `t`, `transpose` or `permute` gives.
  Dims permutation(Int rank) const;

  const AnyOperation* operation = nullptr;
  std::vector<Argument> arguments{};  ///< One for each parameter.
  std::vector<ValueId> results{};
  bool no_grad = false;
  std::string place{};  ///< In the user's source; may be empty.
};

}  // namespace sievegrad::detail::program
