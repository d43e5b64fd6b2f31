#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "commands.h"

namespace sievegrad::cli {
namespace {

using namespace detail::runner;
using autograd::Verdict;
using nlohmann::json;

std::vector<std::string> in_first_order(const std::vector<CaseOutcome>& outcomes,
                                        std::string CaseOutcome::*field) {
  std::vector<std::string> distinct;
  for (const CaseOutcome& outcome : outcomes) {
    if (std::ranges::find(distinct, outcome.*field) == distinct.end())
      distinct.push_back(outcome.*field);
  }
  return distinct;
}

std::string table_of(const std::vector<CaseOutcome>& outcomes) {
  std::map<std::pair<std::string, std::string>, Verdict> worst;
  std::size_t width = 0;
  for (const CaseOutcome& outcome : outcomes) {
    Verdict& verdict = worst[{outcome.name, outcome.layout}];
    verdict = std::max(verdict, outcome.verdict);
    width = std::max(width, outcome.name.size());
  }
  std::vector<std::string> layouts = in_first_order(outcomes, &CaseOutcome::layout);
  const auto usual = gradcheck_layouts();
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
    text += line(name, [&](const std::string& layout) -> const char* {
      const auto found = worst.find({name, layout});
      if (found == worst.end()) return "-";
      return found->second == Verdict::Passed   ? "ok"
             : found->second == Verdict::Failed ? "FAIL"
                                                : "?";
    });
  }
  return text;
}

}  // namespace

std::string as_text(const std::vector<CaseOutcome>& outcomes) {
  const bool is_one_case = outcomes.front().name == outcomes.back().name;
  std::string text = table_of(outcomes) + "\n";
  for (const CaseOutcome& outcome : outcomes) {
    if (outcome.verdict == Verdict::Passed && !is_one_case) continue;
    text += fmt::format("{}, {}, order {}: {}\n", outcome.name, outcome.layout, outcome.order,
                        outcome.summary);
  }
  return text + tally(outcomes);
}

std::string as_json(const std::vector<CaseOutcome>& outcomes) {
  const auto list = [](const Shape& index) { return std::vector(index.begin(), index.end()); };
  json failures = json::array();
  json doubts = json::array();
  for (const CaseOutcome& outcome : outcomes) {
    const json check{{"case", outcome.name}, {"layout", outcome.layout}, {"order", outcome.order}};
    for (const autograd::GradcheckDoubt& at : outcome.doubts) {
      doubts.emplace_back(check).update({{"input", at.input},
                                         {"index", list(at.index)},
                                         {"analytical", at.analytical},
                                         {"numerical", at.numerical},
                                         {"bound", at.bound},
                                         {"cause", to_string(at.cause)}});
    }
    if (outcome.verdict == Verdict::Failed && outcome.failures.empty())
      failures.emplace_back(check)["error"] = outcome.summary;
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
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(outcomes, verdict, &CaseOutcome::verdict);
  };
  return dumped(
      json{{"verdict", to_string(std::ranges::max(outcomes, {}, &CaseOutcome::verdict).verdict)},
           {"passed", count(Verdict::Passed)},
           {"failed", count(Verdict::Failed)},
           {"undecided", count(Verdict::Undecided)},
           {"failures", failures},
           {"doubts", doubts}});
}

std::string list_of(const std::vector<NamedCase>& cases, bool as_object) {
  std::vector<std::string> names(cases.size());
  std::ranges::transform(cases, names.begin(), &NamedCase::name);
  return as_object ? dumped(json{{"cases", names}}) : fmt::to_string(fmt::join(names, "\n"));
}

}  // namespace sievegrad::cli
