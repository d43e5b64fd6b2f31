#pragma once

// Recording a function as a program: a list of typed operations, which replays on other values and
// patterns, and can be saved or written as MLIR.

#include <sievegrad/core/error.h>
#include <sievegrad/nn/module.h>

#include <filesystem>

namespace sievegrad::detail::program {
struct Graph;
}  // namespace sievegrad::detail::program

#pragma GCC visibility push(default)
namespace sievegrad {

/// Where a tensor of a program comes from.
enum class TensorRole : std::uint8_t { Input, Parameter, Buffer, Constant, Result };

/// The type of a tensor in a program.
struct TensorSpec {
  std::string name;
  TensorRole role = TensorRole::Input;
  /// The type as the listing prints it.
  std::string type;
  DType dtype = float32;
  Device device{};
  Layout layout = strided;
  /// -1 where the size is symbolic.
  Shape shape{};
  /// For each dimension, its symbolic size, such as "n + 1"; or nothing.
  std::vector<std::string> symbols{};
  bool is_masked = false;
  std::int64_t batch_dim = 0;
  std::int64_t dense_dim = 0;
  std::optional<Shape> blocksize{};
  /// Unset for strided and 2:4 tensors.
  std::optional<DType> index_dtype{};
};

/// The types of a program's inputs and outputs.
struct GraphSignature {
  /// The arguments, and then the tensors of `captured()`.
  std::vector<TensorSpec> input_specs;
  std::vector<TensorSpec> output_specs;
};

/// Says that a size of an argument is `scale * name + offset`, for any `name` from `min` to `max`.
struct DynamicDim {
  /// The argument's position.
  std::size_t input = 0;
  /// If it is unset, the size is the count of a sparse argument's stored entries, or blocks.
  std::optional<std::int64_t> dim{};
  std::string name{};
  std::int64_t scale = 1;
  std::int64_t offset = 0;
  std::int64_t min = 0;
  std::optional<std::int64_t> max{};
};

/// The options of `export_program`.
struct ExportOptions {
  /// The arguments' names, by default arg0, arg1 and so on.
  std::vector<std::string> names{};
  /// The sizes that may differ between replays. Stored counts always may.
  std::vector<DynamicDim> dynamic_shapes{};
  /// Names for tensors that the function captures. Any others become constants.
  nn::NamedTensors parameters{};
  nn::NamedTensors buffers{};
  /// Says which line of the function is running, for errors.
  std::function<std::string()> locate{};
};

/// A recorded function. A program never changes, so copies and threads can share one.
class ExportedProgram {
 public:
  /// For the library. Programs come from `export_program` and `load_program`.
  explicit ExportedProgram(std::shared_ptr<const detail::program::Graph> graph)
      : graph_(std::move(graph)) {}

  /// Runs the operations again, differentiably. The arguments must have the exported types. They
  /// and the results are flat lists in the order of `graph_signature()`, also for a program that
  /// Python exported.
  Tensors operator()(const Tensors& arguments) const;

  /// The types of the inputs and outputs.
  GraphSignature graph_signature() const;
  /// The parameters, buffers and constants. These are the tensors that the program reads, so an
  /// optimizer that is given them trains it.
  nn::NamedTensors captured() const;

  /// The graph in the language of Graphviz.
  std::string to_dot() const;
  /// A function `@forward` in MLIR's linalg and sparse_tensor dialects, of the tensors in
  /// `input_specs`. A masked tensor is two, its data and its mask. It throws an ExportError that
  /// names the first step which has no such form.
  std::string to_mlir() const;

  /// Text that is saved with the program, in which Python notes how arguments and results nest.
  const std::string& call_structure() const { return call_structure_; }
  /// A copy of the program with that text.
  ExportedProgram with_call_structure(std::string text) const;

  friend std::string to_string(const ExportedProgram& program);
  friend void save_program(const ExportedProgram& program, const std::filesystem::path& path);

 private:
  std::shared_ptr<const detail::program::Graph> graph_;
  std::string call_structure_;
};

/// Lists the typed operations, one a line.
std::string to_string(const ExportedProgram& program);

/// Calls `function` once, with gradients enabled, and records the operations that it runs. Reading
/// a value, as `item` does, throws ExportError, and so do `backward`, hooks and pruning. The Python
/// reference of `export` has the whole list.
///
/// `shape()`, `size()`, `numel()` and `nnz()` give plain numbers. So they tie the program to the
/// traced stored count, and throw for a dynamic size. Write -1, or use the `_like` functions. A
/// description from `to_parts` holds negative stand-ins for symbolic sizes, which are valid only as
/// arguments of operations.
ExportedProgram export_program(const std::function<Tensors(const Tensors&)>& function,
                               const Tensors& arguments, const ExportOptions& options = {});

/// The same for `module(input)`, with its parameters and buffers under their names.
ExportedProgram export_program(nn::Module& module, const Tensor& input,
                               const ExportOptions& options = {});

/// Writes the program and the present values of its captured tensors, as `save` writes a file.
void save_program(const ExportedProgram& program, const std::filesystem::path& path);

/// The options of `load_program`.
struct LoadProgramOptions {
  /// Replaces every device in the program. By default each tensor returns to its own.
  std::optional<Device> device{};
};

/// Reads what `save_program` or Python's `export.save` wrote. It runs no code, and throws IoError
/// for a file that is damaged or holds no valid program.
ExportedProgram load_program(const std::filesystem::path& path,
                             const LoadProgramOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
