#pragma once

// Jacobians and Hessians as CSR matrices of [outputs, inputs], both flattened, whose pattern is
// found from the function's operations. A sparse tensor counts as the vector of its stored values.

#include <sievegrad/core/tensor.h>

#include <functional>
#include <memory>

namespace sievegrad::detail {
class ColouredJacobian;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::autograd {

/// The Jacobian of a function, whose pattern is found automatically. A step of Newton's method is:
///
///     const autograd::SparseJacobian jacobian(residual, u);
///     u = u - linalg::solve(jacobian(u), residual(u));
class SparseJacobian {
 public:
  /// Calls the function at `x`, to find which outputs can depend on which inputs, and colours that
  /// pattern. It holds for every x, since `where`, `relu` and `max` count all their sides.
  SparseJacobian(std::function<Tensor(const Tensor&)> function, const Tensor& x);

  /// The matrix at `x`, which is differentiable. If the function has taken other steps or indices
  /// than before, the pattern is found anew.
  Tensor operator()(const Tensor& x) const;
  /// True at the entries that can be nonzero. The matrices share its indices.
  Tensor pattern() const;
  /// The number of colours: how many tangents and backward passes give the whole matrix.
  std::int64_t colors() const;

 protected:
  SparseJacobian(std::function<Tensor(const Tensor&)> function, const Tensor& x, bool is_hessian);

 private:
  std::function<Tensor(const Tensor&)> function_;
  std::shared_ptr<detail::ColouredJacobian> jacobian_;
};

/// The `SparseJacobian` of the gradient of a scalar function. Its matrices are exactly symmetric.
class SparseHessian : public SparseJacobian {
 public:
  SparseHessian(std::function<Tensor(const Tensor&)> function, const Tensor& x)
      : SparseJacobian(std::move(function), x, true) {}
};

}  // namespace sievegrad::autograd
#pragma GCC visibility pop
