#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/gradcheck/cases.h>
#include <sievegrad/io/detail/html.h>
#include <sievegrad/io/detail/picture.h>

#include <set>

#include "page.h"
#include "round_trip.h"

namespace sievegrad {
namespace {

using namespace detail;
using namespace autograd;

constexpr std::size_t most_listed = 100;
constexpr std::size_t most_marked = 5000;

/// The input's stored entries, with a circle on each cell that has a wrong one.
std::string marked_picture(const Tensor& x, const std::vector<Shape>& wrong) {
  const Shape shape = x.shape();
  const Picture picture(shape, StoredEntries(x).positions());
  const Int width = picture.width();
  const double radius = std::max(0.35, static_cast<double>(std::max(width, picture.height())) / 70);
  std::string marks;
  std::set<Int> marked;
  for (const Shape& index : wrong) {
    Int position = 0;
    for (Int d = 0; d < index.size(); ++d) position = position * shape[d] + index[d];
    const Int cell = picture.cell_of(position);
    if (marked.size() >= most_marked || !marked.insert(cell).second) continue;
    marks += fmt::format(R"(<circle cx="{}.5" cy="{}.5" r="{:.2f}"><title>{}</title></circle>)",
                         cell % width, cell / width, radius, to_string(index));
  }
  return picture.svg(R"(<g fill="#e5303c">)" + marks + "</g>");
}

std::string failure_table(const std::vector<GradcheckFailure>& failures) {
  std::string html =
      "<table><tr><th>Input<th>Index<th>Output<th>Index<th>Analytical<th>Numerical<th>Diagnosis";
  for (std::size_t i = 0; i < std::min(most_listed, failures.size()); ++i) {
    const GradcheckFailure& at = failures[i];
    html += fmt::format("\n<tr><td>{}<td>{}<td>{}<td>{}<td>{:.9g}<td>{:.9g}<td>{}", at.input,
                        to_string(at.index), at.output, to_string(at.output_index), at.analytical,
                        at.numerical, to_string(at.diagnosis));
  }
  return html + "</table>\n";
}

}  // namespace

std::string detail::html_pictures(const GradcheckReport& report) {
  std::string html;
  for (Int i = 0; i < std::ssize(report.inputs); ++i) {
    const Tensor& x = report.inputs[i];
    std::vector<Shape> wrong;
    for (const GradcheckFailure& at : report.failures) {
      if (at.input == i) wrong.push_back(at.index);
    }
    if (wrong.empty() && i > 0) continue;
    html += fmt::format(
        "<figure>{}<figcaption>Input {}: {} {}, with {} wrong in red</figcaption></figure>\n",
        marked_picture(x, wrong), i, to_string(x.layout()), to_string(x.shape()), wrong.size());
  }
  return report ? html : html + failure_table(report.failures);
}

std::string autograd::to_html(const GradcheckReport& report, const std::string& title) {
  return html_page(
      title, fmt::format("<pre>{}</pre>\n{}", escaped(to_string(report)), html_pictures(report)));
}

std::string detail::runner::to_html(const std::vector<CaseOutcome>& outcomes) {
  std::string details;
  std::string table = "<h2>All checks</h2><table><tr><th>Case<th>Layout<th>Order<th>Result";
  for (const CaseOutcome& outcome : outcomes) {
    const std::string name = escaped(outcome.name);
    table += fmt::format("\n<tr{}><td>{}<td>{}<td>{}<td>{}",
                         outcome.passed ? "" : R"( class="failed")", name, outcome.layout,
                         outcome.order, outcome.passed ? escaped(outcome.summary) : "failed");
    if (outcome.passed && outcome.html.empty()) continue;
    details += fmt::format("<h2>{}, {}, order {}</h2><pre>{}</pre>\n{}", name, outcome.layout,
                           outcome.order, escaped(outcome.summary), outcome.html);
  }
  const auto passed = std::ranges::count_if(outcomes, &CaseOutcome::passed);
  return html_page(
      fmt::format("gradcheck: {} passed, {} failed", passed, std::ssize(outcomes) - passed),
      details + table + "</table>\n");
}

}  // namespace sievegrad
