#pragma once

// What a program holds.

#include <sievegrad/export/program.h>
#include <sievegrad/io/value.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad::detail::program {

/// In the order of `TensorRole`.
inline constexpr std::array role_names{"input", "parameter", "buffer", "constant", "result"};

/// A tensor of the program.
struct Variable {
  std::string name;
  TensorRole role;
  Type type;
  Tensor held{};  ///< Defined for a parameter, buffer or constant.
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
  /// The arguments, and then the captured tensors.
  std::vector<ValueId> inputs;
  std::size_t argument_count = 0;
  std::vector<Step> steps;
  std::vector<Condition> conditions;  ///< In the order of their steps.
  std::vector<ValueId> outputs;
  /// What `get_default_dtype` gave in the trace, and gives in every replay.
  DType default_dtype = float32;
  /// Nobody vouches for the steps of such a program, so its replay takes more care.
  bool is_from_file = false;
};

/// Whether a symbol may have this name.
bool is_identifier(const std::string& name);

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

/// A saved program has its format's version under this key.
inline constexpr const char* format_key = "sievegrad.program";
inline constexpr Int format_version = 1;

io::Value described(const Graph& graph, const std::string& call_structure);
/// The reverse of `described`. Errors call the file `name`.
ExportedProgram program_from(const io::Value& file, const std::string& name,
                             std::optional<Device> device);

/// How many elements lie between the start of `memory` and that of `view`.
inline Int offset_in(const Array& memory, const Array& view) {
  return (view.view().as<char>() - memory.view().as<char>()) / element_size(memory.dtype());
}

}  // namespace sievegrad::detail::program
