#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "gradcheck.h"

namespace sievegrad::cli {
namespace {

using namespace detail::runner;
using nlohmann::json;

/// Names and messages need not be UTF-8.
std::string dumped(const json& object) {
  return object.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::vector<std::string> in_first_order(const std::vector<CaseOutcome>& outcomes,
                                        std::string CaseOutcome::*field) {
  std::vector<std::string> distinct;
  for (const CaseOutcome& outcome : outcomes) {
    if (std::ranges::find(distinct, outcome.*field) == distinct.end())
      distinct.push_back(outcome.*field);
  }
  return distinct;
}

std::int64_t undecided_in(const std::vector<CaseOutcome>& outcomes) {
  std::int64_t total = 0;
  for (const CaseOutcome& outcome : outcomes) total += outcome.undecided;
  return total;
}

std::string table_of(const std::vector<CaseOutcome>& outcomes) {
  std::map<std::pair<std::string, std::string>, bool> failed;
  std::size_t width = 0;
  for (const CaseOutcome& outcome : outcomes) {
    failed[{outcome.name, outcome.layout}] |= !outcome.passed;
    width = std::max(width, outcome.name.size());
  }
  std::vector<std::string> layouts = in_first_order(outcomes, &CaseOutcome::layout);
  const auto& usual = gradcheck_layouts();
  std::ranges::stable_sort(layouts, {},
                           [&](const std::string& name) { return std::ranges::find(usual, name); });
  const auto line = [&](const std::string& first, const auto& cell) {
    std::string text = fmt::format("{:{}}", first, width);
    for (const std::string& layout : layouts)
      text += fmt::format("  {:>{}}", cell(layout), std::max<std::size_t>(layout.size(), 4));
    return text + "\n";
  };
  std::string text = line("", [](const std::string& layout) { return layout; });
  for (const std::string& name : in_first_order(outcomes, &CaseOutcome::name)) {
    text += line(name, [&](const std::string& layout) {
      const auto found = failed.find({name, layout});
      return found == failed.end() ? "-" : found->second ? "FAIL" : "ok";
    });
  }
  return text;
}

}  // namespace

std::string as_text(const std::vector<CaseOutcome>& outcomes) {
  const bool is_one_case = outcomes.front().name == outcomes.back().name;
  std::string text = table_of(outcomes) + "\n";
  for (const CaseOutcome& outcome : outcomes) {
    if (outcome.passed && !is_one_case) continue;
    text += fmt::format("{}, {}, order {}: {}\n", outcome.name, outcome.layout, outcome.order,
                        outcome.summary);
  }
  const auto passed = std::ranges::count_if(outcomes, &CaseOutcome::passed);
  if (const std::int64_t undecided = undecided_in(outcomes); undecided > 0 && !is_one_case) {
    text +=
        fmt::format("{} entries could not be judged; --op or --report says where.\n", undecided);
  }
  return text + fmt::format("{} passed, {} failed", passed, std::ssize(outcomes) - passed);
}

std::string as_json(const std::vector<CaseOutcome>& outcomes) {
  const auto list = [](const Shape& index) { return std::vector(index.begin(), index.end()); };
  json failures = json::array();
  for (const CaseOutcome& outcome : outcomes) {
    if (outcome.passed) continue;
    const json check{{"case", outcome.name}, {"layout", outcome.layout}, {"order", outcome.order}};
    if (outcome.failures.empty()) failures.emplace_back(check)["error"] = outcome.summary;
    for (const autograd::GradcheckFailure& at : outcome.failures) {
      failures.emplace_back(check).update({{"input", at.input},
                                           {"index", list(at.index)},
                                           {"output", at.output},
                                           {"output_index", list(at.output_index)},
                                           {"analytical", at.analytical},
                                           {"numerical", at.numerical},
                                           {"diagnosis", to_string(at.diagnosis)}});
    }
  }
  const auto passed = std::ranges::count_if(outcomes, &CaseOutcome::passed);
  return dumped({{"passed", passed},
                 {"failed", std::ssize(outcomes) - passed},
                 {"undecided", undecided_in(outcomes)},
                 {"failures", failures}});
}

std::string list_of(const std::vector<NamedCase>& cases, bool as_object) {
  json names = json::array();
  std::string text;
  for (const NamedCase& entry : cases) {
    names.push_back(entry.name);
    text += (text.empty() ? "" : "\n") + entry.name;
  }
  return as_object ? dumped({{"cases", names}}) : text;
}

}  // namespace sievegrad::cli
