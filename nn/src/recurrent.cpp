#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/recurrent.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/pieces.h>

namespace sievegrad::nn {

using namespace detail;

namespace {

/// The given state, checked, or zeros.
Tensor state_for(const Tensor& input, const Tensor& given, const CellParameters& parameters,
                 Int gates) {
  const Tensor& own = parameters.weight_hh;
  if (own.dim() != 2 || own.size(0) != gates * own.size(1) ||
      parameters.weight_ih.size(0) != own.size(0)) {
    fail<ShapeError>("weights of {} and {} do not hold {} gates.", parameters.weight_ih.shape(),
                     own.shape(), gates);
  }
  const Shape shape =
      joined(part_of(input.shape(), 0, std::max<Int>(input.dim() - 1, 0)), own.size(1));
  if (!given.defined()) return zeros(shape, {input.dtype(), input.device()});
  if (given.shape() != shape) {
    fail<ShapeError>("an input of {} needs a state of {}, not {}.", input.shape(), shape,
                     given.shape());
  }
  return given;
}

Tensors gates_of(const Tensor& x, Int gates) {
  return split_with_sizes(x, std::vector<Int>(gates, x.size(-1) / gates), -1);
}

Prediction cell_shape(ShapeQuery& query) {
  return known(query.shape(), 0, 1) + known(query.traced.shape, query.rank() - 1);
}

/// Autocast lowers the weights and biases alone, since a half state would lose small updates.
bool is_cell_parameter(std::span<const Value> arguments, std::size_t position) {
  return position + field_count<CellParameters>() >= arguments.size();
}

/// `linear`, where a float32 `x` may meet half parameters, and then gives a float32 result.
Tensor projected_gates(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (x.dtype() != float32 || !is_half(weight.dtype())) return linear(x, weight, bias);
  return linear(x.to(weight.dtype()), weight, bias).to(float32);
}

}  // namespace

const Operation gru_cell_op(
    gru_cell, "gru_cell(input, hidden?, weight_ih, weight_hh, bias_ih=None, bias_hh=None)",
    "A GRU's next state.", cell_shape, Precision::Lowered, is_cell_parameter, in::Functional);
Tensor gru_cell(const Tensor& input, const Tensor& hidden, const CellParameters& parameters) {
  return gru_cell_op.call(input, hidden, parameters, [&] {
    const Tensor h = state_for(input, hidden, parameters, 3);
    const Tensors given =
        gates_of(projected_gates(input, parameters.weight_ih, parameters.bias_ih).to_dense(), 3);
    const Tensors kept = gates_of(projected_gates(h, parameters.weight_hh, parameters.bias_hh), 3);
    const Tensor candidate = tanh(given[2] + sigmoid(given[0] + kept[0]) * kept[2]);
    return candidate + sigmoid(given[1] + kept[1]) * (h - candidate);
  });
}

const Operation lstm_cell_op(
    lstm_cell, "lstm_cell(input, hidden?, cell?, weight_ih, weight_hh, bias_ih=None, bias_hh=None)",
    "An LSTM's next hidden and cell states.", cell_shape, Precision::Lowered, is_cell_parameter,
    in::Functional);
LSTMState lstm_cell(const Tensor& input, const LSTMState& state, const CellParameters& parameters) {
  return lstm_cell_op.call(input, state, parameters, [&]() -> LSTMState {
    const Tensor h = state_for(input, state.hidden, parameters, 4);
    const Tensors gates =
        gates_of(projected_gates(input, parameters.weight_ih, parameters.bias_ih) +
                     projected_gates(h, parameters.weight_hh, parameters.bias_hh),
                 4);
    const Tensor cell = sigmoid(gates[1]) * state_for(input, state.cell, parameters, 4) +
                        sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(cell), cell};
  });
}

RecurrentCell::RecurrentCell(std::int64_t gates, std::int64_t input_size, std::int64_t hidden_size,
                             const CellOptions& options) {
  register_parameters(
      cell_parameters(gates, input_size, hidden_size,
                      {options.bias, options.sparsity, options.dtype, options.device}));
  gates_ = {own_tensor("weight_ih"), own_tensor("weight_hh"), own_tensor("bias_ih"),
            own_tensor("bias_hh")};
  reset_parameters();
}

void RecurrentCell::reset_parameters() { reset_cell(parameters(), gates_.weight_hh); }

}  // namespace sievegrad::nn
