#pragma once

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/nn/module.h>

namespace sievegrad::detail {

/// While it lives, every handle of a module's tensors shows the `given` tensor of that name.
class Substitution {
 public:
  /// `own` has a tied tensor under each of its names.
  Substitution(const nn::NamedTensors& own, const nn::StateDict& given);
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

 private:
  void exchange() noexcept;

  std::map<std::shared_ptr<TensorImpl>, TensorImpl> others_;
};

}  // namespace sievegrad::detail
