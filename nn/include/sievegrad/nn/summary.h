#pragma once

// What a model stores and computes, layer by layer. On the meta device this costs no memory.

#include <sievegrad/nn/module.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// A layer's own share, without its submodules'. A figure is unset where it needs a stored count
/// that the meta device does not know. The dense ones are those of the same layer without sparsity.
struct LayerSummary {
  /// Dotted, and empty for the model itself.
  std::string name;
  /// Stored scalars. A tied parameter counts once, under its first name.
  std::optional<std::int64_t> parameters = 0;
  std::int64_t dense_parameters = 0;
  /// Of parameters and buffers, with their indices and masks.
  std::optional<std::int64_t> bytes = 0;
  std::int64_t dense_bytes = 0;
  /// Two for each multiply-add in the products, convolutions and attention of one forward pass.
  std::optional<double> flops = 0;
  std::optional<double> dense_flops = 0;
};

struct Summary {
  /// Those that hold a tensor or run a product.
  std::vector<LayerSummary> layers;
  LayerSummary total;
};

/// Runs `model(input)` once, in eval mode and without gradients. A product counts for the layer
/// that holds one of its factors, or else for the model itself.
Summary summary(nn::Module& model, const Tensor& input);
/// The same for a model that `forward` calls.
Summary summary(nn::Module& model, const std::function<void()>& forward);

/// As a table.
std::string to_string(const Summary& summary);

}  // namespace sievegrad
#pragma GCC visibility pop
