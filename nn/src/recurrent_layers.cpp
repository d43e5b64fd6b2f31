#include <sievegrad/core/detail/fail.h>
#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/shaping.h>

#include "parametrized.h"

namespace sievegrad {

using namespace detail;

namespace {

constexpr std::size_t tensors_per_cell = 4;

std::string_view name_for(Int gates) { return gates == 3 ? "GRU" : "LSTM"; }

nn::CellParameters cell_in(const Tensors& parameters, std::size_t number) {
  const auto own = std::span(parameters).subspan(number * tensors_per_cell);
  return {own[0], own[1], own[2], own[3]};
}

}  // namespace

nn::NamedTensors detail::recurrent_parameters(const RecurrentStack& stack, Int input_size,
                                              Int hidden_size, const WeightOptions& options) {
  const ErrorScope scope(name_for(stack.gates));
  check_fraction("dropout", stack.dropout);
  if (std::min(stack.num_layers, hidden_size) < 1) {
    fail<ValueError>("num_layers is {} and hidden_size {}, but both must be at least 1.",
                     stack.num_layers, hidden_size);
  }
  const Int directions = stack.bidirectional ? 2 : 1;
  nn::NamedTensors all;
  for (Int layer = 0; layer < stack.num_layers; ++layer) {
    const Int width = layer == 0 ? input_size : directions * hidden_size;
    for (Int direction = 0; direction < directions; ++direction) {
      for (const auto& [name, tensor] : cell_parameters(stack.gates, width, hidden_size, options)) {
        all.emplace_back(fmt::format("{}_l{}{}", name, layer, direction == 0 ? "" : "_reverse"),
                         tensor);
      }
    }
  }
  return all;
}

void detail::reset_recurrent(const Tensors& parameters) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].defined())
      reset_cell({parameters[i]}, cell_in(parameters, i / tensors_per_cell).weight_hh);
  }
}

nn::LSTMResult detail::recurrent_layers(const Tensor& input, const nn::LSTMState& state,
                                        const Tensors& parameters, const RecurrentStack& stack,
                                        bool training) {
  const ErrorScope scope(name_for(stack.gates));
  const Int directions = stack.bidirectional ? 2 : 1;
  const Int cells = stack.num_layers * directions;
  if (std::cmp_not_equal(parameters.size(), cells * tensors_per_cell)) {
    fail<ValueError>("has {} parameters, which do not suit {} layers.", parameters.size(),
                     stack.num_layers);
  }
  if (input.dim() != 2 && input.dim() != 3) {
    fail<ShapeError>("takes {}, with or without the batch, but received {}.",
                     stack.batch_first ? "[batch, length, width]" : "[length, batch, width]",
                     input.shape());
  }
  const bool has_batch = input.dim() == 3;
  for (const Tensor& given : {state.hidden, state.cell}) {
    if (given.defined() && (given.dim() != input.dim() || given.size(0) != cells)) {
      fail<ShapeError>("a state has shape {}, not [{}, {}hidden_size].", given.shape(), cells,
                       has_batch ? "batch, " : "");
    }
  }
  const auto with_batch = [&](const Tensor& x) {
    return has_batch || !x.defined() ? x : unsqueeze(x, 1);
  };
  const auto as_given = [&](const Tensor& x) { return has_batch ? x : select(x, 1, 0); };
  Tensor x = with_batch(input);
  Tensors hiddens, memories;
  for (Int layer = 0; layer < stack.num_layers; ++layer) {
    if (layer > 0) x = dropout(x, stack.dropout, training);
    Tensors outputs;
    for (Int cell = layer * directions; cell < (layer + 1) * directions; ++cell) {
      const auto own = [&](const Tensor& all) {
        return all.defined() ? select(with_batch(all), 0, cell) : all;
      };
      const nn::SequenceOptions options{has_batch && stack.batch_first, !outputs.empty()};
      nn::LSTMResult result;
      if (stack.gates == 3) {
        const auto [output, hidden] =
            nn::gru(x, own(state.hidden), cell_in(parameters, cell), options);
        result = {output, hidden};
      } else {
        result =
            nn::lstm(x, {own(state.hidden), own(state.cell)}, cell_in(parameters, cell), options);
        memories.push_back(result.cell);
      }
      outputs.push_back(result.output);
      hiddens.push_back(result.hidden);
    }
    x = stack.bidirectional ? cat(outputs, 2) : outputs[0];
  }
  return {as_given(x), as_given(sievegrad::stack(hiddens)),
          memories.empty() ? Tensor() : as_given(sievegrad::stack(memories))};
}

nn::Recurrence::Recurrence(Int gates, Int input_size, Int hidden_size,
                           const RecurrentOptions& options)
    : gates_(gates), options_(options) {
  const NamedTensors named = recurrent_parameters(
      {gates, options.num_layers, options.batch_first, options.dropout, options.bidirectional},
      input_size, hidden_size, {options.bias, options.sparsity, options.dtype, options.device});
  register_parameters(named);
  for (const auto& [name, tensor] : named) tensor_names_.push_back(name);
  reset_parameters();
}

Tensors nn::Recurrence::cell_tensors() const {
  Tensors tensors;
  for (const std::string& name : tensor_names_) tensors.push_back(own_tensor(name));
  return tensors;
}

void nn::Recurrence::reset_parameters() {
  check_resettable(*this);
  reset_recurrent(cell_tensors());
}

Tensors nn::Recurrence::prunable_weights() const {
  Tensors weights = cell_tensors();
  std::erase_if(weights, [](const Tensor& x) { return !x.defined() || x.dim() != 2; });
  return weights;
}

nn::LSTMResult nn::Recurrence::run(const Tensor& input, const LSTMState& state) const {
  const PerRankRandomGuard per_rank;
  return recurrent_layers(
      input, state, cell_tensors(),
      {gates_, options_.num_layers, options_.batch_first, options_.dropout, options_.bidirectional},
      is_training());
}

nn::GRUResult nn::GRU::operator()(const Tensor& input, const Tensor& hidden) const {
  const Tensors out = call_with_hooks({input, hidden}, [&](const Tensors& in) {
    const GRUResult result = forward(in[0], in[1]);
    return Tensors{result.output, result.hidden};
  });
  return {out[0], out[1]};
}

nn::LSTMResult nn::LSTM::operator()(const Tensor& input, const LSTMState& state) const {
  const Tensors out = call_with_hooks({input, state.hidden, state.cell}, [&](const Tensors& in) {
    const auto [output, hidden, cell] = forward(in[0], {in[1], in[2]});
    return Tensors{output, hidden, cell};
  });
  return {out[0], out[1], out[2]};
}

}  // namespace sievegrad
