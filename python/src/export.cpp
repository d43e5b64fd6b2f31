#include <pybind11/stl/filesystem.h>
#include <sievegrad/core/detail/fail.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

py::list spec_fields(const std::vector<TensorSpec>& specs) {
  py::list all;
  for (const TensorSpec& spec : specs) {
    py::list shape;
    for (Int d = 0; d < spec.shape.size(); ++d) {
      shape.append(spec.shape[d] < 0 ? py::cast(spec.symbols[d]) : py::cast(spec.shape[d]));
    }
    all.append(py::make_tuple(spec.name, static_cast<int>(spec.role), spec.type, spec.dtype,
                              spec.device, spec.layout, py::tuple(shape), spec.is_masked,
                              spec.batch_dim, spec.dense_dim, spec.blocksize, spec.index_dtype));
  }
  return all;
}

/// The program's members, by name.
py::dict members_of(const ExportedProgram& program) {
  const auto writer = [&](std::string (*write)(const ExportedProgram&)) {
    return py::cpp_function([program, write] { return write(program); });
  };
  const GraphSignature signature = program.graph_signature();
  py::dict members;
  members["run"] = py::cpp_function([program](const Tensors& arguments) {
    const Unlocked unlocked;
    return program(arguments);
  });
  members["text"] = writer(to_string);
  members["dot"] = writer([](const ExportedProgram& held) { return held.to_dot(); });
  members["mlir"] = writer([](const ExportedProgram& held) { return held.to_mlir(); });
  members["inputs"] = spec_fields(signature.input_specs);
  members["outputs"] = spec_fields(signature.output_specs);
  members["captured"] = program.captured();
  members["structure"] = program.call_structure();
  members["save"] =
      py::cpp_function([program](const std::filesystem::path& path, const std::string& structure) {
        const Unlocked unlocked;
        save_program(program.with_call_structure(structure), path);
      });
  return members;
}

py::object export_function(const py::function& function, const Tensors& arguments,
                           const std::vector<std::string>& names,
                           const std::vector<DynamicDim>& dynamic,
                           const nn::NamedTensors& parameters, const nn::NamedTensors& buffers,
                           const py::function& locate) {
  const auto locate_in_python = [&] {
    const Relocked locked;
    return locate().cast<std::string>();
  };
  return members_of(export_program([&](const Tensors& in) { return function(in).cast<Tensors>(); },
                                   arguments,
                                   {names, dynamic, parameters, buffers, locate_in_python}));
}

py::object load_members(const std::filesystem::path& path, std::optional<Device> device) {
  return members_of([&] {
    const Unlocked unlocked;
    return load_program(path, {device});
  }());
}

detail::Tracer& current_tracer() {
  detail::Tracer* tracer = detail::active_tracer();
  if (tracer == nullptr) detail::fail<ExportError>("no export is running on this thread.");
  return *tracer;
}

}  // namespace

void bind_export(Binder& b) {
  b.internal("_export", export_function);
  b.internal("_load_program", load_members);
  b.internal("_is_stand_in", [](Int code) {
    const detail::Tracer* tracer = detail::active_tracer();
    return tracer != nullptr && tracer->is_stand_in(code);
  });
  b.internal("_read_size", [](Int code) { return current_tracer().read(code); });
  b.internal("_combine_sizes", [](Int left, const std::string& op, Int right) {
    return Count{current_tracer().combine(op.at(0), left, right)};
  });
  b.internal("_compare_sizes", [](Int left, const std::string& relation, Int right) {
    return current_tracer().compare(left, relation, right);
  });
}

}  // namespace sievegrad::python
