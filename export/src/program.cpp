#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/save.h>

#include "graph.h"

namespace sievegrad {

using namespace detail;

namespace {

std::vector<TensorSpec> specs_of(const program::Graph& graph,
                                 const std::vector<program::ValueId>& ids) {
  std::vector<TensorSpec> specs;
  for (const program::ValueId id : ids) {
    const auto& [name, role, type, held] = graph.values[id];
    const Form& form = type.form;
    TensorSpec& spec = specs.emplace_back(
        TensorSpec{name, role, to_string(type), type.dtype, type.device, form.layout});
    for (const program::Size& size : type.shape) {
      spec.shape.push_back(size.is_constant() ? size.example() : -1);
      spec.symbols.push_back(size.is_constant() ? "" : size.text());
    }
    spec.is_masked = type.is_masked;
    spec.batch_dim = form.batch_dim();
    spec.dense_dim = type.is_sparse() ? form.dense_dim : type.rank();
    if (form.has_blocks()) spec.blocksize = form.blocksize;
    if (type.has_count()) spec.index_dtype = form.index_dtype;
  }
  return specs;
}

}  // namespace

Tensors ExportedProgram::operator()(const Tensors& arguments) const {
  refuse_in_trace("program", Escape::Unrecorded);
  return replay(*graph_, arguments);
}

GraphSignature ExportedProgram::graph_signature() const {
  return {specs_of(*graph_, graph_->inputs), specs_of(*graph_, graph_->outputs)};
}

nn::NamedTensors ExportedProgram::captured() const {
  nn::NamedTensors tensors;
  for (const program::Variable& value : graph_->values) {
    if (value.held.defined()) tensors.emplace_back(value.name, value.held);
  }
  return tensors;
}

std::string ExportedProgram::to_dot() const { return dot_drawing(*graph_); }

std::string ExportedProgram::to_mlir() const { return mlir_module(*graph_); }

ExportedProgram ExportedProgram::with_call_structure(std::string text) const {
  ExportedProgram copy = *this;
  copy.call_structure_ = std::move(text);
  return copy;
}

std::string to_string(const ExportedProgram& program) { return listing(*program.graph_); }

ExportedProgram export_program(const std::function<Tensors(const Tensors&)>& function,
                               const Tensors& arguments, const ExportOptions& options) {
  if (!function) fail<ValueError>("export: the function is empty.");
  return ExportedProgram(
      std::make_shared<program::Graph>(program::record(function, arguments, options)));
}

ExportedProgram export_program(nn::Module& module, const Tensor& input,
                               const ExportOptions& options) {
  ExportOptions named = options;
  std::ranges::copy(module.named_parameters(), std::back_inserter(named.parameters));
  std::ranges::copy(module.named_buffers(), std::back_inserter(named.buffers));
  return export_program([&](const Tensors& in) { return Tensors{module(in[0])}; }, {input}, named);
}

void save_program(const ExportedProgram& program, const std::filesystem::path& path) {
  const ErrorScope scope("save");
  refuse_in_trace({}, Escape::Value);
  const io::Value file = described(*program.graph_, program.call_structure_);
  // Reading it back copies no tensor, and refuses now what would not load later.
  program::program_from(file, "the program", {});
  save(file, path);
}

ExportedProgram load_program(const std::filesystem::path& path, const LoadProgramOptions& options) {
  const ErrorScope scope("load");
  const io::Value file = load(path);
  try {
    return program::program_from(file, path.string(), options.device);
  } catch (const DeviceError& error) {
    throw DeviceError(std::string(error.what()) +
                      " Choose the program's device with map_location, or in C++ with device.");
  }
}

}  // namespace sievegrad
