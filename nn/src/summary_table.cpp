#include <fmt/format.h>
#include <sievegrad/core/detail/metric_prefix.h>
#include <sievegrad/nn/detail/summary.h>

#include <algorithm>

namespace sievegrad {
namespace {

using detail::with_prefix;
using TableRow = std::vector<std::string>;

TableRow figures_of(const LayerSummary& layer, const std::string& name, const std::string& output) {
  return {name,
          output,
          with_prefix(layer.parameters),
          with_prefix(layer.dense_parameters),
          with_prefix(layer.bytes, "B"),
          with_prefix(layer.dense_bytes, "B"),
          with_prefix(layer.flops),
          with_prefix(layer.dense_flops)};
}

}  // namespace

std::string detail::summary_table(const Summary& summary,
                                  const std::map<std::string, std::string>& outputs) {
  const auto output_of = [&](const std::string& name) {
    return outputs.contains(name) ? outputs.at(name) : std::string();
  };
  std::vector<TableRow> rows{
      {"layer", "output", "parameters", "dense", "bytes", "dense", "FLOPs", "dense"}};
  for (const LayerSummary& layer : summary.layers) {
    rows.push_back(
        figures_of(layer, layer.name.empty() ? "(model)" : layer.name, output_of(layer.name)));
  }
  rows.push_back(figures_of(summary.total, "total", output_of("")));
  std::vector<std::size_t> widths(rows[0].size());
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const TableRow& row : rows) {
    text += fmt::format("{}{:<{}}", text.empty() ? "" : "\n", row[0], widths[0]);
    if (!outputs.empty()) text += fmt::format("  {:<{}}", row[1], widths[1]);
    for (std::size_t i = 2; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
  }
  return text;
}

std::string to_string(const Summary& summary) { return detail::summary_table(summary, {}); }

}  // namespace sievegrad
