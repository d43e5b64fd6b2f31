#pragma once

// The symbolic sizes of results. Replay checks each of them, so a rule that is missing costs only
// precision, and one that is wrong raises an error.

#include <sievegrad/ops/detail/step.h>

namespace sievegrad::detail {

using program::Size;
using program::Sizes;

/// One item for each dimension, which is unset where only a run can tell. A rule that knows nothing
/// gives an empty one.
using Prediction = std::vector<std::optional<Size>>;

/// What a shape rule reads about one result of a step, and what it finds besides the shape.
struct ShapeQuery {
  const program::Type& operand(std::size_t i) const { return *operands.at(i); }
  const Sizes& shape(std::size_t i = 0) const { return operand(i).shape; }
  Int rank() const { return operand(0).rank(); }
  /// The argument of that name as a dimension of the first operand, with `added` more dimensions.
  Int dim(std::string_view name = "dim", Int added = 0) const;
  /// The first operand's shape, with another size along `dim()`.
  Prediction resized(const std::optional<Size>& size) const;
  /// Whether no size is symbolic, from the operand `first` on.
  bool has_constant_arguments(Int first = 0) const;

  const program::Step& step;
  std::vector<const program::Type*> operands;
  std::size_t result;
  /// The result's type, with the sizes that it has in the traced run.
  const program::Type& traced;

  /// Whether the sizes depend on the operands' values, so that constant arguments do not fix them.
  bool follows_values = false;
  /// The operand whose stored count the result has on every pattern.
  const program::Type* counted_as = nullptr;
  /// Two sizes that the call needs to be equal, which becomes a condition of the program.
  std::optional<std::pair<Size, Size>> equal_sizes{};
};

using ShapeRule = Prediction (*)(ShapeQuery&);

/// Applies the step's rule. The answer has one item for each dimension of the result.
Prediction predict_shape(ShapeQuery& query);

/// The sizes from `first` on, without the last `dropped`.
Prediction known(const Sizes& sizes, Int first = 0, Int dropped = 0);
Prediction operator+(Prediction first, const Prediction& second);
bool are_constant(const Sizes& sizes);

/// The rules that several operations share.
namespace shapes {

Prediction of_input(ShapeQuery& query);
/// The shape and the pattern of the first operand.
Prediction on_pattern(ShapeQuery& query);
Prediction broadcast(ShapeQuery& query);
/// `broadcast`, which keeps the pattern if there is only one tensor.
Prediction scaled(ShapeQuery& query);
/// Over the argument `dim`, as `keepdim` says.
Prediction reduced(ShapeQuery& query);
/// The argument `size`.
Prediction given(ShapeQuery& query);
/// Only the batch may be symbolic, and its items are treated alike.
Prediction batched(ShapeQuery& query);
/// The first operand's, but for the size along `dim`.
Prediction cut(ShapeQuery& query);
/// The first operand's, without `dim` if the result lacks a dimension.
Prediction without_dim(ShapeQuery& query);
/// The first operand's, with the count of operands as a new `dim`.
Prediction with_new_dim(ShapeQuery& query);
Prediction permuted(ShapeQuery& query);
/// The argument `shape`, in which -1 stands for the rest.
Prediction reshaped(ShapeQuery& query);
/// The matrix product of the first two operands.
Prediction product(ShapeQuery& query);
/// The first operand plus the matrix product of the next two.
Prediction added_product(ShapeQuery& query);
/// Where each row or column of a compressed operand starts.
Prediction offsets(ShapeQuery& query);
/// Only a run can tell.
Prediction from_values(ShapeQuery& query);

}  // namespace shapes
}  // namespace sievegrad::detail
