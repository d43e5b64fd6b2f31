#include <fmt/core.h>
#include <sievegrad/gradcheck/gradcheck.h>

#include <algorithm>
#include <set>

namespace sievegrad::autograd {
namespace {

constexpr std::size_t most_shown = 5;

std::string counted(std::int64_t count) {
  return fmt::format("{} input {}", count, count == 1 ? "entry" : "entries");
}

std::string describe(const GradcheckFailure& at) {
  const std::string input = fmt::format("input {} at {}", at.input, to_string(at.index));
  const std::string output = fmt::format("output {} at {}", at.output, to_string(at.output_index));
  switch (at.diagnosis) {
    case Diagnosis::NotRepeatable:
      return fmt::format(
          "{} was {:.9g} in one run and {:.9g} in another. Make it repeatable, or set nondet_tol",
          at.input < 0 ? output : "the gradient of " + input, at.analytical, at.numerical);
    case Diagnosis::ChangesInput:
      return fmt::format("{} was changed from {:.9g} to {:.9g}. Write to a clone()", input,
                         at.numerical, at.analytical);
    case Diagnosis::ReadsUnderMask:
      return fmt::format("{} is absent, yet changes {} from {:.9g} to {:.9g}", input,
                         at.output < 0 ? "a gradient" : output, at.numerical, at.analytical);
    case Diagnosis::NotProportional:
      return fmt::format(
          "for -2 times the seed, the gradient of {} is {:.9g} and not {:.9g}. Multiply by the "
          "incoming gradient",
          input, at.analytical, at.numerical);
    default: break;
  }
  if (at.output < 0)
    return fmt::format("the gradient of input {} differs from it in layout, pattern, mask or dtype",
                       at.input);
  std::string text = fmt::format("{}, {}: analytical {:.9g}, numerical {:.9g}", input, output,
                                 at.analytical, at.numerical);
  if (at.diagnosis == Diagnosis::ConstantFactor)
    return fmt::format("{} (constant factor {:.4g})", text, at.analytical / at.numerical);
  return at.diagnosis == Diagnosis::None ? text
                                         : fmt::format("{} ({})", text, to_string(at.diagnosis));
}

std::string describe(const GradcheckDoubt& at) {
  const std::string input = fmt::format("input {} at {}", at.input, to_string(at.index));
  if (at.cause == Doubt::Unfinished) return input + " (unfinished)";
  return fmt::format("{}: analytical {:.9g}, numerical {:.9g} +- {:.2g} ({})", input, at.analytical,
                     at.numerical, at.bound, to_string(at.cause));
}

/// What stands in the way, and what would decide the check.
const char* advice(Doubt doubt) {
  switch (doubt) {
    case Doubt::Rounding:
      return "The output's rounding hides these slopes. Drop a large constant from it, return its "
             "terms before they are summed, or accept errors of this size with atol.";
    case Doubt::Float32: return "Rounding in float32 hides these slopes. Use float64.";
    case Doubt::Noise:
      return "The output is noisy, as that of an inexact or ill-conditioned solve is. Solve more "
             "exactly, choose a better conditioned case, or raise rtol.";
    case Doubt::Jump:
      return "The function jumps at these entries, or all around them. Move them off the jump, or "
             "make its inner rounding or iteration finer.";
    case Doubt::NotFinite:
      return "The function is not finite here, or not defined on both sides. Move the entries "
             "inside its domain, and leave out outputs that are infinite.";
    case Doubt::Unfinished:
      return "Fast mode used up its calls on entries that must be judged one by one. Check a "
             "smaller case, or use full mode.";
  }
  return "";
}

template <class Entry>
std::string listed(const std::vector<Entry>& entries) {
  std::string text;
  for (std::size_t i = 0; i < std::min(most_shown, entries.size()); ++i)
    text += "\n  " + describe(entries[i]);
  return entries.size() > most_shown ? text + "\n  ..." : text;
}

std::string failure_text(const GradcheckReport& report, const char* mode) {
  if (report.checked == 0) return "the derivatives cannot be compared:" + listed(report.failures);
  const bool may_be_more = !report.sample.empty() || report.undecided > 0;
  std::string text = fmt::format("{} mode found wrong derivatives for {}{}:{}", mode,
                                 may_be_more ? "at least " : "",
                                 counted(std::ssize(report.failures)), listed(report.failures));
  if (report.sample.empty()) return text;
  return fmt::format("{}\nIn an even sample of {}, {} look wrong.", text,
                     counted(std::ssize(report.sample)),
                     std::ranges::count_if(report.sample, &GradcheckSample::looks_wrong));
}

std::string undecided_text(const GradcheckReport& report, const char* mode) {
  std::string text =
      fmt::format("undecided: {} mode found nothing wrong, but could not judge {}:{}", mode,
                  counted(report.undecided), listed(report.doubts));
  std::set<Doubt> causes;
  for (const GradcheckDoubt& doubt : report.doubts) causes.insert(doubt.cause);
  for (const Doubt cause : causes) text += fmt::format("\n{}", advice(cause));
  return text;
}

}  // namespace

std::string to_string(Verdict verdict) {
  return verdict == Verdict::Passed   ? "passed"
         : verdict == Verdict::Failed ? "failed"
                                      : "undecided";
}

std::string to_string(Doubt doubt) {
  switch (doubt) {
    case Doubt::Rounding: return "rounding";
    case Doubt::Float32: return "float32";
    case Doubt::Noise: return "noise";
    case Doubt::Jump: return "jump";
    case Doubt::NotFinite: return "not finite";
    case Doubt::Unfinished: return "unfinished";
  }
  return "";
}

std::string to_string(Diagnosis diagnosis) {
  switch (diagnosis) {
    case Diagnosis::None: return "";
    case Diagnosis::WrongSign: return "wrong sign";
    case Diagnosis::ConstantFactor: return "constant factor";
    case Diagnosis::Transposed: return "transposed";
    case Diagnosis::Missing: return "missing";
    case Diagnosis::NotANumber: return "NaN";
    case Diagnosis::WrongPattern: return "wrong pattern";
    case Diagnosis::NotRepeatable: return "not repeatable";
    case Diagnosis::ChangesInput: return "changes its input";
    case Diagnosis::ReadsUnderMask: return "reads under a mask";
    case Diagnosis::NotProportional: return "not proportional to its seed";
    case Diagnosis::ForwardMode: return "in forward mode";
  }
  return "";
}

std::string to_string(const GradcheckReport& report) {
  const char* mode = report.fast_mode ? "fast" : "full";
  if (report.verdict == Verdict::Failed) return "failed: " + failure_text(report, mode);
  if (report.verdict == Verdict::Undecided) return undecided_text(report, mode);
  std::string text =
      fmt::format("passed: all {} derivatives agree in {} mode", report.checked, mode);
  if (report.resolution > 0)
    text += fmt::format(", to a relative error of {:.1g}", report.resolution);
  if (report.kinks > 0) text += fmt::format("; {} on a kink", counted(report.kinks));
  return text + ".";
}

}  // namespace sievegrad::autograd
