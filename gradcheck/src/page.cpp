#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/gradcheck/cases.h>

#include <set>

#include "page.h"
#include "round_trip.h"

namespace sievegrad {
namespace {

using namespace detail;
using namespace autograd;

constexpr std::size_t most_listed = 100;
constexpr std::size_t most_marked = 5000;

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    html += c == '&'   ? "&amp;"
            : c == '<' ? "&lt;"
            : c == '>' ? "&gt;"
            : c == '"' ? "&quot;"
                       : std::string(1, c);
  }
  return html;
}

/// A tensor as a matrix, with all dimensions but the last down the side, on a coarse grid.
class Picture {
 public:
  explicit Picture(const Shape& shape)
      : shape_(shape),
        columns_(shape.empty() ? 1 : std::max<Int>(shape.back(), 1)),
        rows_(std::max<Int>(checked_numel(shape) / columns_, 1)),
        width_(std::min(columns_, most_cells)),
        height_(std::min(rows_, most_cells)) {}

  std::string svg(const std::vector<Int>& positions, const std::vector<Shape>& wrong) const {
    std::vector<bool> stored(width_ * height_);
    for (const Int position : positions) stored[cell_of(position)] = true;
    std::string path;
    for (Int cell = 0; cell < std::ssize(stored); ++cell) {
      if (stored[cell]) path += fmt::format("M{} {}h1v1h-1z", cell % width_, cell / width_);
    }
    const double radius = std::max(0.35, static_cast<double>(std::max(width_, height_)) / 70);
    std::string marks;
    std::set<Int> marked;
    for (const Shape& index : wrong) {
      Int position = 0;
      for (Int d = 0; d < index.size(); ++d) position = position * shape_[d] + index[d];
      const Int cell = cell_of(position);
      if (marked.size() >= most_marked || !marked.insert(cell).second) continue;
      marks += fmt::format(R"(<circle cx="{}.5" cy="{}.5" r="{:.2f}"><title>{}</title></circle>)",
                           cell % width_, cell / width_, radius, to_string(index));
    }
    return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img"><path d="{}"/>{}</svg>)", width_,
                       height_, path, marks);
  }

 private:
  static constexpr Int most_cells = 160;

  Int cell_of(Int position) const {
    const auto scaled = [](Int at, Int size, Int cells) {
      return std::min(cells - 1, static_cast<Int>(static_cast<long double>(at) * cells / size));
    };
    return scaled(position / columns_, rows_, height_) * width_ +
           scaled(position % columns_, columns_, width_);
  }

  Shape shape_;
  Int columns_;
  Int rows_;
  Int width_;
  Int height_;
};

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

std::string page(const std::string& title, const std::string& body) {
  constexpr std::string_view style =
      "body{font:15px sans-serif;max-width:64em;margin:2em auto;padding:0 1em}"
      "td,th{padding:.2em .8em;text-align:left;border-bottom:1px solid "
      "#ddd}table{border-collapse:collapse}"
      "figure{display:inline-block;margin:1em 2em 1em "
      "0}svg{width:26em;max-height:26em;overflow:visible;outline:1px solid #ddd}"
      "path{fill:#9fb4c7;shape-rendering:crispEdges}circle{fill:#d1242f}pre{white-space:pre-wrap}."
      "failed{color:#d1242f}";
  return fmt::format(
      "<!doctype html>\n<html lang=\"en\"><meta "
      "charset=\"utf-8\"><title>{0}</title><style>{1}</style>\n<h1>{0}</h1>\n{2}</html>\n",
      escaped(title), style, body);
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
        Picture(x.shape()).svg(StoredEntries(x).positions(), wrong), i, to_string(x.layout()),
        to_string(x.shape()), wrong.size());
  }
  return report ? html : html + failure_table(report.failures);
}

std::string autograd::to_html(const GradcheckReport& report, const std::string& title) {
  return page(title,
              fmt::format("<pre>{}</pre>\n{}", escaped(to_string(report)), html_pictures(report)));
}

std::string autograd::to_html(const std::vector<CaseOutcome>& outcomes) {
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
  return page(fmt::format("gradcheck: {} passed, {} failed", passed, std::ssize(outcomes) - passed),
              details + table + "</table>\n");
}

}  // namespace sievegrad
