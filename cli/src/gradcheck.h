#pragma once

#include <sievegrad/gradcheck/cases.h>

#include <ostream>

namespace sievegrad::cli {

struct GradcheckSettings {
  detail::runner::CasePlan plan;
  bool all = false;
  bool list = false;
  std::optional<std::string> script;
  std::optional<std::filesystem::path> plugin;
  std::optional<std::filesystem::path> report;
  std::string device = "cpu";
};

/// Gives a Python file's case. Only the Python package has one.
using ScriptLoader = std::function<std::function<autograd::GradcheckCase()>(
    const std::string& file, const std::string& name)>;

/// Prints the result, and says whether every check passed.
bool check_gradients(const GradcheckSettings& settings, bool json, const ScriptLoader& load_script,
                     std::ostream& out);

/// One for each differentiable operation.
std::vector<detail::runner::NamedCase> builtin_cases();

std::string as_text(const std::vector<detail::runner::CaseOutcome>& outcomes);
std::string as_json(const std::vector<detail::runner::CaseOutcome>& outcomes);
std::string list_of(const std::vector<detail::runner::NamedCase>& cases, bool json);

}  // namespace sievegrad::cli
