#pragma once

// Boost.Test predicates:  BOOST_TEST(sievegrad::passes_gradcheck(function, {a, x}));

#include <sievegrad/gradcheck/gradcheck.h>

#include <boost/test/tools/assertion_result.hpp>

namespace sievegrad {
namespace detail {

inline boost::test_tools::assertion_result as_assertion(const autograd::GradcheckReport& report) {
  boost::test_tools::assertion_result result(static_cast<bool>(report));
  result.message() << to_string(report);
  return result;
}

}  // namespace detail

/// Whether `function` passes `gradcheck` at `inputs`, with the report as its message.
inline boost::test_tools::assertion_result passes_gradcheck(
    const autograd::CheckedFunction& function, const Tensors& inputs,
    autograd::GradcheckOptions options = {}) {
  options.raise_exception = false;
  return detail::as_assertion(autograd::gradcheck(function, inputs, options));
}

/// The same for `gradgradcheck`.
inline boost::test_tools::assertion_result passes_gradgradcheck(
    const autograd::CheckedFunction& function, const Tensors& inputs,
    autograd::GradcheckOptions options = {}) {
  options.raise_exception = false;
  return detail::as_assertion(autograd::gradgradcheck(function, inputs, options));
}

}  // namespace sievegrad
