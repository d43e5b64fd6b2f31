#pragma once

#include <sievegrad/gradcheck/cases.h>

namespace sievegrad::cli {

/// Gives a Python file's case. Only the Python package has one.
using ScriptLoader = std::function<std::function<autograd::GradcheckCase()>(
    const std::string& file, const std::string& name)>;

/// One for each differentiable operation.
std::vector<detail::runner::NamedCase> builtin_cases();

std::string as_text(const std::vector<detail::runner::CaseOutcome>& outcomes);
std::string as_json(const std::vector<detail::runner::CaseOutcome>& outcomes);
std::string list_of(const std::vector<detail::runner::NamedCase>& cases, bool json);

}  // namespace sievegrad::cli
