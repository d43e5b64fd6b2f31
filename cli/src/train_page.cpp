#include <fmt/format.h>
#include <sievegrad/io/detail/html.h>
#include <sievegrad/io/picture.h>

#include <cmath>

#include "train.h"

namespace sievegrad::cli {
namespace {

using detail::escaped;

struct CurvePoint {
  double x;
  double y;
};

/// A range that starts and ends on a tick, and has up to six steps of 1, 2 or 5 times a power
/// of 10.
struct Axis {
  Axis(double least, double most, double finest) {
    const double rough = std::max((most - least) / 5, finest);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    first = step * std::floor(least / step);
    steps = std::max(1, static_cast<int>(std::ceil((most - first) / step - 1e-9)));
  }
  double tick(int number) const { return first + step * number; }
  double share(double value) const { return (value - first) / (step * steps); }

  double step;
  double first;
  int steps;
};

std::string curve_figure(std::string_view title, const std::vector<CurvePoint>& points,
                         double finest) {
  constexpr double left = 56;
  constexpr double width = 370;
  constexpr double top = 10;
  constexpr double height = 200;
  const auto [least, most] = std::ranges::minmax(points, {}, &CurvePoint::y);
  const Axis across(0, points.back().x, 1);
  const Axis up(least.y, most.y, std::max(finest, std::abs(most.y) * 1e-3));
  const auto x = [&](double value) { return left + width * across.share(value); };
  const auto y = [&](double value) { return top + height * (1 - up.share(value)); };
  std::string drawing;
  for (int i = 0; i <= up.steps; ++i) {
    drawing += fmt::format(
        R"(<path d="M{0} {1:.1f}h{2}" stroke="#ddd"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:.5g}</text>)",
        left, y(up.tick(i)), width, left - 8, up.tick(i));
  }
  for (int i = 0; i <= across.steps; ++i) {
    drawing += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)",
                           x(across.tick(i)), top + height + 18, across.tick(i));
  }
  std::string line;
  std::string dots;
  for (const CurvePoint& point : points) {
    line += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
    if (points.size() > 50) continue;
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>epoch {}: {:.4g}</title></circle>)",
        x(point.x), y(point.y), point.x, point.y);
  }
  return fmt::format(
      R"(<figure><svg role="img" aria-label="{0}" width="440" height="240" viewBox="0 0 440 240" font-size="12">{1})"
      R"(<polyline points="{2}" fill="none" stroke="#1f4e79" stroke-width="2"/><g fill="#1f4e79">{3}</g></svg>)"
      "<figcaption>{0}</figcaption></figure>\n",
      title, drawing, line, dots);
}

std::string pattern_figure(const std::string& name, const Tensor& x) {
  const double share = 100.0 * static_cast<double>(x.nnz()) /
                       static_cast<double>(std::max<std::int64_t>(x.numel(), 1));
  return fmt::format(
      "<figure>{}<figcaption><b>{}</b><br>{} {}<br>{} stored, {:.3g} %</figcaption></figure>\n",
      io::pattern_svg(x), escaped(name), to_string(x.layout()), to_string(x.shape()), x.nnz(),
      share);
}

}  // namespace

std::string as_html(const TrainSettings& settings, const Task& task, const TrainResult& result) {
  std::string flags = fmt::format("--data {} --epochs {}", settings.data, settings.epochs);
  for (const auto& [flag, value] : deciding_flags(settings)) {
    if (value != "none" && value != "all") flags += fmt::format(" {} {}", flag, value);
  }
  std::vector<CurvePoint> losses;
  losses.reserve(result.losses.size());
  for (const double loss : result.losses)
    losses.push_back({static_cast<double>(losses.size() + 1), loss});
  std::vector<CurvePoint> accuracies;
  accuracies.reserve(result.tests.size());
  for (const TestScore& test : result.tests) {
    accuracies.push_back({static_cast<double>(test.epoch), 100 * test.accuracy});
  }
  std::string body = fmt::format("<p><code>{}</code></p>\n<pre>{}</pre>\n", escaped(flags),
                                 escaped(as_text(result)));
  body += curve_figure("Training loss, by epoch", losses, 1e-12);
  body += curve_figure("Test accuracy in %, by epoch", accuracies, 0.1);
  body += "<h2>Patterns</h2>\n<p>Within a picture, darker cells store more.</p>\n";
  if (task.sparse_input.defined()) body += pattern_figure("input", task.sparse_input);
  for (const auto& [name, parameter] : task.model->named_parameters()) {
    if (parameter.dim() > 1) body += pattern_figure(name, parameter);
  }
  return detail::html_page("sievegrad train: " + settings.model, body);
}

}  // namespace sievegrad::cli
