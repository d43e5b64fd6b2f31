#pragma once

#include <sievegrad/ops/autograd.h>

#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {
namespace autograd {

struct GradcheckOptions {
  /// The first step of a central difference, relative to the value. Unset: 1e-6, or in float32
  /// 1e-3.
  std::optional<double> eps{};
  /// An entry passes if |analytical - numerical| <= atol + rtol |numerical|, or if the difference
  /// is within the function's measured rounding error. Unset, rtol is 1e-3, or in float32 2e-2.
  double atol = 0;
  std::optional<double> rtol{};
  bool raise_exception = true;
  /// True checks the stored entries. False stores zeros at all other positions and checks those
  /// too.
  bool masked = true;
  /// Random probes in place of the whole Jacobian. Unset: by its size.
  std::optional<bool> fast_mode{};
  /// How far two runs may differ.
  double nondet_tol = 0;
  std::uint64_t seed = 0;
  /// For `gradgradcheck`: a weight for each output that requires grad. Empty: random ones.
  Tensors grad_outputs{};
};

/// What a mistake looks like.
enum class Diagnosis : std::uint8_t {
  None,
  WrongSign,
  ConstantFactor,
  Transposed,
  Missing,
  NotANumber,
  WrongPattern,
  NotRepeatable,
  ChangesInput,
  ReadsUnderMask,
  NotProportional,
};
/// Such as "wrong sign"; empty for None.
std::string to_string(Diagnosis diagnosis);

/// One wrong entry of the Jacobian. Indices are coordinates in the dense shapes. For NotRepeatable,
/// ChangesInput, ReadsUnderMask and NotProportional, the two numbers are those that should have
/// been equal, and `input` or `output` is -1 where none is concerned.
struct GradcheckFailure {
  std::int64_t input = 0;
  Shape index{};
  std::int64_t output = 0;
  Shape output_index{};
  double analytical = 0;
  double numerical = 0;
  Diagnosis diagnosis = Diagnosis::None;
};

/// True if nothing is wrong.
struct GradcheckReport {
  std::int64_t checked = 0;  ///< Entries of the Jacobian that were covered.
  /// The worst mismatch of each input entry that has one. Fast mode stops at ten.
  std::vector<GradcheckFailure> failures{};
  bool fast_mode = false;
  /// Input entries that were seen to lie on a kink, with a gradient between its two slopes.
  std::int64_t kinks = 0;
  /// Input entries that could not be judged: at a jump or a domain's edge, or lost in rounding.
  std::int64_t undecided = 0;
  /// In fast mode, the relative error from which one entry of typical size stands out.
  double resolution = 0;
  /// The inputs that the failures refer to.
  Tensors inputs{};

  explicit operator bool() const { return failures.empty(); }
};

std::string to_string(const GradcheckReport& report);
/// A self-contained page that shows the failures on each input's pattern.
std::string to_html(const GradcheckReport& report, const std::string& title = "gradcheck");

/// A check that failed, with `raise_exception` set.
class GradcheckError : public AutogradError {
 public:
  using AutogradError::AutogradError;
};

using CheckedFunction = std::function<Tensors(const Tensors&)>;

/// Compares backward with finite differences, for the present, stored entries of each input that
/// requires grad and of each floating output. Any layouts go in and out, in float64 or float32. The
/// function gets copies of the inputs, and the same random numbers at every call.
GradcheckReport gradcheck(const CheckedFunction& function, const Tensors& inputs,
                          const GradcheckOptions& options = {});

/// `gradcheck` of the function's gradient. Its inputs are `inputs`, then the `grad_outputs`.
GradcheckReport gradgradcheck(const CheckedFunction& function, const Tensors& inputs,
                              const GradcheckOptions& options = {});

/// A function of strided vectors, with strided vectors as results.
struct StridedForm {
  CheckedFunction function;
  Tensors inputs;  ///< New leaves: the entries of each input that requires grad.
};
/// What `gradcheck` checks, for another checker. `masked` is as in its options.
StridedForm to_strided_form(const CheckedFunction& function, const Tensors& inputs,
                            bool masked = true);

}  // namespace autograd

namespace sparse {

using Checker = std::function<bool(const autograd::CheckedFunction&, const Tensors&)>;

/// A checker for every layout, from one for strided tensors. As in PyTorch, unstored positions are
/// checked too unless `masked` is set.
Checker as_sparse_gradcheck(Checker check, bool masked = false);

}  // namespace sparse
}  // namespace sievegrad
#pragma GCC visibility pop
