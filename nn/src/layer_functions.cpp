#include <sievegrad/autograd/detail/recomputation.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/nn/init.h>
#include <sievegrad/ops/detail/autocasting.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/meter.h>
#include <sievegrad/ops/detail/padding_row.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/sparse.h>

namespace sievegrad::detail {
namespace {

Tensor new_weight(const Shape& shape, const WeightOptions& options) {
  const DType dtype = options.dtype.value_or(get_default_dtype());
  const Device device = options.device.value_or(Device());
  if (!is_floating_point(dtype)) fail<DTypeError>("the dtype must be floating, not {}.", dtype);
  if (!options.sparsity) return empty(shape, {dtype, device});
  check_fraction("the sparsity", *options.sparsity);
  const Layout layout = options.layout.value_or(shape.size() == 2 ? sparse_csr : sparse_coo);
  return sparse::random(shape, 1 - *options.sparsity,
                        {layout, dtype, device, false, options.blocksize});
}

Tensor new_bias(Int size, const WeightOptions& options) {
  return options.bias ? zeros(size, {options.dtype, options.device}) : Tensor();
}

/// Draws `tensor` uniformly within 1 / sqrt(the mean count that a row of `weight` stores).
void draw_within_fan_in(const Tensor& tensor, const Tensor& weight) {
  const double fan_in = static_cast<double>(value_count(weight)) / std::max<Int>(weight.size(0), 1);
  const double bound = 1 / std::sqrt(std::max(fan_in, 1.0));
  nn::init::uniform_(tensor, -bound, bound);
}

nn::NamedTensors with_first_values(nn::NamedTensors tensors) {
  reset_norm(tensors);
  return tensors;
}

}  // namespace

nn::NamedTensors linear_parameters(Int in_features, Int out_features,
                                   const WeightOptions& options) {
  const ErrorScope scope(options.sparsity ? "SparseLinear" : "Linear");
  return {{"weight", new_weight({out_features, in_features}, options)},
          {"bias", new_bias(out_features, options)}};
}

nn::NamedTensors convolution_parameters(Int sides, Int in_channels, Int out_channels,
                                        const Shape& kernel_size, Int groups,
                                        const WeightOptions& options) {
  const ErrorScope scope(options.sparsity ? "SparseConv2d" : sides == 1 ? "Conv1d" : "Conv2d");
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail<ValueError>("{} groups do not divide {} and {} channels.", groups, in_channels,
                     out_channels);
  }
  if (kernel_size.size() != 1 && kernel_size.size() != sides) {
    fail<ValueError>("kernel_size is {}, not one number, or one for each side.", kernel_size);
  }
  Shape shape{out_channels, in_channels / groups, kernel_size[0]};
  if (sides == 2) shape.push_back(kernel_size.back());
  return {{"weight", new_weight(shape, options)}, {"bias", new_bias(out_channels, options)}};
}

nn::NamedTensors cell_parameters(Int gates, Int input_size, Int hidden_size,
                                 const WeightOptions& options) {
  const ErrorScope scope(gates == 3 ? "GRUCell" : "LSTMCell");
  const Int rows = checked_numel({gates, hidden_size});
  return {{"weight_ih", new_weight({rows, input_size}, options)},
          {"weight_hh", new_weight({rows, hidden_size}, options)},
          {"bias_ih", new_bias(rows, options)},
          {"bias_hh", new_bias(rows, options)}};
}

nn::NamedTensors attention_parameters(Int embed_dim, Int num_heads, Int kdim, Int vdim,
                                      double dropout, const WeightOptions& options) {
  const ErrorScope scope("MultiheadAttention");
  check_fraction("dropout", dropout);
  if (num_heads < 1 || embed_dim % num_heads != 0) {
    fail<ValueError>("{} heads do not divide a width of {}.", num_heads, embed_dim);
  }
  const Int rows = checked_numel({3, embed_dim});
  const bool is_joint = kdim == embed_dim && vdim == embed_dim;
  const auto separate = [&](Int width) {
    return is_joint ? Tensor() : new_weight({embed_dim, width}, options);
  };
  return {{"in_proj_weight", is_joint ? new_weight({rows, embed_dim}, options) : Tensor()},
          {"q_proj_weight", separate(embed_dim)},
          {"k_proj_weight", separate(kdim)},
          {"v_proj_weight", separate(vdim)},
          {"in_proj_bias", new_bias(rows, options)}};
}

void reset_affine(const Tensor& weight, const Tensor& bias) {
  // This slope gives the bound 1 / sqrt(fan-in), with the fan-in of each entry's own row.
  nn::init::kaiming_uniform_(weight, {.a = std::sqrt(5.0)});
  if (bias.defined()) draw_within_fan_in(bias, weight);
}

void reset_cell(const Tensors& parameters, const Tensor& weight_hh) {
  for (const Tensor& parameter : parameters) draw_within_fan_in(parameter, weight_hh);
}

void reset_attention(const Tensors& in_proj_weights, const Tensor& out_proj_bias) {
  for (const Tensor& weight : in_proj_weights) nn::init::xavier_uniform_(weight);
  if (out_proj_bias.defined()) nn::init::zeros_(out_proj_bias);
}

nn::NamedTensors embedding_parameters(Int num_embeddings, Int embedding_dim,
                                      std::optional<Int> padding_idx,
                                      const TensorOptions& options) {
  const ErrorScope scope("Embedding");
  const Tensor table = randn({num_embeddings, embedding_dim}, {options.dtype, options.device});
  if (padding_idx) table[padding_row(*padding_idx, num_embeddings)].zero_();
  return {{"weight", table}};
}

nn::NamedTensors norm_parameters(const Shape& shape, bool weight, bool bias,
                                 const TensorOptions& options) {
  checked_numel(shape);
  return with_first_values({{"weight", weight ? empty(shape, options) : Tensor()},
                            {"bias", bias ? empty(shape, options) : Tensor()}});
}

nn::NamedTensors running_statistics(Int num_features, bool tracked, const TensorOptions& options) {
  return with_first_values(
      {{"running_mean", tracked ? empty(num_features, options) : Tensor()},
       {"running_var", tracked ? empty(num_features, options) : Tensor()},
       {"num_batches_tracked", tracked ? empty({}, {int64, options.device}) : Tensor()}});
}

void reset_norm(const nn::NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) continue;
    if (name == "weight" || name == "running_var") nn::init::ones_(tensor);
    if (name == "bias" || name == "running_mean" || name == "num_batches_tracked") {
      nn::init::zeros_(tensor);
    }
  }
}

void check_linear(const Tensor& weight, const Tensor& bias, bool must_be_sparse) {
  const ErrorScope scope(must_be_sparse ? "SparseLinear" : "Linear");
  if (must_be_sparse && !weight.is_sparse()) {
    fail<LayoutError>("the weight is strided. Call to_sparse_csr().");
  }
  if (weight.dim() != 2) {
    fail<ShapeError>("the weight has shape {}, not [out, in].", weight.shape());
  }
  if (bias.defined() && bias.shape() != Shape(weight.size(0))) {
    fail<ShapeError>("the bias has shape {}, not [{}].", bias.shape(), weight.size(0));
  }
}

void check_table(const Tensor& weight, std::optional<Int> padding_idx) {
  const ErrorScope scope("Embedding");
  require_floating_strided(weight);
  if (weight.dim() != 2)
    fail<ShapeError>("the weight has shape {}, not [rows, width].", weight.shape());
  if (padding_idx) padding_row(*padding_idx, weight.size(0));
}

void check_dropout(double p) { check_fraction("Dropout: p", p); }

void check_groups(Int num_groups, Int num_channels) {
  if (num_groups < 1 || num_channels % num_groups != 0) {
    fail<ValueError>("GroupNorm: {} groups do not divide {} channels.", num_groups, num_channels);
  }
}

std::pair<Tensor, std::int64_t> fuse_linear_layers(const Tensor& input,
                                                   const std::vector<AffineTensors>& layers) {
  // Each of these has to see the separate operations.
  if (is_autocasting() || active_tracer() != nullptr || Meter::is_listening()) return {input, 0};
  const bool may_have_rows = layers.size() > 1 && input.defined() && input.dim() > 1;
  if (const auto rows = may_have_rows ? Rows::found_in(input, input.dim() - 1) : std::nullopt) {
    const auto [result, count] = fuse_linear_layers(wrap(rows->gathered(input)), layers);
    return {count == 0 ? input : rows->packed(values_of(result)), count};
  }
  const Int count = chain_length(input, layers);
  if (count < 2) return {input, 0};
  const ErrorScope scope("linear");
  const auto fused = std::span(layers).first(count);
  std::vector<Input> inputs{input};
  for (const auto& [weight, bias] : fused) {
    inputs.emplace_back(weight);
    if (bias.defined()) inputs.emplace_back(bias);
  }
  check_inputs(inputs);
  Tensor result = wrap(relu_chain(values_of(input), fused));
  return {finish(std::move(result), inputs), count};
}

Tensor batch_norm_layer(const Tensor& input, Int sides, const BatchNormTensors& tensors,
                        const nn::BatchNormLayerOptions& options, bool training) {
  if (sides != 0 && input.dim() != sides + 2 && (sides != 1 || input.dim() != 2)) {
    fail<ShapeError>("BatchNorm{}d: takes {} dimensions, not shape {}.", sides,
                     sides == 1 ? "2 or 3" : "4", input.shape());
  }
  // As in PyTorch, a layer that stops tracking still evaluates by the statistics that it has.
  const bool uses_running =
      tensors.running_mean.defined() && (options.track_running_stats || !training);
  const bool counts = uses_running && training && tensors.num_batches_tracked.defined();
  double momentum = options.momentum.value_or(0);
  if (counts && !options.momentum && has_values(raw_values(tensors.num_batches_tracked))) {
    momentum = 1 / (tensors.num_batches_tracked.item() + 1);
  }
  Tensor output =
      batch_norm(input, {uses_running ? tensors.running_mean : Tensor(),
                         uses_running ? tensors.running_var : Tensor(), tensors.weight,
                         tensors.bias, training || !uses_running, momentum, options.eps});
  const compute::HarmlessWrites to_a_count;
  if (counts && !is_recomputing()) {
    const Tensor& count = tensors.num_batches_tracked;
    const bool may_skip = compute::defers_checks(count.device()) && active_tracer() == nullptr;
    count += may_skip ? Operand(wrap(compute::unless_failed(values_of(ones_like(count)), 0))) : 1;
  }
  return output;
}

}  // namespace sievegrad::detail
