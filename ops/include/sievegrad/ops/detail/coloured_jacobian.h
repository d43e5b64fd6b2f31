#pragma once

#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/tensor.h>

#include <functional>
#include <memory>

namespace sievegrad::detail {

/// All of a SparseJacobian or a SparseHessian but the function, which Python's collector must see.
class ColouredJacobian {
 public:
  using Function = std::function<Tensor(const Tensor&)>;

  ColouredJacobian(const Function& function, const Tensor& x, bool is_hessian);

  Tensor at(const Function& function, const Tensor& x);
  Tensor pattern() const;
  std::int64_t colours() const;

  struct Plan;

 private:
  std::string_view name() const { return is_hessian_ ? "SparseHessian" : "SparseJacobian"; }
  std::shared_ptr<const Plan> plan() const;

  bool is_hessian_;
  mutable Mutex mutex_;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace sievegrad::detail
