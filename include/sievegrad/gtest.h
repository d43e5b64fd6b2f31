#pragma once

// A GoogleTest matcher:  EXPECT_THAT(function, sievegrad::PassesGradcheck({a, x}));

#include <sievegrad/gradcheck/gradcheck.h>

#include <ostream>

namespace sievegrad {
namespace detail {

class GradcheckMatcher {
 public:
  using is_gtest_matcher = void;

  GradcheckMatcher(Tensors inputs, const autograd::GradcheckOptions& options, bool second_order)
      : inputs_(std::move(inputs)), options_(options), second_order_(second_order) {
    options_.raise_exception = false;
  }

  bool MatchAndExplain(const autograd::CheckedFunction& function, std::ostream* explanation) const {
    const autograd::GradcheckReport report =
        second_order_ ? autograd::gradgradcheck(function, inputs_, options_)
                      : autograd::gradcheck(function, inputs_, options_);
    if (explanation != nullptr) *explanation << to_string(report);
    return static_cast<bool>(report);
  }
  void DescribeTo(std::ostream* out) const { *out << "has the right " << derivatives(); }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "is not shown to have the right " << derivatives();
  }

 private:
  const char* derivatives() const { return second_order_ ? "second derivatives" : "gradients"; }

  Tensors inputs_;
  autograd::GradcheckOptions options_;
  bool second_order_;
};

}  // namespace detail

/// Matches a function that passes `gradcheck` at `inputs`, and explains with the report.
inline detail::GradcheckMatcher PassesGradcheck(Tensors inputs,
                                                const autograd::GradcheckOptions& options = {}) {
  return {std::move(inputs), options, false};
}

/// The same for `gradgradcheck`.
inline detail::GradcheckMatcher PassesGradgradcheck(
    Tensors inputs, const autograd::GradcheckOptions& options = {}) {
  return {std::move(inputs), options, true};
}

}  // namespace sievegrad
