// The stateless functions under the classes of `nn`.

#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/detail/loading.h>
#include <sievegrad/nn/detail/summary.h>
#include <sievegrad/nn/detail/weight_norm.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

/// A call of a Python submodule, which the caller keeps alive.
auto submodule_call(py::handle callable) {
  return [callable](const py::object& x) {
    const ParkAtExit parking;
    PyObject* result = PyObject_CallOneArg(callable.ptr(), x.ptr());
    if (result == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  };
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
  return py::make_tuple(summary.layers, summary.total, detail::summary_table(summary, outputs));
}

}  // namespace

void bind_layers(Binder& b) {
  using namespace detail;
  b.internal("_linear_parameters", linear_parameters, releases_gil);
  b.internal("_convolution_parameters", convolution_parameters, releases_gil);
  b.internal("_cell_parameters", cell_parameters, releases_gil);
  b.internal("_recurrent_parameters", recurrent_parameters, releases_gil);
  b.internal("_attention_parameters", attention_parameters, releases_gil);
  b.internal("_embedding_parameters", embedding_parameters, releases_gil);
  b.internal("_norm_parameters", norm_parameters, releases_gil);
  b.internal("_running_statistics", running_statistics, releases_gil);
  b.internal("_reset_affine",
             unlocking(+[](X weight, MaybeTensor bias) { reset_affine(weight, bias); }));
  b.internal("_reset_cell", unlocking(reset_cell));
  b.internal("_reset_recurrent", unlocking(+[](const MaybeTensors& parameters) {
               reset_recurrent({parameters.begin(), parameters.end()});
             }));
  b.internal("_reset_attention", unlocking(+[](const Tensors& weights, MaybeTensor bias) {
               reset_attention(weights, bias);
             }));
  b.internal("_reset_norm", unlocking(reset_norm));
  b.internal("_check_linear", unlocking(+[](X weight, MaybeTensor bias, bool must_be_sparse) {
               check_linear(weight, bias, must_be_sparse);
             }));
  b.internal("_check_table", check_table);
  b.internal("_check_dropout", check_dropout);
  b.internal("_check_groups", check_groups);
  b.internal("_check_loadable", unlocking(+[](const std::string& name, X given, X own) {
               const ErrorScope scope("load_state_dict");
               check_loadable(name, given, own);
             }));
  b.internal("_hold_the_same", unlocking(hold_the_same));

  b.internal("_fuse_linear_layers",
             unlocking(+[](X input, const std::vector<std::pair<Tensor, TensorOrNone>>& given) {
               std::vector<AffineTensors> layers;
               layers.reserve(given.size());
               for (const auto& [weight, bias] : given) layers.push_back({weight, bias});
               return fuse_linear_layers(input, layers);
             }));
  b.internal("_batch_norm_layer",
             unlocking(+[](X input, Int sides, MaybeTensor weight, MaybeTensor bias,
                           MaybeTensor mean, MaybeTensor variance, MaybeTensor batches, double eps,
                           std::optional<double> momentum, bool tracks, bool training) {
               return detail::batch_norm_layer(
                   input, sides, {weight, bias, mean, variance, batches},
                   {.eps = eps, .momentum = momentum, .track_running_stats = tracks}, training);
             }));
  b.internal("_recurrent_layers", unlocking(+[](X input, MaybeTensor hidden, MaybeTensor cell,
                                                const MaybeTensors& parameters,
                                                const RecurrentStack& stack, bool training) {
               return recurrent_layers(input, {hidden, cell},
                                       {parameters.begin(), parameters.end()}, stack, training);
             }));
  b.internal("_encoder_layer", [](const py::object& input, py::handle self_attn, py::handle linear1,
                                  py::handle activation, py::handle linear2, py::handle norm1,
                                  py::handle norm2, py::handle dropout, bool norm_first) {
    return detail::encoder_layer<py::object>(
        input,
        {submodule_call(self_attn), submodule_call(linear1), submodule_call(activation),
         submodule_call(linear2), submodule_call(norm1), submodule_call(norm2),
         submodule_call(dropout)},
        norm_first);
  });
  b.internal("_weight_of_length", unlocking(weight_of_length));
  b.internal("_initial_lengths", unlocking(initial_lengths));
  b.internal("_summarise", summarise_module);
}

}  // namespace sievegrad::python
