#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/gradcheck/cases.h>
#include <sievegrad/io/detail/html.h>
#include <sievegrad/io/detail/picture.h>

#include <set>
#include <span>

#include "stages.h"

namespace sievegrad {
namespace {

using namespace detail;
using namespace autograd;

constexpr std::size_t most_listed = 100;

/// Entries of one input that are drawn alike.
struct Marks {
  const char* colour;
  double size;
  const char* meaning;
  std::vector<Shape> indices{};
};

/// The input's stored entries, with a circle on each cell that has a marked one.
std::string marked_picture(const Tensor& x, std::span<const Marks> layers) {
  const Shape shape = x.shape();
  const Picture picture(shape, StoredEntries(x).positions());
  const Int width = picture.width();
  const double radius = std::max(0.35, static_cast<double>(std::max(width, picture.height())) / 70);
  std::string overlay;
  for (const Marks& marks : layers) {
    // Whole cells bound the count of circles, so all of a large fault is drawn.
    std::set<Int> marked;
    overlay += fmt::format(R"(<g fill="{}">)", marks.colour);
    for (const Shape& index : marks.indices) {
      Int position = 0;
      for (Int d = 0; d < index.size(); ++d) position = position * shape[d] + index[d];
      const Int cell = picture.cell_of(position);
      if (!marked.insert(cell).second) continue;
      overlay += fmt::format(R"(<circle cx="{}.5" cy="{}.5" r="{:.2f}"><title>{}</title></circle>)",
                             cell % width, cell / width, radius * marks.size, to_string(index));
    }
    overlay += "</g>";
  }
  return picture.svg(overlay);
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
    std::array<Marks, 4> layers{{{"#2da44e", 0.6, "of the sample that look right in green"},
                                 {"#f2848b", 0.8, "of the sample that look wrong in pink"},
                                 {"#e3a008", 1, "undecided in amber"},
                                 {"#e5303c", 1, "wrong in red"}}};
    for (const GradcheckSample& at : report.sample) {
      if (at.input == i) layers[at.looks_wrong ? 1 : 0].indices.push_back(at.index);
    }
    for (const GradcheckDoubt& at : report.doubts) {
      if (at.input == i) layers[2].indices.push_back(at.index);
    }
    for (const GradcheckFailure& at : report.failures) {
      if (at.input == i) layers[3].indices.push_back(at.index);
    }
    std::string legend;
    for (const Marks& marks : layers) {
      if (!marks.indices.empty())
        legend.insert(0, fmt::format("; {} {}", marks.indices.size(), marks.meaning));
    }
    if (legend.empty() && i > 0) continue;
    html += fmt::format("<figure>{}<figcaption>Input {}: {} {}{}</figcaption></figure>\n",
                        marked_picture(x, layers), i, to_string(x.layout()), to_string(x.shape()),
                        legend);
  }
  return report.failures.empty() ? html : html + failure_table(report.failures);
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
    const bool passed = outcome.verdict == Verdict::Passed;
    table += fmt::format("\n<tr{}><td>{}<td>{}<td>{}<td>{}", passed ? "" : R"( class="failed")",
                         name, outcome.layout, outcome.order,
                         passed ? escaped(outcome.summary) : to_string(outcome.verdict));
    if (passed && outcome.html.empty()) continue;
    details += fmt::format("<h2>{}, {}, order {}</h2><pre>{}</pre>\n{}", name, outcome.layout,
                           outcome.order, escaped(outcome.summary), outcome.html);
  }
  return html_page("gradcheck: " + tally(outcomes), details + table + "</table>\n");
}

}  // namespace sievegrad
