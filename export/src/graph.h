#pragma once

// What a program holds.

#include <sievegrad/core/detail/form.h>
#include <sievegrad/export/program.h>
#include <sievegrad/ops/detail/trace.h>

#include "size.h"

namespace sievegrad::detail::program {

using Sizes = std::vector<Size>;

struct Type {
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

  DType dtype;
  Device device;
  bool is_masked;
  Form form;  ///< With the traced shape.
  Sizes shape;
  Size stored;  ///< Where it `has_count`.
};

Size product_of(const Sizes& sizes);
std::string to_string(const Type& type);

/// A position in `Graph::values`.
using ValueId = Int;
inline constexpr ValueId no_value = -1;

struct Value {
  std::string name;
  TensorRole role;
  Type type;
  Tensor held{};  ///< A parameter, buffer or constant.
};

/// One call of an ArgumentVisitor. The options of a struct stand beside the other arguments.
struct Argument {
  enum class Kind : std::uint8_t { Tensors, Sizes, Number, Text };

  Kind kind;
  std::string name;
  bool is_list = false;
  bool is_operand = false;
  std::vector<ValueId> values{};
  Sizes sizes{};  ///< Also holds a number that is symbolic.
  Scalar number{};
  std::string text{};
};

struct Step {
  /// Null if it was left unset.
  const Argument* find(std::string_view argument) const;
  /// The tensors among the arguments.
  std::vector<ValueId> operands() const;
  /// Empty if it was left unset.
  Sizes sizes(std::string_view argument) const;
  double number(std::string_view argument, double otherwise = 0) const;
  /// Whether its name is one of `names`, which spaces divide.
  bool is_any_of(std::string_view names) const;
  /// For each dimension of a reduction's operand, whether it is reduced.
  std::vector<bool> reduced_dims(Int rank) const;
  /// The order of dimensions that `t`, `transpose` or `permute` gives.
  Dims permutation(Int rank) const;

  std::string name;
  std::vector<Argument> arguments{};
  std::vector<ValueId> results{};
  Invocation invoke{};  ///< Without its tensors.
  bool no_grad = false;
  std::string place{};  ///< In the user's source; may be empty.
};

/// A relation between sizes on which the steps from `next_step` on rely.
struct Condition {
  Size left;
  std::string relation;
  Size right;
  std::size_t next_step = 0;
  std::string place{};
};

struct Graph {
  const Type& type(ValueId id) const { return values[id].type; }

  std::vector<Value> values;
  /// The arguments, and then what is held.
  std::vector<ValueId> inputs;
  std::size_t argument_count = 0;
  std::vector<Step> steps;
  std::vector<Condition> conditions;  ///< In the order of their steps.
  std::vector<ValueId> outputs;
};

std::string to_string(const Condition& condition);
/// Such as "sum(x, dims=[0])".
std::string call_text(const Graph& graph, const Step& step);
/// " at file:line", or nothing.
std::string at_place(const std::string& place);

std::string listing(const Graph& graph);
std::string dot_drawing(const Graph& graph);
std::string mlir_module(const Graph& graph);

Graph record(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments,
             const ExportOptions& options);
Tensors replay(const Graph& graph, const Tensors& arguments);

}  // namespace sievegrad::detail::program
