#pragma once

// One step of a recurrent network, with PyTorch's gates in PyTorch's order. The input is [batch,
// in] or [in]. A state that is undefined starts as zeros.

#include <sievegrad/nn/module.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

/// The weights are [gates x hidden, in] and [gates x hidden, hidden], in any layout.
struct CellParameters {
  Tensor weight_ih;
  Tensor weight_hh;
  Tensor bias_ih{};
  Tensor bias_hh{};
};

/// h' = (1 - z) tanh(W x + r U h) + z h, where r and z are sigmoids of their own W x + U h.
Tensor gru_cell(const Tensor& input, const Tensor& hidden, const CellParameters& parameters);

struct LSTMState {
  Tensor hidden{};
  Tensor cell{};
};

/// c' = f c + i g and h' = o tanh(c'), where i, f and o are sigmoids of W x + U h, and g a tanh.
LSTMState lstm_cell(const Tensor& input, const LSTMState& state, const CellParameters& parameters);

struct CellOptions {
  bool bias = true;
  /// Of both weights, which are then CSR. Unset: strided.
  std::optional<double> sparsity{};
  DType dtype = float32;
  Device device{};
};

/// Parameters start uniform within 1 / sqrt(the mean count that a row of `weight_hh` stores).
class RecurrentCell : public Module {
 public:
  /// Draws the values afresh, on the same patterns.
  void reset_parameters();
  Tensors prunable_weights() const override { return {gates_.weight_ih, gates_.weight_hh}; }
  const CellParameters& gates() const { return gates_; }

 private:
  friend class GRUCell;
  friend class LSTMCell;
  RecurrentCell(std::int64_t gates, std::int64_t input_size, std::int64_t hidden_size,
                const CellOptions& options);

  CellParameters gates_;
};

/// `gru_cell` with parameters of its own.
class GRUCell : public RecurrentCell {
 public:
  GRUCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : RecurrentCell(3, input_size, hidden_size, options) {}
  Tensor forward(const Tensor& input) override { return forward(input, {}); }
  Tensor forward(const Tensor& input, const Tensor& hidden) const {
    return gru_cell(input, hidden, gates());
  }
};

/// `lstm_cell` with parameters of its own.
class LSTMCell : public RecurrentCell {
 public:
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : RecurrentCell(4, input_size, hidden_size, options) {}
  /// The hidden state after a first step.
  Tensor forward(const Tensor& input) override { return forward(input, {}).hidden; }
  LSTMState forward(const Tensor& input, const LSTMState& state) const {
    return lstm_cell(input, state, gates());
  }
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
