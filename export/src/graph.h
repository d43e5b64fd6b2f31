#pragma once

// What a program holds.

#include <sievegrad/export/program.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad::detail::program {

/// A tensor of the program.
struct Variable {
  std::string name;
  TensorRole role;
  Type type;
  Tensor held{};  ///< A parameter, buffer or constant.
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

  std::vector<Variable> values;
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
