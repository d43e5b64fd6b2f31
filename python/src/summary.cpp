#include <sievegrad/nn/detail/summary.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

py::tuple layer_fields(const LayerSummary& layer) {
  return py::make_tuple(layer.name, layer.parameters, layer.dense_parameters, layer.bytes,
                        layer.dense_bytes, layer.flops, layer.dense_flops);
}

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
  py::list rows;
  for (const LayerSummary& layer : summary.layers) rows.append(layer_fields(layer));
  return py::make_tuple(rows, layer_fields(summary.total), detail::summary_table(summary, outputs));
}

}  // namespace

void bind_summary(Binder& b) { b.internal("_summarise", summarise_module); }

}  // namespace sievegrad::python
