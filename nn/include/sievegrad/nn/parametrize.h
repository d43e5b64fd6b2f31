#pragma once

// Tensors of a module that are computed from other parameters each time the module reads them.
// Their parameters have PyTorch's names, such as "parametrizations.weight.original0".

#include <sievegrad/nn/containers.h>

#include <optional>

#pragma GCC visibility push(default)
namespace sievegrad::nn::utils::parametrize {

/// Any module can be a parametrization. Derive from this one to give it an inverse, or several
/// inputs.
class Parametrization : public Module {
 public:
  /// The tensors from which `compute` gives `value`. It runs in no-grad mode.
  virtual Tensors right_inverse(const Tensor& value) { return {value}; }
  /// Override this in place of `forward` if `right_inverse` gives several tensors.
  virtual Tensor compute(const Tensors& originals) { return forward(originals.at(0)); }
  /// Whether the result has the pattern of the last input, which `sparsify` may then prune.
  virtual bool keeps_pattern() const { return false; }

  using Module::operator();
  /// `compute`, with the hooks around it.
  Tensor operator()(const Tensors& originals);
};

/// The steps that compute one tensor, and what they start from: "original", or if the first step
/// takes several tensors, "original0" and so on.
class ParametrizationList : public ModuleList {
 public:
  /// The tensor as the steps compute it now.
  Tensor value() const;
  Tensors prunable_weights() const override;

 private:
  friend struct detail::ModuleAccess;
  ParametrizationList() = default;
  Tensors originals() const;

  std::vector<std::string> original_names_;
  bool is_prunable_ = false;
};

/// Whether that tensor of the module, or without a name any, is computed.
bool is_parametrized(const Module& module, std::string_view tensor_name = {});

/// Makes a parameter or buffer the result of `parametrization`, or adds a step to one that is
/// computed already. Unless it is `unsafe`, the result must have the tensor's shape and dtype. A
/// module of your own must add the tensor with `register_parameters` or `register_buffers`.
void register_parametrization(Module& module, const std::string& tensor_name,
                              const AnyModule& parametrization, bool unsafe = false);

/// Makes the tensor a parameter or buffer again, with its present or its original value.
void remove_parametrizations(Module& module, const std::string& tensor_name,
                             bool leave_parametrized = true);

}  // namespace sievegrad::nn::utils::parametrize

namespace sievegrad::nn::utils::parametrizations {

/// Trains a weight as g v / |v|, with a length g for each position along `dim`. With
/// `std::nullopt`, or -1, there is one length. A sparse weight keeps its pattern, which v has. The
/// parameters g and v take the weight's place, so make the optimizer afterwards. SET and RigL can
/// rewire such a weight.
void weight_norm(Module& module, const std::string& name = "weight",
                 std::optional<std::int64_t> dim = 0);

}  // namespace sievegrad::nn::utils::parametrizations
#pragma GCC visibility pop
