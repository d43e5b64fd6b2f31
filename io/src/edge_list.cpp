#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/detail/matrix_files.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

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

/// A space stands for any run of spaces and tabs. Where those part two numbers, or a semicolon
/// does, a comma is within one. Under a header between tabs, each tab counts, since a cell may be
/// empty.
char separator_of(const Lines& first) {
  const Cells& fields = first.fields();
  const auto has = [&](char c) { return first.line().find(c) != std::string_view::npos; };
  const bool starts_with_number = parse_real(trimmed_cell(fields[0])).has_value();
  if (has(';')) return ';';
  if (has(',') && !(starts_with_number && fields.size() > 1 && !fields[1].starts_with(',')))
    return ',';
  return has('\t') && !starts_with_number ? '\t' : ' ';
}

/// A line's cells, without the empty ones that spreadsheets leave at its end.
void split_cells(const Lines& lines, char separator, Cells& cells) {
  const std::string_view line = lines.line();
  cells.clear();
  if (separator == ' ') cells = lines.fields();
  for (std::size_t at = 0; separator != ' ' && at <= line.size(); at += cells.back().size() + 1) {
    cells.push_back(line.substr(at, line.find(separator, at) - at));
  }
  for (std::string_view& cell : cells) cell = trimmed_cell(cell);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

/// Which cells of a line hold what.
struct EdgeColumns {
  std::vector<std::size_t> places;  ///< Of the source, the target and perhaps the weight.
  std::size_t most = 0;             ///< Cells in a line.
};

enum Role { Source, Target, Weight, Skipped, Unknown };

Role role_of(std::string_view given) {
  const std::string name = lower_case(given);
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (is_one_of({"source", "src", "from"})) return Source;
  if (is_one_of({"target", "dst", "to", "destination"})) return Target;
  if (is_one_of({"weight", "w", "value"})) return Weight;
  return is_one_of({"", "unnamed: 0", "id", "index", "time", "timestamp", "date"}) ? Skipped
                                                                                   : Unknown;
}

/// Unknown names stand for the source and the target, in order, if nothing else could.
EdgeColumns named_columns(const Lines& lines, const Cells& names, bool weighted) {
  std::array<std::vector<std::size_t>, Unknown + 1> found;
  for (std::size_t at = 0; at < names.size(); ++at) found.at(role_of(names[at])).push_back(at);
  std::vector<std::size_t>& unknown = found[Unknown];
  const bool names_ends = !found[Source].empty() && !found[Target].empty();
  EdgeColumns columns{{}, names.size()};
  for (const Role role : {Source, Target}) {
    if (found.at(role).empty() && !unknown.empty()) {
      found.at(role).push_back(unknown.front());
      unknown.erase(unknown.begin());
    }
    if (found.at(role).size() != 1) {
      lines.refuse("the header does not say which columns to take. Name one source and one target");
    }
    columns.places.push_back(found.at(role)[0]);
  }
  if (!weighted) return columns;
  if (found[Weight].size() > 1) lines.refuse("two columns are named as weights. Rename one");
  if (!unknown.empty() && (!names_ends || found[Weight].empty())) {
    lines.refuse(fmt::format(
        "it is unclear what the column {} is. Name the columns source, target and weight, or read "
        "the edges with weighted=False",
        in_quotes(names[unknown.front()])));
  }
  if (!found[Weight].empty()) columns.places.push_back(found[Weight][0]);
  return columns;
}

void check_cell_count(const Lines& lines, const Cells& cells, const EdgeColumns& columns) {
  if (cells.size() <= columns.most && cells.size() > std::ranges::max(columns.places)) return;
  lines.refuse(fmt::format(
      "expected {}, but found {} field{}{}",
      columns.places.size() == 2 ? "a source and a target" : "a source, a target and a weight",
      cells.size(), cells.size() == 1 ? "" : "s",
      cells.size() > columns.most
          ? ". Name the columns in a header line, or read the edges with weighted=False"
          : ""));
}

Int node_in(const Lines& lines, std::string_view cell, Int bound) {
  const bool is_name = !cell.empty() && cell[0] > '9' && !parse_real(cell);
  const Int node = is_name ? -1 : lines.whole_number(cell);
  if (node < 0 || node >= bound) {
    lines.refuse(fmt::format("a node is {}, but must be from 0 to {}. Number the nodes from 0",
                             in_quotes(cell), bound - 1));
  }
  return node;
}

double weight_in(const Lines& lines, std::string_view cell) {
  if (cell.starts_with('{')) {
    lines.refuse(
        "the edge has a dict for a weight. Write it with NetworkX's write_weighted_edgelist, or "
        "read the edges with weighted=False");
  }
  return lines.real_number(cell);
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
  char separator = ' ';
  for (Cells cells; lines.next_before('#');) {
    if (lower_case(lines.fields()[0]) == "%%matrixmarket") {
      lines.refuse("this is a Matrix Market file. Read it as one");
    }
    if (lines.fields()[0].starts_with('%')) continue;
    if (columns.places.empty()) separator = separator_of(lines);
    split_cells(lines, separator, cells);
    if (cells.empty()) continue;
    if (columns.places.empty()) {
      if (std::ranges::none_of(cells, [](auto cell) { return parse_real(cell).has_value(); })) {
        columns = named_columns(lines, cells, options.weighted);
        continue;
      }
      columns = !options.weighted  ? EdgeColumns{{0, 1}, SIZE_MAX}
                : cells.size() > 2 ? EdgeColumns{{0, 1, 2}, 3}
                                   : EdgeColumns{{0, 1}, 2};
    }
    check_cell_count(lines, cells, columns);
    for (const std::size_t end : {0, 1}) {
      ends[end].push_back(node_in(lines, cells[columns.places[end]], bound));
      nodes = std::max(nodes, ends[end].back() + 1);
    }
    weights.push_back(columns.places.size() == 3 ? weight_in(lines, cells[columns.places[2]]) : 1);
  }
  if (weights.empty() && !options.nodes) lines.refuse("the file lists no edges");
  return in_asked_form(
      sparse_coo_tensor(stack({tensor(ends[0]), tensor(ends[1])}), tensor(weights), {nodes, nodes}),
      {options.layout, options.dtype});
}

}  // namespace sievegrad::io
