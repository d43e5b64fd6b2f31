#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/matrix.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

#include <map>

#include "line_reader.h"

namespace sievegrad::io {
namespace {

using namespace detail;
using Cells = std::vector<std::string_view>;

/// The square of this is the largest that fits 63 bits.
constexpr Int most_nodes = 3'037'000'499;

std::string_view trimmed_cell(std::string_view cell) {
  constexpr std::string_view padding = " \t\"";
  const std::size_t first = cell.find_first_not_of(padding);
  if (first == std::string_view::npos) return {};
  return cell.substr(first, cell.find_last_not_of(padding) + 1 - first);
}

/// A line's cells, without the empty ones that spreadsheets leave at its end. Where a semicolon,
/// or a space between two numbers, parts them, a comma is within one.
void split_cells(const Lines& lines, Cells& cells) {
  const std::string_view line = lines.line();
  const Cells& fields = lines.fields();
  const auto has = [&](char c) { return line.find(c) != std::string_view::npos; };
  const bool has_commas =
      has(',') && !(fields.size() > 1 && parse_real(fields[0]) && !fields[1].starts_with(','));
  // Between tabs, a column's name may have spaces.
  const bool has_named_tabs = has('\t') && !parse_real(trimmed_cell(fields[0]));
  cells.clear();
  if (const char separator = has(';')         ? ';'
                             : has_commas     ? ','
                             : has_named_tabs ? '\t'
                                              : ' ';
      separator == ' ') {
    cells = fields;
  } else {
    for (std::size_t at = 0; at <= line.size(); at += cells.back().size() + 1) {
      cells.push_back(line.substr(at, line.find(separator, at) - at));
    }
  }
  for (std::string_view& cell : cells) cell = trimmed_cell(cell);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

/// Which cells of a line hold what.
struct EdgeColumns {
  std::vector<std::size_t> places;  ///< Of the source, the target and perhaps the weight.
  std::size_t most = 0;             ///< Cells in a line.
};

/// A column with a known name has that role. Other names fill the roles that are left, in order.
EdgeColumns named_columns(const Lines& lines, const Cells& names) {
  static const std::map<std::string, int> roles{
      {"source", 0}, {"src", 0},         {"from", 0},       {"target", 1}, {"dst", 1},
      {"to", 1},     {"destination", 1}, {"weight", 2},     {"", -1},      {"id", -1},
      {"index", -1}, {"time", -1},       {"timestamp", -1}, {"date", -1}};
  std::array<std::optional<std::size_t>, 3> found;
  std::vector<std::size_t> others;
  for (std::size_t at = names.size(); at-- > 0;) {
    const auto role = roles.find(lower_case(names[at]));
    if (role == roles.end()) {
      others.push_back(at);
    } else if (role->second >= 0 && std::exchange(found.at(role->second), at)) {
      lines.refuse(
          fmt::format("two columns have the role of {}. Rename one", in_quotes(names[at])));
    }
  }
  const bool names_all = found[0] && found[1] && found[2];
  EdgeColumns columns{{}, names.size()};
  for (const std::optional<std::size_t>& place : found) {
    if (!place && others.empty()) break;
    columns.places.push_back(place ? *place : others.back());
    if (!place) others.pop_back();
  }
  if (columns.places.size() < 2 || (!others.empty() && !names_all)) {
    lines.refuse(
        "the header does not say which columns to take. Name them source, target and weight");
  }
  return columns;
}

void check_cell_count(const Lines& lines, const Cells& cells, const EdgeColumns& columns) {
  if (cells.size() <= columns.most && cells.size() > std::ranges::max(columns.places)) return;
  lines.refuse(fmt::format(
      "expected {}, but found {} field{}",
      columns.places.size() == 2 ? "a source and a target" : "a source, a target and a weight",
      cells.size(), cells.size() == 1 ? "" : "s"));
}

}  // namespace

Tensor read_edges(const std::filesystem::path& path, const EdgeListOptions& options) {
  const ErrorScope scope("read_edges");
  const Int bound = options.nodes.value_or(most_nodes);
  if (bound < 0 || bound > most_nodes) {
    fail<ValueError>("nodes is {}, but must be from 0 to {}.", bound, most_nodes);
  }
  LineReader lines(path, "edge list");
  std::array<std::vector<Int>, 2> ends;
  std::vector<double> weights;
  Int nodes = options.nodes.value_or(0);
  EdgeColumns columns;
  for (Cells cells; lines.next_before('#');) {
    if (lower_case(lines.fields()[0]) == "%%matrixmarket") {
      lines.refuse("this is a Matrix Market file. Read it as one");
    }
    if (lines.line().starts_with('%')) continue;
    split_cells(lines, cells);
    if (cells.empty()) continue;
    if (columns.places.empty()) {
      if (std::ranges::none_of(cells, [](auto cell) { return parse_real(cell).has_value(); })) {
        columns = named_columns(lines, cells);
        continue;
      }
      columns = cells.size() > 2 ? EdgeColumns{{0, 1, 2}, 3} : EdgeColumns{{0, 1}, 2};
    }
    check_cell_count(lines, cells, columns);
    for (const std::size_t end : {0, 1}) {
      const Int node = lines.whole_number(cells[columns.places[end]]);
      if (node < 0 || node >= bound) {
        lines.refuse(fmt::format("a node is {}, but must be from 0 to {}. Number the nodes from 0",
                                 node, bound - 1));
      }
      nodes = std::max(nodes, node + 1);
      ends[end].push_back(node);
    }
    weights.push_back(columns.places.size() == 3 ? lines.real_number(cells[columns.places[2]]) : 1);
  }
  if (weights.empty() && !options.nodes) lines.refuse("the file lists no edges");
  const Tensor edges =
      sparse_coo_tensor(stack({tensor(ends[0]), tensor(ends[1])}), tensor(weights), {nodes, nodes})
          .to(options.dtype);
  return options.layout == strided ? edges.to_dense() : edges.to_sparse(options.layout);
}

}  // namespace sievegrad::io
