#pragma once

#include <sievegrad/ops/autograd.h>

#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad::autograd {

struct GradcheckOptions {
  /// The step of the central difference, relative to the value where that is above 1.
  double eps = 1e-6;
  /// An entry passes if |analytical - numerical| <= atol + rtol |numerical|.
  double atol = 1e-5;
  double rtol = 1e-3;
  bool raise_exception = true;
};

/// One wrong entry of the Jacobian. Indices are coordinates in the dense shapes.
struct GradcheckFailure {
  std::int64_t input = 0;
  Shape index{};
  std::int64_t output = 0;
  Shape output_index{};
  double analytical = 0;
  double numerical = 0;
};

struct GradcheckReport {
  std::int64_t checked = 0;  ///< Entries of the Jacobian that were compared.
  /// The worst mismatch of each input entry that has one.
  std::vector<GradcheckFailure> failures{};

  explicit operator bool() const { return failures.empty(); }
};

std::string to_string(const GradcheckReport& report);

class GradcheckError : public AutogradError {
 public:
  using AutogradError::AutogradError;
};

using CheckedFunction = std::function<Tensors(const Tensors&)>;

/// Compares backward with finite differences, for every stored entry of each float64 input that
/// requires grad and every stored entry of each floating output. Any layouts go in and out, and the
/// inputs are left as they were. The Jacobian may have up to 2^26 entries.
GradcheckReport gradcheck(const CheckedFunction& function, const Tensors& inputs,
                          const GradcheckOptions& options = {});

/// `gradcheck` of the function's gradient. Its inputs are `inputs`, then one weight for each
/// output that requires grad.
GradcheckReport gradgradcheck(const CheckedFunction& function, const Tensors& inputs,
                              const GradcheckOptions& options = {});

}  // namespace sievegrad::autograd
#pragma GCC visibility pop
