#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/recurrent.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>

#include "step_order.h"

#include "parametrized.h"

namespace sievegrad::nn {

using namespace detail;

namespace {

/// The given state for a `batch` of inputs, checked, or zeros.
Tensor state_for(const Tensor& input, const Shape& batch, const Tensor& given,
                 const CellParameters& parameters, Int gates) {
  const Tensor& own = parameters.weight_hh;
  if (own.dim() != 2 || own.size(0) != gates * own.size(1) ||
      parameters.weight_ih.size(0) != own.size(0)) {
    fail<ShapeError>("weights of {} and {} do not hold {} gates.", parameters.weight_ih.shape(),
                     own.shape(), gates);
  }
  const Shape shape = joined(batch, own.size(1));
  if (!given.defined()) return zeros(shape, {input.dtype(), input.device()});
  if (given.shape() != shape) {
    fail<ShapeError>("an input of {} needs a state of {}, not {}.", input.shape(), shape,
                     given.shape());
  }
  return zero_filled(given);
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

/// The same for the operations on sequences, whose options follow the parameters.
bool is_sequence_parameter(std::span<const Value> arguments, std::size_t position) {
  return is_cell_parameter(arguments, position + field_count<SequenceOptions>());
}

Prediction sequence_shape(ShapeQuery& query) {
  const Prediction width = known(query.traced.shape, query.traced.rank() - 1);
  if (query.result == 0) return known(query.shape(), 0, 1) + width;
  return Prediction{query.shape()[query.step.number("batch_first") != 0 ? 0 : 1]} + width;
}

// A step of each kind, from the input's share of the gates. A GRU's state has no cell.
constexpr Int gru_gates = 3;
constexpr Int lstm_gates = 4;

LSTMState gru_step(const Tensor& projected, const LSTMState& state,
                   const CellParameters& parameters) {
  const Tensor& h = state.hidden;
  const Tensors given = gates_of(projected.to_dense(), gru_gates);
  const Tensors kept =
      gates_of(projected_gates(h, parameters.weight_hh, parameters.bias_hh), gru_gates);
  const Tensor candidate = tanh(given[2] + sigmoid(given[0] + kept[0]) * kept[2]);
  return {candidate + sigmoid(given[1] + kept[1]) * (h - candidate)};
}

LSTMState lstm_step(const Tensor& projected, const LSTMState& state,
                    const CellParameters& parameters) {
  const Tensors gates =
      gates_of(projected + projected_gates(state.hidden, parameters.weight_hh, parameters.bias_hh),
               lstm_gates);
  const Tensor cell = sigmoid(gates[1]) * state.cell + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

/// A cell of either kind.
struct Cell {
  Int gates;
  const CellParameters& parameters;

  /// The state whose tensors are `function` of those of `states`.
  template <class Function, class... States>
  LSTMState each(const Function& function, const States&... states) const {
    return {function(states.hidden...), gates == lstm_gates ? function(states.cell...) : Tensor()};
  }

  LSTMState first_state(const Tensor& input, const Shape& batch, const LSTMState& given) const {
    return each([&](const Tensor& x) { return state_for(input, batch, x, parameters, gates); },
                given);
  }
  Tensor projected(const Tensor& input) const {
    return projected_gates(input, parameters.weight_ih, parameters.bias_ih);
  }
  LSTMState step(const Tensor& projection, const LSTMState& state) const {
    return (gates == gru_gates ? gru_step : lstm_step)(projection, state, parameters);
  }

  LSTMState next_state(const Tensor& input, const LSTMState& given) const {
    const Shape batch = part_of(input.shape(), 0, std::max<Int>(input.dim() - 1, 0));
    const LSTMState state = first_state(input, batch, given);
    if (!input.is_masked() || input.dim() == 0) return step(projected(input), state);
    const Int items = checked_numel(batch);
    const Array is_present = values_of(count(input, -1, true).to_dense() > 0);
    const IndexMap present(compute::nonzero(is_present), items, IndexMap::Sources::Distinct);
    const auto picked = [&](const Tensor& x) {
      return index_select(reshape(x, {items, x.size(-1)}), 0, wrap(present.sources()));
    };
    const auto merged = [&](const Tensor& next, const Tensor& old) {
      const Array spread = prim::reshape(prim::segment_sum(filled(next), present), old.shape());
      return where(wrap(is_present), wrap(spread), old.to_dense());
    };
    return each(merged, step(projected(picked(zero_filled(input))), each(picked, state)), state);
  }

  LSTMResult run(const Tensor& input, const LSTMState& given,
                 const SequenceOptions& options) const {
    require_strided_layout(input);
    if (input.dim() != 3) {
      fail<ShapeError>("takes {}, but received {}.",
                       options.batch_first ? "[batch, length, width]" : "[length, batch, width]",
                       input.shape());
    }
    const StepOrder order(input, options.batch_first, options.reverse);
    LSTMState state = first_state(input, input.size(options.batch_first ? 0 : 1), given);
    state = each([&](const Tensor& x) { return order.sorted(x); }, state);
    const auto rows = [&](Int start, Int count) {
      return each([&](const Tensor& x) { return narrow(x, 0, start, count); }, state);
    };
    const Tensor projections = projected(order.steps_of(input));
    Tensors outputs{rows(0, 0).hidden};
    std::vector<LSTMState> ended;  // The sequences that end first are the last rows.
    Int start = 0;
    for (const Int count : order.counts()) {
      if (const Int rest = state.hidden.size(0) - count; rest > 0) {
        ended.push_back(rows(count, rest));
        state = rows(0, count);
      }
      state = each(zero_filled, step(narrow(projections, 0, start, count), state));
      outputs.push_back(state.hidden);
      start += count;
    }
    ended.push_back(state);
    const auto last = [&](Tensor LSTMState::*member) {
      Tensors parts;
      for (auto part = ended.rbegin(); part != ended.rend(); ++part)
        parts.push_back((*part).*member);
      return parts[0].defined() ? order.unsorted(cat(parts)) : Tensor();
    };
    return {order.sequences_of(cat(outputs)), last(&LSTMState::hidden), last(&LSTMState::cell)};
  }
};

}  // namespace

constexpr const char* gru_cell_doc =
    R"doc(Takes one step of a GRU, with PyTorch's gates in PyTorch's order.

Args:
    input: [batch, in] or [in]. Where a row is wholly absent, the state stays as it was.
    hidden: The state, [batch, width] or [width]. None means zeros.
    weight_ih: The input's weights, [3 * width, in], in any layout.
    weight_hh: The state's weights, [3 * width, width], in any layout.
    bias_ih: The input's bias, [3 * width], or None.
    bias_hh: The state's bias, [3 * width], or None.

Returns:
    The next state.

Example:
    >>> weights = sg.randn(3 * 4, 5), sg.randn(3 * 4, 4)
    >>> sg.nn.functional.gru_cell(sg.randn(2, 5), None, *weights).shape
    (2, 4))doc";
const Operation gru_cell_op(
    gru_cell, "gru_cell(input, hidden?, weight_ih, weight_hh, bias_ih=None, bias_hh=None)",
    gru_cell_doc, cell_shape, Precision::Lowered, is_cell_parameter, in::Functional);
Tensor gru_cell(const Tensor& input, const Tensor& hidden, const CellParameters& parameters) {
  return gru_cell_op.call(input, hidden, parameters, [&] {
    return Cell{gru_gates, parameters}.next_state(input, {hidden}).hidden;
  });
}

constexpr const char* lstm_cell_doc =
    R"doc(Takes one step of an LSTM, with PyTorch's gates in PyTorch's order.

Args:
    input: [batch, in] or [in]. Where a row is wholly absent, the states stay as they were.
    hidden: The hidden state, [batch, width] or [width]. None means zeros.
    cell: The cell state, in the same shape. None means zeros.
    weight_ih: The input's weights, [4 * width, in], in any layout.
    weight_hh: The state's weights, [4 * width, width], in any layout.
    bias_ih: The input's bias, [4 * width], or None.
    bias_hh: The state's bias, [4 * width], or None.

Returns:
    The next states, as (hidden, cell).

Example:
    >>> weights = sg.randn(4 * 3, 5), sg.randn(4 * 3, 3)
    >>> hidden, cell = sg.nn.functional.lstm_cell(sg.randn(2, 5), None, None, *weights)
    >>> hidden.shape, cell.shape
    ((2, 3), (2, 3)))doc";
const Operation lstm_cell_op(
    lstm_cell, "lstm_cell(input, hidden?, cell?, weight_ih, weight_hh, bias_ih=None, bias_hh=None)",
    lstm_cell_doc, cell_shape, Precision::Lowered, is_cell_parameter, in::Functional);
LSTMState lstm_cell(const Tensor& input, const LSTMState& state, const CellParameters& parameters) {
  return lstm_cell_op.call(input, state, parameters, [&] {
    return Cell{lstm_gates, parameters}.next_state(input, state);
  });
}

constexpr const char* gru_doc = R"doc(Runs one GRU layer over a batch, in one direction.

It repeats `gru_cell` along each sequence. `nn.GRU` stacks layers and directions.

Args:
    input: A strided tensor of [length, batch, in]. An absent step leaves the state as it
        was.
    hidden: The first state, [batch, width]. None means zeros.
    weight_ih: The input's weights, [3 * width, in], in any layout.
    weight_hh: The state's weights, [3 * width, width], in any layout.
    bias_ih: The input's bias, [3 * width], or None.
    bias_hh: The state's bias, [3 * width], or None.
    batch_first: The input and the output are [batch, length, ...].
    reverse: Takes the steps from the last to the first.

Returns:
    (output, hidden). The output holds the state after each step, as [length, batch, width],
    and is absent where the step is. `hidden` is the last state, as a plain tensor.

Example:
    >>> weights = sg.randn(3 * 4, 5), sg.randn(3 * 4, 4)
    >>> output, hidden = sg.nn.functional.gru(sg.randn(7, 2, 5), None, *weights)
    >>> output.shape, hidden.shape
    ((7, 2, 4), (2, 4)))doc";
const Operation gru_op(gru,
                       "gru(input, hidden?, weight_ih, weight_hh, bias_ih=None, bias_hh=None, *, "
                       "batch_first=False, reverse=False)",
                       gru_doc, sequence_shape, Precision::Lowered, is_sequence_parameter,
                       in::Functional);
GRUResult gru(const Tensor& input, const Tensor& hidden, const CellParameters& parameters,
              const SequenceOptions& options) {
  return gru_op.call(input, hidden, parameters, options, [&]() -> GRUResult {
    const LSTMResult result = Cell{gru_gates, parameters}.run(input, {hidden}, options);
    return {result.output, result.hidden};
  });
}

constexpr const char* lstm_doc = R"doc(Runs one LSTM layer over a batch, in one direction.

It repeats `lstm_cell` along each sequence. `nn.LSTM` stacks layers and directions.

Args:
    input: A strided tensor of [length, batch, in]. An absent step leaves the states as they
        were.
    hidden: The first hidden state, [batch, width]. None means zeros.
    cell: The first cell state, in the same shape. None means zeros.
    weight_ih: The input's weights, [4 * width, in], in any layout.
    weight_hh: The state's weights, [4 * width, width], in any layout.
    bias_ih: The input's bias, [4 * width], or None.
    bias_hh: The state's bias, [4 * width], or None.
    batch_first: The input and the output are [batch, length, ...].
    reverse: Takes the steps from the last to the first.

Returns:
    (output, hidden, cell). The output holds the hidden state after each step, as [length,
    batch, width], and is absent where the step is. The other two are the last states.

Example:
    >>> weights = sg.randn(4 * 3, 5), sg.randn(4 * 3, 3)
    >>> [y.shape for y in sg.nn.functional.lstm(sg.randn(7, 2, 5), None, None, *weights)]
    [(7, 2, 3), (2, 3), (2, 3)])doc";
const Operation lstm_op(lstm,
                        "lstm(input, hidden?, cell?, weight_ih, weight_hh, bias_ih=None, "
                        "bias_hh=None, *, batch_first=False, reverse=False)",
                        lstm_doc, sequence_shape, Precision::Lowered, is_sequence_parameter,
                        in::Functional);
LSTMResult lstm(const Tensor& input, const LSTMState& state, const CellParameters& parameters,
                const SequenceOptions& options) {
  return lstm_op.call(input, state, parameters, options, [&] {
    return Cell{lstm_gates, parameters}.run(input, state, options);
  });
}

RecurrentCell::RecurrentCell(std::int64_t gates, std::int64_t input_size, std::int64_t hidden_size,
                             const CellOptions& options) {
  register_parameters(
      cell_parameters(gates, input_size, hidden_size,
                      {options.bias, options.sparsity, options.dtype, options.device}));
  reset_parameters();
}

void RecurrentCell::reset_parameters() {
  check_resettable(*this);
  reset_cell(parameters(), own_tensor("weight_hh"));
}

Tensors RecurrentCell::prunable_weights() const {
  return {own_tensor("weight_ih"), own_tensor("weight_hh")};
}

CellParameters RecurrentCell::gates() const {
  return {own_tensor("weight_ih"), own_tensor("weight_hh"), own_tensor("bias_ih"),
          own_tensor("bias_hh")};
}

Tensor GRUCell::operator()(const Tensor& input, const Tensor& hidden) const {
  return call_with_hooks({input, hidden},
                         [&](const Tensors& in) { return Tensors{forward(in[0], in[1])}; })[0];
}

LSTMState LSTMCell::operator()(const Tensor& input, const LSTMState& state) const {
  const Tensors out = call_with_hooks({input, state.hidden, state.cell}, [&](const Tensors& in) {
    const auto [hidden, cell] = forward(in[0], {in[1], in[2]});
    return Tensors{hidden, cell};
  });
  return {out[0], out[1]};
}

}  // namespace sievegrad::nn
