#include <fmt/core.h>
#include <sievegrad/gradcheck/gradcheck.h>

namespace sievegrad::autograd {
namespace {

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

}  // namespace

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
  }
  return "";
}

std::string to_string(const GradcheckReport& report) {
  constexpr std::size_t most_shown = 5;
  const char* mode = report.fast_mode ? "fast" : "full";
  if (!report) {
    std::string text = report.checked == 0
                           ? "the derivatives cannot be compared:"
                           : fmt::format("{} mode found wrong derivatives for {}{}:", mode,
                                         report.fast_mode ? "at least " : "",
                                         counted(std::ssize(report.failures)));
    for (std::size_t i = 0; i < std::min(most_shown, report.failures.size()); ++i)
      text += "\n  " + describe(report.failures[i]);
    return report.failures.size() > most_shown ? text + "\n  ..." : text;
  }
  std::string text = report.undecided > 0
                         ? fmt::format("{} mode found nothing wrong", mode)
                         : fmt::format("all {} derivatives agree in {} mode", report.checked, mode);
  if (report.fast_mode)
    text += fmt::format(", where one typical entry would show a relative error of {:.1g}",
                        report.resolution);
  if (report.kinks > 0) text += fmt::format("; {} on a kink", counted(report.kinks));
  if (report.undecided > 0)
    text += fmt::format("; {} could not be judged", counted(report.undecided));
  return text + ".";
}

}  // namespace sievegrad::autograd
