#include <sievegrad/nn/detail/summary.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

/// The fields of each layer and of the total, and the table. `forward` gives its output column.
py::object summarise_module(const std::vector<std::string>& layers,
                            const nn::NamedTensors& parameters, const nn::NamedTensors& buffers,
                            const py::function& forward, const py::function& running_layer) {
  std::map<std::string, std::string> outputs;
  const Summary summary = detail::summarise({layers, parameters, buffers,
                                             [&] { outputs = forward().cast<decltype(outputs)>(); },
                                             [&] {
                                               const Relocked locked;
                                               return running_layer().cast<std::string>();
                                             }});
  return py::make_tuple(summary.layers, summary.total, detail::summary_table(summary, outputs));
}

}  // namespace

void bind_summary(Binder& b) { b.internal("_summarise", summarise_module); }

}  // namespace sievegrad::python
