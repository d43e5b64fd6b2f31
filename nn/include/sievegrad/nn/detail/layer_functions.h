#pragma once

// What the layers compute, as stateless functions under the classes of both languages. A class
// registers the tensors that these functions name, and keeps its settings. A tensor that a layer's
// options leave out is listed as undefined.

#include <sievegrad/nn/image_layers.h>
#include <sievegrad/nn/recurrent.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/sparse/detail/relu_chain.h>

#include <functional>

namespace sievegrad::detail {

struct WeightOptions {
  bool bias = true;
  /// Unset: the weights are strided. Else their pattern is uniformly random.
  std::optional<double> sparsity{};
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  /// Of a sparse weight. Unset: CSR for a matrix, else COO.
  std::optional<Layout> layout{};
  std::optional<Shape> blocksize{};
};

// These four leave the weights' values to a `reset_` function, which a subclass may replace.
nn::NamedTensors linear_parameters(std::int64_t in_features, std::int64_t out_features,
                                   const WeightOptions& options);
nn::NamedTensors convolution_parameters(std::int64_t sides, std::int64_t in_channels,
                                        std::int64_t out_channels, const Shape& kernel_size,
                                        std::int64_t groups, const WeightOptions& options);
nn::NamedTensors cell_parameters(std::int64_t gates, std::int64_t input_size,
                                 std::int64_t hidden_size, const WeightOptions& options);
/// Those of the input projection, which has three weights if keys or values have another width. The
/// output projection is a linear layer.
nn::NamedTensors attention_parameters(std::int64_t embed_dim, std::int64_t num_heads,
                                      std::int64_t kdim, std::int64_t vdim, double dropout,
                                      const WeightOptions& options);

/// Draws both uniformly within 1 / sqrt(fan-in), for a linear layer or a convolution.
void reset_affine(const Tensor& weight, const Tensor& bias);
/// Draws all uniformly within 1 / sqrt(the mean count that a row of `weight_hh` stores).
void reset_cell(const Tensors& parameters, const Tensor& weight_hh);
/// Draws the weights by Xavier's rule, and zeroes the output's bias.
void reset_attention(const Tensors& in_proj_weights, const Tensor& out_proj_bias);

// These three give their tensors' first values too.
nn::NamedTensors embedding_parameters(std::int64_t num_embeddings, std::int64_t embedding_dim,
                                      std::optional<std::int64_t> padding_idx,
                                      const TensorOptions& options);
/// A weight of ones and a bias of zeros, for any kind of normalisation.
nn::NamedTensors norm_parameters(const Shape& shape, bool weight, bool bias,
                                 const TensorOptions& options);
nn::NamedTensors running_statistics(std::int64_t num_features, bool tracked,
                                    const TensorOptions& options);
/// Gives tensors from the last two functions their first values again. It skips other names.
void reset_norm(const nn::NamedTensors& tensors);

/// Refuses tensors that cannot be the parameters of a Linear, or of a SparseLinear.
void check_linear(const Tensor& weight, const Tensor& bias, bool must_be_sparse);
/// Refuses a tensor that cannot be the weight of an Embedding.
void check_table(const Tensor& weight, std::optional<std::int64_t> padding_idx);
void check_dropout(double p);
void check_groups(std::int64_t num_groups, std::int64_t num_channels);

/// For a Sequential in which `layers` follow each other with ReLU between them. Runs as many of the
/// first ones as gain by being fused, and returns their result and their count. That is 0, with the
/// input, or at least 2.
std::pair<Tensor, std::int64_t> fuse_linear_layers(const Tensor& input,
                                                   const std::vector<AffineTensors>& layers);

/// The settings of a GRU, with 3 gates, or of an LSTM, with 4.
struct RecurrentStack {
  std::int64_t gates = 3;
  std::int64_t num_layers = 1;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
};

/// A cell's parameters for each layer and direction. The next two take them in this order.
nn::NamedTensors recurrent_parameters(const RecurrentStack& stack, std::int64_t input_size,
                                      std::int64_t hidden_size, const WeightOptions& options);
void reset_recurrent(const Tensors& parameters);
nn::LSTMResult recurrent_layers(const Tensor& input, const nn::LSTMState& state,
                                const Tensors& parameters, const RecurrentStack& stack,
                                bool training);

struct BatchNormTensors {
  Tensor weight, bias, running_mean, running_var, num_batches_tracked;
};

/// Calls `batch_norm` with the statistics that suit the mode, and counts the batch. `sides` is that
/// of BatchNorm1d or BatchNorm2d, or 0 for any rank.
Tensor batch_norm_layer(const Tensor& input, std::int64_t sides, const BatchNormTensors& tensors,
                        const nn::BatchNormLayerOptions& options, bool training);

/// The encoder's submodules, as calls. In Python a Value is any object, so that replaced submodules
/// and hooks see just what the previous one returned.
template <class Value>
struct EncoderSteps {
  std::function<Value(const Value&)> self_attn, linear1, activation, linear2, norm1, norm2, dropout;
};

template <class Value>
Value encoder_layer(const Value& input, const EncoderSteps<Value>& steps, bool norm_first) {
  const auto feed_forward = [&](const Value& x) {
    return steps.linear2(steps.dropout(steps.activation(steps.linear1(x))));
  };
  const auto residual = [&](const Value& x, const auto& branch, const auto& norm) {
    return norm_first ? x + steps.dropout(branch(norm(x))) : norm(x + steps.dropout(branch(x)));
  };
  return residual(residual(input, steps.self_attn, steps.norm1), feed_forward, steps.norm2);
}

}  // namespace sievegrad::detail
