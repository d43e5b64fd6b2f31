#pragma once

// Recurrent networks, with PyTorch's gates in PyTorch's order. A cell takes one step, with an input
// of [batch, in] or [in]. A state that is undefined starts as zeros, as do its absent entries. An
// absent step leaves the state as it was.

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/dtypes.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

/// The parameters of a cell. The weights are [gates x hidden, in] and [gates x hidden, hidden], in
/// any layout. The biases may be undefined.
struct CellParameters {
  Tensor weight_ih;
  Tensor weight_hh;
  Tensor bias_ih{};
  Tensor bias_hh{};
};

/// One step of a GRU:
/// h' = (1 - z) tanh(W x + r U h) + z h, where r and z are sigmoids of their own W x + U h.
Tensor gru_cell(const Tensor& input, const Tensor& hidden, const CellParameters& parameters);

/// The two states of an LSTM.
struct LSTMState {
  Tensor hidden{};
  Tensor cell{};
};

/// One step of an LSTM:
/// c' = f c + i g and h' = o tanh(c'), where i, f and o are sigmoids of W x + U h, and g a tanh.
LSTMState lstm_cell(const Tensor& input, const LSTMState& state, const CellParameters& parameters);

/// The options of `gru` and `lstm`.
struct SequenceOptions {
  /// Sequences are [batch, length, width], and not [length, batch, width].
  bool batch_first = false;
  /// Takes the steps from the last to the first.
  bool reverse = false;
};

/// The result of `gru` and `GRU`.
struct GRUResult {
  Tensor output;  ///< The hidden state after each step. It is absent where the step is.
  Tensor hidden;  ///< After the last step.
};

/// The result of `lstm` and `LSTM`: the hidden state after each step, and the two last states.
struct LSTMResult {
  Tensor output{};
  Tensor hidden{};
  Tensor cell{};
};

/// Runs a cell over a batch of sequences, from a state of [batch, hidden].
GRUResult gru(const Tensor& input, const Tensor& hidden, const CellParameters& parameters,
              const SequenceOptions& options = {});
LSTMResult lstm(const Tensor& input, const LSTMState& state, const CellParameters& parameters,
                const SequenceOptions& options = {});

/// The options of `GRUCell` and `LSTMCell`.
struct CellOptions {
  bool bias = true;
  /// The sparsity of both weights, which are then CSR. If unset, they are strided.
  std::optional<double> sparsity{};
  DType dtype = get_default_dtype();
  Device device{};
};

/// The base of `GRUCell` and `LSTMCell`. Parameters start uniform within 1 / sqrt(n), where n is
/// the mean count of entries that a row of `weight_hh` stores.
class RecurrentCell : public Module {
 public:
  /// Draws the values afresh, on the same patterns.
  void reset_parameters();
  Tensors prunable_weights() const override;
  /// The parameters, as `gru_cell` and `lstm_cell` take them.
  CellParameters gates() const;

 private:
  friend class GRUCell;
  friend class LSTMCell;
  RecurrentCell(std::int64_t gates, std::int64_t input_size, std::int64_t hidden_size,
                const CellOptions& options);
};

/// `gru_cell` with parameters of its own.
class GRUCell : public RecurrentCell {
 public:
  GRUCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : RecurrentCell(3, input_size, hidden_size, options) {}
  /// The next state, from `hidden` or from zeros.
  Tensor forward(const Tensor& input) override { return forward(input, {}); }
  Tensor forward(const Tensor& input, const Tensor& hidden) const {
    return gru_cell(input, hidden, gates());
  }
  using Module::operator();
  /// Calls `forward`, with the hooks.
  Tensor operator()(const Tensor& input, const Tensor& hidden) const;
};

/// `lstm_cell` with parameters of its own.
class LSTMCell : public RecurrentCell {
 public:
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : RecurrentCell(4, input_size, hidden_size, options) {}
  /// The hidden state after a first step.
  Tensor forward(const Tensor& input) override { return forward(input, {}).hidden; }
  /// The next states.
  LSTMState forward(const Tensor& input, const LSTMState& state) const {
    return lstm_cell(input, state, gates());
  }
  using Module::operator();
  /// Hooks see the inputs {input, hidden, cell}, and the outputs {hidden, cell}.
  LSTMState operator()(const Tensor& input, const LSTMState& state) const;
};

/// The options of `GRU` and `LSTM`.
struct RecurrentOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  /// The dropout on the outputs of each layer but the last.
  double dropout = 0;
  /// Each layer also takes the steps in reverse, and joins the two outputs.
  bool bidirectional = false;
  /// The sparsity of every weight, which is then CSR. If unset, they are strided.
  std::optional<double> sparsity{};
  DType dtype = get_default_dtype();
  Device device{};
};

/// Layers of cells, whose parameters have PyTorch's names and start as a cell's do. States are
/// [layers x directions, batch, hidden]. The batch may be left out, of the input and the states.
class Recurrence : public Module {
 public:
  /// The output, from a state of zeros.
  Tensor forward(const Tensor& input) override { return run(input, {}).output; }
  /// Draws the values afresh, on the same patterns.
  void reset_parameters();
  Tensors prunable_weights() const override;

 private:
  friend class GRU;
  friend class LSTM;
  Recurrence(std::int64_t gates, std::int64_t input_size, std::int64_t hidden_size,
             const RecurrentOptions& options);
  LSTMResult run(const Tensor& input, const LSTMState& state) const;
  Tensors cell_tensors() const;

  std::int64_t gates_;
  RecurrentOptions options_;
  std::vector<std::string> tensor_names_;
};

/// Layers of `gru`.
class GRU : public Recurrence {
 public:
  GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrence(3, input_size, hidden_size, options) {}
  using Recurrence::forward;
  /// Runs all layers from the state `hidden`.
  GRUResult forward(const Tensor& input, const Tensor& hidden) const {
    const LSTMResult result = run(input, {hidden});
    return {result.output, result.hidden};
  }
  using Module::operator();
  /// Calls `forward`, with the hooks.
  GRUResult operator()(const Tensor& input, const Tensor& hidden) const;
};

/// Layers of `lstm`.
class LSTM : public Recurrence {
 public:
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrence(4, input_size, hidden_size, options) {}
  using Recurrence::forward;
  /// Runs all layers from `state`.
  LSTMResult forward(const Tensor& input, const LSTMState& state) const {
    return run(input, state);
  }
  using Module::operator();
  /// Hooks see the inputs {input, hidden, cell}, and the outputs {output, hidden, cell}.
  LSTMResult operator()(const Tensor& input, const LSTMState& state) const;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
