#pragma once

// The gradient checker, which compares backward with finite differences in any layout, and its
// options and reports.

#include <sievegrad/ops/autograd.h>

#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {
namespace autograd {

/// The options of `gradcheck` and `gradgradcheck`.
struct GradcheckOptions {
  /// The step that is tried first, relative to the value. Unset: 1e-6, or in float32 1e-3.
  std::optional<double> eps{};
  /// A derivative is right if its distance from the numerical slope, plus that slope's error bound,
  /// is at most atol + rtol * (the largest slope along the same input entry). Unset, rtol is 1e-3,
  /// or in float32 2e-2.
  double atol = 0;
  std::optional<double> rtol{};
  /// If false, a check that does not pass returns its report instead of throwing.
  bool raise_exception = true;
  /// True checks the stored entries. False stores zeros at all other positions and checks those
  /// too.
  bool masked = true;
  /// True uses random probes, and false the whole Jacobian, of up to 2^26 entries. If unset, probes
  /// are used past about 700 input entries.
  std::optional<bool> fast_mode{};
  /// How far two runs may differ.
  double nondet_tol = 0;
  /// The seed of the probes.
  std::uint64_t seed = 0;
  /// For `gradgradcheck`: a weight for each output that requires grad. Empty: random ones.
  Tensors grad_outputs{};
  /// Makes an undecided report true. Its verdict stays.
  bool allow_undecided = false;
  /// Once backward is found right, checks forward mode too: for `gradgradcheck`, over reverse.
  bool check_forward_ad = false;
};

/// The outcome of a check.
enum class Verdict : std::uint8_t {
  Passed,     ///< Every input entry was shown to be right.
  Undecided,  ///< None was shown to be wrong, but some could not be shown to be right.
  Failed,     ///< An entry was shown to be wrong.
};
/// "passed", "undecided" or "failed".
std::string to_string(Verdict verdict);

/// What a mistake looks like.
enum class Diagnosis : std::uint8_t {
  None,             ///< No known kind of mistake fits.
  WrongSign,        ///< Every wrong entry is the right one times -1.
  ConstantFactor,   ///< Every wrong entry is the right one times one number.
  Transposed,       ///< The right values lie at the mirrored entries.
  Missing,          ///< Every wrong entry is zero.
  NotANumber,       ///< The gradient is not finite where the function has a slope.
  WrongPattern,     ///< The right values lie at other entries.
  NotRepeatable,    ///< Two runs differ by more than `nondet_tol`.
  ChangesInput,     ///< The function or its backward writes to an input.
  ReadsUnderMask,   ///< A result depends on what lies under a mask.
  NotProportional,  ///< Backward is not proportional to the gradient that it is given.
  ForwardMode,      ///< The tangent is wrong, where the gradient is not.
};
/// The diagnosis in words, such as "wrong sign". It is empty for None.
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

/// Why an entry could not be judged.
enum class Doubt : std::uint8_t {
  Rounding,    ///< The slope is small beside the rounding error of the output.
  Float32,     ///< The same, in a function that float64 would round less.
  Noise,       ///< The output is far less exact than its dtype, as that of an iteration is.
  Jump,        ///< The function jumps at the point, or all around it.
  NotFinite,   ///< The function is not finite at the point, or not defined on both sides of it.
  Unfinished,  ///< Fast mode used up its calls before it came to the entry.
};
/// The cause in words, such as "rounding".
std::string to_string(Doubt doubt);

/// An input entry that could not be judged, with its least certain derivative.
struct GradcheckDoubt {
  std::int64_t input = 0;
  Shape index{};
  double analytical = 0;
  double numerical = 0;
  double bound = 0;  ///< On the error of `numerical`. The three numbers are NaN for Unfinished.
  Doubt cause = Doubt::Rounding;
};

/// An input entry of the sample that fast mode takes to show how far a fault extends.
struct GradcheckSample {
  std::int64_t input = 0;
  Shape index{};
  bool looks_wrong = false;
};

/// The result of a check. It converts to true if the check passed, or if it is undecided and the
/// options allow that.
struct GradcheckReport {
  std::int64_t checked = 0;  ///< Entries of the Jacobian that were covered.
  /// The worst mismatch of each input entry that has one. Fast mode stops at ten.
  std::vector<GradcheckFailure> failures{};
  bool fast_mode = false;
  /// Input entries that were seen to lie on a kink, with a gradient between its slopes.
  std::int64_t kinks = 0;
  /// Input entries that were shown neither right nor wrong.
  std::int64_t undecided = 0;
  /// The largest relative error that an entry which was shown right may still have.
  double resolution = 0;
  /// The inputs that the failures refer to.
  Tensors inputs{};
  Verdict verdict = Verdict::Undecided;
  bool allows_undecided = false;
  /// The first hundred undecided entries.
  std::vector<GradcheckDoubt> doubts{};
  /// Evenly spread entries, if fast mode stopped at ten failures.
  std::vector<GradcheckSample> sample{};

  explicit operator bool() const {
    return verdict == Verdict::Passed || (verdict == Verdict::Undecided && allows_undecided);
  }
};

/// A summary of the verdict, with the first failures or doubts.
std::string to_string(const GradcheckReport& report);
/// A self-contained page that shows the failures on each input's pattern.
std::string to_html(const GradcheckReport& report, const std::string& title = "gradcheck");

/// Thrown by a check that does not pass, if `raise_exception` is set.
class GradcheckError : public AutogradError {
 public:
  using AutogradError::AutogradError;
};

/// A function to check, from a list of tensors to a list of tensors.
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
/// Restates the function as `gradcheck` sees it, for a tool that knows only strided tensors.
/// `masked` is as in `GradcheckOptions`.
StridedForm to_strided_form(const CheckedFunction& function, const Tensors& inputs,
                            bool masked = true);

}  // namespace autograd

namespace sparse {

/// A gradient checker, which returns whether the function passes at the inputs.
using Checker = std::function<bool(const autograd::CheckedFunction&, const Tensors&)>;

/// A checker for every layout, from one for strided tensors. As in PyTorch, unstored positions are
/// checked too unless `masked` is set.
Checker as_sparse_gradcheck(Checker check, bool masked = false);

}  // namespace sparse
}  // namespace sievegrad
#pragma GCC visibility pop
