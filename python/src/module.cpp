#include "bindings.h"

namespace sievegrad::python {
namespace {

template <class Kind>
bool raise_as(const Error& error, const char* name) {
  if constexpr (!std::is_same_v<Kind, Error>) {
    if (dynamic_cast<const Kind*>(&error) == nullptr) return false;
  }
  // A file's name in the message need not be UTF-8, and surrogates would fail when printed.
  const std::string text = error.what();
  const auto message = py::reinterpret_steal<py::object>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
  PyErr_SetObject(package_object("_errors", name).ptr(), message.ptr());
  return true;
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    raise_as<ShapeError>(error, "ShapeError") || raise_as<ValueError>(error, "ValueError") ||
        raise_as<IndexError>(error, "IndexError") || raise_as<DTypeError>(error, "DTypeError") ||
        raise_as<LayoutError>(error, "LayoutError") ||
        raise_as<DeviceError>(error, "DeviceError") ||
        raise_as<autograd::GradcheckError>(error, "GradcheckError") ||
        raise_as<linalg::LinAlgError>(error, "LinAlgError") ||
        raise_as<AutogradError>(error, "AutogradError") ||
        raise_as<ExportError>(error, "ExportError") ||
        raise_as<io::FileNotFoundError>(error, "FileNotFoundError") ||
        raise_as<IoError>(error, "IoError") ||
        raise_as<distributed::DistributedError>(error, "DistributedError") ||
        raise_as<OutOfMemoryError>(error, "OutOfMemoryError") || raise_as<Error>(error, "Error");
  }
}

}  // namespace
}  // namespace sievegrad::python

PYBIND11_MODULE(_core, module) {
  using namespace sievegrad::python;
  py::register_local_exception_translator(translate);
  watch_for_fork_and_exit();
  Binder binder{module, make_tensor_type()};
  module.attr("Tensor") = binder.tensor;
  binder.publish("Tensor");
  module.attr("__version__") = SIEVEGRAD_VERSION;
  for (const auto bind :
       {bind_tensor,      bind_creation, bind_elementwise, bind_reduction, bind_indexing,
        bind_sparse,      bind_linalg,   bind_network,     bind_autograd,  bind_derivatives,
        bind_gradcheck,   bind_training, bind_sparsity,    bind_numpy,     bind_dlpack,
        bind_foreign,     bind_listing,  bind_runtime,     bind_files,     bind_export,
        bind_distributed, bind_layers}) {
    bind(binder);
  }
  bind_operations(binder);
}
